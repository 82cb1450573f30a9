//! Every other test takes `brr-workload` at its word, so its word is checked here, against what
//! the programs count themselves.

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

const SCRIPT: &str = r#"
brr-workload run checks/counted -n 123457 --threads 2 >run.out
brr-workload veth checks/counted -n 3000 --netlink >veth.out
brr-workload calls call_timer -n 500 >calls.out
load nat run xdp_nat --flows 100 -n 20000
go nat
go nat
stop nat
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::workloads", Kernel::ALL, SCRIPT)
        .module("veth")
        .module("sch_ingress")
        .module("cls_bpf")
        .check("do_the_work_that_they_report", |run| {
            for (job, global, count) in
                [("run", "seen", 246_914), ("veth", "seen", 3000), ("calls", "calls", 500)]
            {
                let round = run.workload(job)?.rounds().one();
                assert_eq!(round.int("count"), count, "{job}");
                assert_eq!(round.get("globals")[global], count, "{job}");
            }
            let nat = run.workload("nat")?;
            assert_eq!(nat.runs("xdp_nat"), 40_000);
            assert_eq!(nat.rounds()[1].get("globals")["bindings_made"], 100);
            Ok(())
        })
        .trials()
}
