//! No recording is lost to a power cut, a clock that steps back, another recorder or `--force`.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::{ended, info};

const SHARED: &str = r#"
# until_flush N FILE: waits until flush number N is in the file, and so the one before on the disk.
until_flush() { until grep -qs "commit/00000$1.json" "$2"; do sleep 0.1; done; }
# until_file N FOLDER: waits until the rotated file with that number, or a later one, has a flush.
until_file() { until grep -qs commit/ "$2"/x-*-00000["$1"-9].brr "$2"/x-*-0000[1-9]?.brr; do sleep 0.1; done; }
"#;

// The disk is the one that the guest's results go to afterwards. Its journal would not be written
// for five minutes, were it not for the recorders.
const IN_GUEST: &str = r#"
mkdir disk clock
until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
mke2fs -q -t ext4 -O has_journal,extent /dev/nvme0n1 32M
mount -t ext4 -o commit=300 /dev/nvme0n1 disk
trap 'umount -l disk 2>/dev/null || :' EXIT
mkdir disk/rotated
echo old >disk/forced.brr
sync
quiet="--stats off -F 97"
spawn plain brr-record -o disk/plain.brr --force --flush 300ms $quiet
spawn forced brr-record -o disk/forced.brr --force --flush 300ms $quiet
spawn rotated brr-record -o disk/rotated/x.brr --rotate-time 1s $quiet
until_flush 5 disk/plain.brr
until_flush 5 disk/forced.brr
until_file 1 disk/rotated
./cut_disk disk
for job in plain forced rotated; do finish $job || :; done
umount disk
mount -t ext4 /dev/nvme0n1 disk
cp -r disk/plain.brr disk/forced.brr disk/rotated .
umount disk

step_back() { date -s "@$(($(date +%s) - 3600))"; }
newest() { ls clock | sed 's/.*-0*\([0-9][0-9]*\).brr/\1/' | sort -n | tail -n 1; }
spawn stepped brr-record -o clock/x.brr --rotate-time 500ms --max-files 3 $quiet
until_file 2 clock
step_back
last=$(newest)
until [ "$(newest)" -ge $((last + 4)) ]; do sleep 0.1; done
stop stepped
cp -r clock one_run
for _ in 1 2; do
    step_back
    brr-record -o clock/x.brr --rotate-time 1h --max-files 3 -d 100ms $quiet
done
"#;

const ON_HOST: &str = r#"
mkdir both doomed turning small
spawn slow brr-record -o both/x.brr --rotate-time 1h --flush 100ms --stats off
await slow recording
ls both >slow.name
spawn quick brr-record -o both/x.brr --rotate-time 100ms --max-files 1 --stats off
until_file 4 both
stop quick
capture intruder brr-record -o "both/$(cat slow.name)" --force -d 50ms
stop slow || :

spawn removed brr-record -o doomed/x.brr --flush 100ms -d 20s --stats off
spawn turning brr-record -o turning/x.brr --rotate-time 1h --flush 100ms -d 20s --stats off
record renamed --flush 100ms --stats off
await removed recording
await turning recording
rm -r doomed turning
mv renamed.brr elsewhere.brr
for job in removed turning; do finish $job || :; done
stop renamed
capture nameless sh -c 'exec >gone; rm gone; exec brr-record -o - -d 50ms'

echo precious >kept.brr
printf '#!/no/such/interpreter\n' >broken
chmod +x broken
capture broken brr-record -o kept.brr --force -- ./broken
capture no_room unshare -m sh -c 'mount -t tmpfs -o size=16k none small
    echo precious >small/x.brr; cat /dev/zero >small/filler 2>/dev/null
    brr-record -o small/new.brr -d 50ms 2>new.err
    brr-record -o small/x.brr --force -d 50ms; status=$?
    cat small/x.brr; ls -A small; exit $status'
ls -A >names
"#;

pub fn trials() -> Vec<Trial> {
    in_guest().trials().into_iter().chain(on_host().trials()).collect()
}

/// A folder's recordings, in the order in which they were written.
fn as_written(run: &Run, folder: &str) -> Result<Vec<(i64, String)>> {
    let start = |file: &str| {
        Ok((run.sql(file, "select start_ns from recording")?.one().int("start_ns"), file.into()))
    };
    let files = run.shell(&format!("ls {folder}/*"))?;
    let mut files = files.lines().map(start).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

fn in_guest() -> Scenario {
    Scenario::new("safety::durability", Kernel::X86_GUESTS, format!("{SHARED}{IN_GUEST}"))
        .program("mke2fs")
        .file("cut_disk.c", include_str!("cut_disk.c"))
        .prepare(|run| run.shell("cc cut_disk.c -o cut_disk").map(drop))
        .check("a_power_cut_leaves_all_but_the_last_flush", |run| {
            for job in ["plain", "forced"] {
                ended(run, job, 2, "it holds all but the last flush");
                let file = format!("{job}.brr");
                let intervals = run.sql(&file, "select count(*) as n from intervals")?;
                assert!(intervals.one().int("n") >= 4, "{job}");
                assert_eq!(info(run, &file)?.get("complete"), false);
            }
            let first = run.shell("ls rotated/*-000000.brr")?;
            assert_eq!(info(run, first.trim())?.get("complete"), true);
            Ok(())
        })
        .check("the_last_files_written_stay_when_the_clock_steps_back", |run| {
            let (one_run, three_runs) = (as_written(run, "one_run")?, as_written(run, "clock")?);
            assert_eq!((one_run.len(), three_runs.len()), (3, 3), "{one_run:?} {three_runs:?}");
            // Each file starts where the one before it ends, and the last was ended by the signal.
            for pair in one_run.windows(2) {
                let end = run.sql(&pair[0].1, "select max(end_ns) as end_ns from intervals")?;
                assert_eq!(end.one().int("end_ns"), pair[1].0, "{one_run:?}");
            }
            assert_eq!(info(run, &one_run[2].1)?.text("stop_reason"), "signal");
            assert_eq!(three_runs[0].0, one_run[2].0, "{one_run:?} {three_runs:?}");
            Ok(())
        })
}

fn on_host() -> Scenario {
    Scenario::new("safety::durability", &[Kernel::Host], format!("{SHARED}{ON_HOST}"))
        .program("unshare")
        .check("another_recorders_open_file_is_neither_deleted_nor_replaced", |run| {
            ended(run, "slow", 0, "wrote");
            ended(run, "intruder", 2, "another recorder is writing");
            let files = as_written(run, "both")?;
            assert_eq!(files.len(), 2, "{files:?}");
            assert_eq!(files[0].1, format!("both/{}", run.text("slow.name")?.trim()));
            assert_eq!(info(run, &files[0].1)?.get("complete"), true);
            Ok(())
        })
        .check("a_deleted_output_is_an_error_and_a_renamed_one_is_not", |run| {
            for job in ["removed", "turning"] {
                ended(run, job, 2, "was deleted");
                assert!(!run.captured(job)?.stderr.contains("wrote"));
            }
            assert_eq!(info(run, "elsewhere.brr")?.get("complete"), true);
            ended(run, "nameless", 0, "wrote standard output");
            Ok(())
        })
        .check("force_keeps_the_old_file_unless_recording_works", |run| {
            ended(run, "broken", 2, "cannot run ./broken");
            assert_eq!(run.text("kept.brr")?, "precious\n");
            assert!(!run.text("names")?.contains(".brr-"));
            ended(run, "no_room", 2, "the old file is unchanged");
            assert_eq!(run.text("no_room.out")?, "precious\nfiller\nx.brr\n");
            assert!(run.text("new.err")?.contains("nothing was recorded"));
            Ok(())
        })
}
