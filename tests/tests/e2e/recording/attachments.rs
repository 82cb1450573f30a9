//! Programs on real hooks: where they are attached, whose they are, and what reaching them costs.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_says, whole};

// `hooks` gives no time per event from under 30 samples, so each hook gets several times that.
const SCRIPT: &str = r#"
if [ $KERNEL = host ]; then scale=8 rate=3999; else scale=1 rate=499; fi
load links veth xdp_tunnel --copies 3 -n 2000
load netlink veth xdp_drop checks/counted --netlink -n 1500
load tracer syscalls syscall_tracer -n $((100000 * scale))
load timer calls call_timer -n $((25000 * scale))
if [ $KERNEL != host ]; then
    mkdir /sys/fs/cgroup/service
    load cgroup hold checks/egress --cgroup /sys/fs/cgroup/service
fi
record a --stats always -F $rate
go links netlink
go tracer
go timer
stop a
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::attachments", Kernel::ALL, SCRIPT)
        .module("veth")
        .module("sch_ingress")
        .module("cls_bpf")
        .check("copies_are_told_apart_by_interface", copies)
        .check("copies_can_be_grouped", groups)
        .check("those_that_are_no_links_are_found", older_means)
        .check("dispatch_is_beside_the_programs_time", dispatch)
        .trials()
}

fn links(run: &Run, prog_id: i64) -> Result<brr_tests::Rows> {
    run.sql("a.brr", &format!("select * from links where prog_id = {prog_id}"))
}

fn copies(run: &Run) -> Result<()> {
    let (workload, top) = (run.workload("links")?, whole(run, "top")?);
    for (number, id) in workload.prog_ids("xdp_tunnel").into_iter().enumerate() {
        let (program, link) = (top.find("prog_id", id), links(run, id)?.one());
        let interface = format!("rx{number}");
        assert_eq!((link.text("hook_type"), link.text("interface")), ("xdp", &*interface));
        assert_says(program.text("attach"), &["xdp", &interface]);
        assert_eq!((program.int("runs"), program.text("owner")), (2000, "brr-workload"));
    }
    Ok(())
}

fn groups(run: &Run) -> Result<()> {
    let ids = run.workload("links")?.prog_ids("xdp_tunnel");
    let flags: Vec<_> = ids.iter().map(|id| format!("--prog={id}")).collect();
    for (by, rows) in [("tag", 1), ("owner", 1), ("name", 1), ("attach", 3)] {
        let mut args = vec!["top", "a.brr", "--by", by];
        args.extend(flags.iter().map(String::as_str));
        let groups = run.report(&args)?;
        assert_eq!(groups.len(), rows, "by {by}: {groups:?}");
        assert_eq!((groups.sum("instances"), groups.sum("runs")), (3, 6000), "by {by}");
    }
    Ok(())
}

fn older_means(run: &Run) -> Result<()> {
    let (workload, top) = (run.workload("netlink")?, whole(run, "top")?);
    for (program, hook_type, interface) in [("xdp_drop", "xdp", "rx0"), ("counted", "tc", "rx1")] {
        let id = workload.prog_id(program);
        let link = links(run, id)?.one();
        assert_eq!((link.text("hook_type"), link.text("interface")), (hook_type, interface));
        assert!(link.get("link_id").is_null() && link.int("netns") > 0, "{link:?}");
        assert_eq!(top.find("prog_id", id).int("runs"), 1500);
    }
    if run.kernel != Kernel::Host {
        let link = links(run, run.workload("cgroup")?.prog_id("egress"))?.one();
        assert_eq!((link.text("hook_type"), link.text("cgroup")), ("cgroup", "/service"));
    }
    Ok(())
}

fn dispatch(run: &Run) -> Result<()> {
    let tracer = [("trace_syscall_enter", "tracepoint"), ("trace_syscall_exit", "tracepoint")];
    let timer = [("time_call_entry", "uprobe"), ("time_call_return", "uretprobe")];
    for (job, target, programs) in
        [("tracer", "sys_e", tracer), ("timer", "brr_workload_target", timer)]
    {
        let workload = run.workload(job)?;
        let mut dispatch_ns = 0.0;
        for (program, hook_type) in programs {
            let id = workload.prog_id(program).to_string();
            let row = run.report(&["hooks", "a.brr", "--prog", &id])?.one();
            assert_eq!(row.text("hook_type"), hook_type);
            assert_says(row.text("hook"), &[target]);
            assert_says(row.text("programs"), &[program]);
            assert!(row.int("events") >= workload.count(), "{row:?}");
            let parts = row.float("program_ns") + row.float("dispatch_ns");
            assert!((parts - row.float("total_ns")).abs() <= 1.0, "{row:?}");
            dispatch_ns += row.float("dispatch_ns");
        }
        assert!(dispatch_ns > 0.0, "the {job} has no dispatch");
    }
    Ok(())
}
