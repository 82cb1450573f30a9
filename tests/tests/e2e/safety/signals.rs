//! Ctrl-C and Ctrl-Z work whatever the recorder is waiting for, and leave nothing armed.

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

use super::{ended, info};

const ON_HOST: &str = r#"
mkfifo unread late stuck
spawn unread brr-record -o unread -d 1s --stats always
await unread waiting
ls -l "/proc/$(pid unread)/fd" >unread.fds
stop unread INT || :
spawn late brr-record -o late -d 100ms --stats always
await late waiting
cat late >late.brr
finish late

# The reader takes the first flushes and no more. The first signal then waits for the pipe.
spawn reader sh -c 'exec <stuck; head -c 40000 >stuck.brr; echo full; exec sleep 60'
spawn stuck brr-record -o stuck --flush 10ms --keep-all --stats always
await reader full
until grep -qs pipe_write "/proc/$(pid stuck)"/task/*/wchan; do sleep 0.1; done
kill -s INT "$(pid stuck)"
while ls -l "/proc/$(pid stuck)/fd" | grep -q bpf-stats; do sleep 0.1; done
sleep 0.2
stop stuck INT || :
stop reader || :

# This signals the recorder, and then its whole group.
capture wrapped timeout 2 brr-record -o wrapped.brr
"#;

// Only in a guest is nobody else switching statistics on.
const IN_GUEST: &str = r#"
load w run checks/hot_line -n 10000
runs() { cat "/proc/$(pid w)"/fdinfo/* | grep run_cnt; }
record a --stats always -F 499
go w
kill -s TSTP "$(pid a)"
until grep -q '^State:.T' "/proc/$(pid a)/status"; do sleep 0.1; done
runs >runs.before
go w
runs >runs.after
kill -s CONT "$(pid a)"
await a suspended
until ls -l "/proc/$(pid a)/fd" | grep -q bpf-stats; do sleep 0.1; done
sleep 0.5
go w
stop a
"#;

pub fn trials() -> Vec<Trial> {
    on_host().trials().into_iter().chain(in_guest().trials()).collect()
}

fn on_host() -> Scenario {
    Scenario::new("safety::signals", &[Kernel::Host], ON_HOST)
        .program("timeout")
        .check("a_pipe_without_a_reader_arms_nothing", |run| {
            ended(run, "unread", 2, "stopped before anything read the pipe unread");
            let descriptors = run.text("unread.fds")?;
            assert!(descriptors.contains("eventfd"), "{descriptors}");
            assert!(!descriptors.contains("bpf") && !descriptors.contains("perf"), "{descriptors}");
            assert_eq!(info(run, "late.brr")?.text("stop_reason"), "duration");
            Ok(())
        })
        .check("a_second_signal_ends_the_process_and_an_echo_of_the_first_does_not", |run| {
            ended(run, "stuck", 2, "second signal");
            ended(run, "wrapped", 124, "wrote wrapped.brr");
            Ok(())
        })
        .check("measurements_are_committed_before_the_last_survey", |run| {
            let whole = std::fs::read(run.path("late.brr"))?;
            let mut headers = whole.windows(37).enumerate().filter(|(_, header)| {
                header.starts_with(b"PK\x03\x04") && header.ends_with(b"commit/")
            });
            let last_commit = headers.next_back().unwrap().0;
            std::fs::write(run.path("cut.brr"), &whole[..last_commit])?;
            let end = |file| run.sql(file, "select max(end_ns) as end_ns from intervals");
            assert_eq!(end("cut.brr")?.one().int("end_ns"), end("late.brr")?.one().int("end_ns"));
            Ok(())
        })
}

fn in_guest() -> Scenario {
    Scenario::new("safety::signals", Kernel::X86_GUESTS, IN_GUEST).check(
        "statistics_are_off_while_suspended_and_the_file_says_so",
        |run| {
            assert!(run.text("runs.before")?.contains("10000"));
            assert_eq!(run.text("runs.after")?, run.text("runs.before")?);
            let prog_id = run.workload("w")?.prog_id("hot_line");
            let runs =
                format!("select sum(runs) as runs from program_stats where prog_id = {prog_id}");
            assert_eq!(run.sql("a.brr", &runs)?.one().int("runs"), 20_000);
            let flags = "select distinct stats_on, stats_ns > 0 as measured from samples \
                join intervals using (interval_id) join stacks using (stack_id) \
                join functions using (function_id) where name = 'hot_line'";
            let flags = run.sql("a.brr", flags)?;
            assert_eq!(flags.len(), 2, "{flags:?}");
            assert!(flags.iter().all(|row| row.get("stats_on") == row.get("measured")));
            let unmeasured =
                run.sql("a.brr", "select interval_id from intervals where stats_ns = 0")?;
            assert_eq!(unmeasured.len(), 1);
            Ok(())
        },
    )
}
