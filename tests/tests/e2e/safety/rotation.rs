//! Rotated files each stand alone, lose nothing between them, and are capped.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::has_source;

const SCRIPT: &str = r#"
mkdir timed few small sized
: >few/x-20200101-000000-000000.brr
: >few/x-notes.brr
load w run tail_chain -d 2500ms
spawn timed brr-record -o timed/x.brr --rotate-time 1s --stats always -F 997
spawn few brr-record -o few/x.brr --rotate-time 200ms --max-files 2 --stats off
spawn small brr-record -o small/x.brr --rotate-time 200ms --max-total-size 1kB --stats off
spawn sized brr-record -o sized/x.brr --rotate-size 60kB --flush 100ms --stats off
for job in timed few small sized; do await $job recording; done
go w
for job in timed few small sized w; do stop $job; done
"#;

fn files(run: &Run, folder: &str) -> Result<Vec<String>> {
    Ok(run.shell(&format!("LC_ALL=C ls {folder}/*"))?.lines().map(Into::into).collect())
}

pub fn trials() -> Vec<Trial> {
    Scenario::new("safety::rotation", &[Kernel::Host], SCRIPT)
        .check("files_stand_alone_and_add_up_exactly", |run| {
            let (files, workload) = (files(run, "timed")?, run.workload("w")?);
            assert!(files.len() >= 3, "{files:?}");
            let prog_id = workload.prog_id("tail_chain");
            let query = format!(
                "select run_id, recording_id, complete, \
                 (select min(start_ns) from intervals) as first_ns, (select max(end_ns) from intervals) as last_ns, \
                 (select sum(runs) from program_stats where prog_id = {prog_id}) as runs, \
                 (select count(*) from map_slots where map_id in \
                    (select map_id from program_maps where prog_id = {prog_id})) as slots from recording"
            );
            let facts = files.iter().map(|file| Ok(run.sql(file, &query)?.one())).collect::<Result<Vec<_>>>()?;
            for pair in facts.windows(2) {
                assert_eq!(pair[0].text("run_id"), pair[1].text("run_id"));
                assert_ne!(pair[0].text("recording_id"), pair[1].text("recording_id"));
                assert_eq!(pair[0].int("last_ns"), pair[1].int("first_ns"));
                assert!(pair[0].get("complete") == true && pair[1].int("slots") > 0);
            }
            assert_eq!(facts.iter().map(|row| row.int("runs")).sum::<i64>(), workload.runs("tail_chain"));
            let busiest = facts.iter().zip(&files).skip(1).max_by_key(|(row, _)| row.int("runs"));
            has_source(run, busiest.unwrap().1, prog_id);
            Ok(())
        })
        .check("the_oldest_go_first_and_other_files_stay", |run| {
            let few = files(run, "few")?;
            assert_eq!(few.len(), 3, "{few:?}");
            assert!(!few[0].contains("x-20200101"), "{few:?}");
            assert_eq!(few[2], "few/x-notes.brr");
            assert_eq!(files(run, "small")?.len(), 1);
            Ok(())
        })
        .check("a_size_starts_a_new_file", |run| {
            let files = files(run, "sized")?;
            assert!(files.len() >= 2, "{files:?}");
            for file in &files[..files.len() - 1] {
                assert!(run.path(file).metadata()?.len() > 30_000, "{file}");
            }
            Ok(())
        })
        .trials()
}
