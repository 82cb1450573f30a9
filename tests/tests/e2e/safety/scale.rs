//! A thousand programs, and loads and unloads without end, in a guest.

use std::collections::HashMap;
use std::time::Duration;

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

const SCRIPT: &str = r#"
ulimit -n 8192
load held hold checks/counted --copies 1000
record churn -F 997 --stats always
brr-workload churn checks/hot_line checks/hot_subprogram -d "${SECONDS_OF_CHURN}s" >churn_loads.out
stop churn
"#;

pub fn trials() -> Vec<Trial> {
    // `make soak` sets this to ten minutes.
    let seconds =
        std::env::var("BRR_CHURN_SECONDS").ok().and_then(|text| text.parse().ok()).unwrap_or(30);
    Scenario::new("safety::scale", Kernel::X86_GUESTS, format!("SECONDS_OF_CHURN={seconds}\n{SCRIPT}"))
        .limit(Duration::from_secs(seconds + 900))
        .check("no_program_loses_its_identity", |run| {
            let programs = run.sql("churn.brr", "select prog_id, name from programs")?;
            let names: HashMap<_, _> = programs.iter().map(|row| (row.int("prog_id"), row.text("name"))).collect();
            for (job, name) in [("held", "counted"), ("churn_loads", "hot_line"), ("churn_loads", "hot_subprogram")] {
                let ids = run.workload(job)?.prog_ids(name);
                assert!(ids.len() >= if job == "held" { 1000 } else { 10 }, "{name}: {}", ids.len());
                assert!(ids.iter().all(|id| names.get(id) == Some(&name)), "{name}");
                println!("{} of {name}", ids.len());
            }
            // The held programs never run, and the others only while they are loaded.
            let strays = "select count(*) as samples, count(*) filter (where p.name = 'counted' \
                    or s.time_ns < p.load_ns or s.time_ns > u.time_ns) as strays \
                from samples s join stacks using (stack_id) join functions f using (function_id) \
                join programs p on p.prog_id = f.prog_id left join unloads u on u.prog_id = p.prog_id";
            let strays = run.sql("churn.brr", strays)?.one();
            assert!(strays.int("samples") > 100 && strays.int("strays") == 0, "{strays:?}");
            Ok(())
        })
        .check("memory_is_flat", |run| {
            let rss = run.sql("churn.brr", "select rss_bytes from health order by interval_id")?;
            let most = |part: &[brr_tests::Row]| part.iter().map(|row| row.int("rss_bytes")).max().unwrap();
            let (early, all) = (most(&rss[..rss.len() / 2]), most(&rss));
            println!("resident: {early} bytes in the first half, {all} in all");
            assert!(all - early < 3_000_000, "{early} bytes, then {all}");
            Ok(())
        })
        .trials()
}
