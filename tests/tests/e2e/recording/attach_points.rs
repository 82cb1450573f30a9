//! Every way to attach a program, as each kernel shows it. What a kernel does not show is null.

use anyhow::Result;
use brr_tests::{Kernel, Rows, Run};
use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_says, with_subject};

const SCRIPT: &str = r#"
attacher() {
    _job=$1
    shift
    spawn "$_job" ./attacher "$@"
    await "$_job" ready
}
pin=/sys/fs/bpf
mkdir /sys/fs/cgroup/service
for name in a b; do
    ip link add ${name}0 type veth peer name ${name}1
    ip link set ${name}0 up
    ip link set ${name}1 up
done

attacher pins pins
ip link set a0 xdpdrv pinned $pin/native
ip link set b0 xdpgeneric pinned $pin/generic
tc qdisc add dev a0 ingress
tc filter add dev a0 ingress bpf pinned $pin/classifier
tc qdisc add dev a1 root handle 1: prio
tc filter add dev a1 parent 1: bpf pinned $pin/on_root
tc qdisc add dev b0 clsact
tc filter add dev b0 egress u32 match u32 0 0 action bpf pinned $pin/u32_action
tc filter add dev b0 ingress matchall action bpf pinned $pin/all_action
ip route add 192.0.2.0/26 encap bpf in pinned $pin/arriving dev a0
ip route add 192.0.2.64/26 encap bpf xmit pinned $pin/sending_a dev a0
ip route add 192.0.2.128/26 encap bpf xmit pinned $pin/sending_b dev b0
ip -6 route add 2001:db8::1 encap seg6local action End.BPF endpoint pinned $pin/segment dev b0
rm $pin/sending_a $pin/sending_b

attacher held sockets sockmaps cgroup
attacher left sockets leave
load by_map hold checks/congestion
load traced hold checks/kernel_hooks --only on_fentry
brr-workload save checks/map_walker walker.o
bpftool iter pin walker.o $pin/walker map name walked
[ $KERNEL = 5.10 ] || attacher probes probes
if [ $KERNEL = 6.12 ]; then
    ip link add kit type netkit
    with-tracefs grep '^tcp_[a-z_]*$' /sys/kernel/tracing/available_filter_functions |
        sort | uniq -u | head -n 70 >functions
    attacher links links
    load by_link hold checks/congestion_link
fi
record a -d 2s
finish a
capture b setpriv --bounding-set -net_admin brr-record -o b.brr -d 1s
"#;

pub fn trials() -> Vec<Trial> {
    let kernels = [Kernel::Linux5_10, Kernel::Linux6_1, Kernel::Linux6_12];
    let mut scenario = with_subject("attacher", "recording::attach_points", &kernels, SCRIPT);
    for module in "veth sch_ingress sch_prio cls_bpf cls_u32 cls_matchall act_bpf".split(' ') {
        scenario = scenario.module(module);
    }
    scenario
        .steady()
        .program("ip")
        .program("tc")
        .program("bpftool")
        .check("xdp_and_tc_have_their_modes", interfaces)
        .check("routes_get_only_programs_that_must_be_theirs", routes)
        .check("sockets_and_their_processes_are_found", sockets)
        .check("sockmaps_are_found", sockmaps)
        .check("struct_ops_name_their_members", struct_ops)
        .check("links_say_what_the_kernel_knows_and_no_more", links)
        .check("recursion_misses_are_null_where_not_counted", recursion_misses)
        .check("a_refused_question_is_a_warning", refused)
        .trials()
}

/// A recording's attachments, to be looked up by the names that a job gave its programs.
struct Found<'a>(&'a Run, Rows);

impl<'a> Found<'a> {
    fn new(run: &'a Run, recording: &str) -> Result<Self> {
        Ok(Self(run, run.sql(recording, "select * from links")?))
    }

    fn of(&self, job: &str, program: &str) -> Result<Rows> {
        Ok(self.1.with("prog_id", self.0.workload(job)?.prog_id(program)))
    }

    /// Asserts that a program has one attachment, which has these columns.
    #[track_caller]
    fn assert(&self, job: &str, program: &str, columns: Value) -> Result<()> {
        let row = self.of(job, program)?.one();
        for (column, value) in columns.as_object().into_iter().flatten() {
            assert_eq!(row.get(column), value, "{column} of {program}: {row:?}");
        }
        Ok(())
    }
}

fn is_oldest(run: &Run) -> bool {
    run.kernel == Kernel::Linux5_10
}

fn interfaces(run: &Run) -> Result<()> {
    let found = Found::new(run, "a.brr")?;
    for (program, hook_type, interface, target, mode) in [
        ("native", "xdp", "a0", None, "native"),
        ("generic", "xdp", "b0", None, "generic"),
        ("classifier", "tc", "a0", Some("ingress"), "classifier"),
        ("on_root", "tc", "a1", Some("egress"), "classifier"),
        ("u32_action", "tc", "b0", Some("egress"), "action"),
        ("all_action", "tc", "b0", Some("ingress"), "action"),
    ] {
        let columns =
            json!({"hook_type": hook_type, "interface": interface, "target": target, "mode": mode});
        found.assert("pins", program, columns)?;
    }
    Ok(())
}

fn routes(run: &Run) -> Result<()> {
    let found = Found::new(run, "a.brr")?;
    for (program, target, interface) in [
        ("arriving", "in", Some("a0")),
        ("segment", "seg6local", Some("b0")),
        ("sending_a", "xmit", None),
        ("sending_b", "xmit", None),
    ] {
        let columns = json!({"hook_type": "lwt", "target": target, "interface": interface});
        found.assert("pins", program, columns)?;
    }
    assert!(found.of("pins", "unused_sender")?.is_empty());
    assert!(found.of("pins", "unused_out")?.is_empty());
    Ok(())
}

fn sockets(run: &Run) -> Result<()> {
    let (found, owners) = (Found::new(run, "a.brr")?, run.sql("a.brr", "select * from owners")?);
    let netns = found.of("pins", "native")?.one().int("netns");
    // The main thread of `left` has exited.
    for job in ["held", "left"] {
        for (program, hook_type, target) in [
            ("tcp_filter", "socket_filter", "tcp"),
            ("packet_filter", "socket_filter", "packet"),
            ("picker", "sk_reuseport", "udp"),
        ] {
            let columns = json!({"hook_type": hook_type, "target": target, "netns": netns});
            found.assert(job, program, columns)?;
        }
        assert!(found.of(job, "unused_filter")?.is_empty());
        let subject = run.workload(job)?;
        for program in ["tcp_filter", "picker", "unused_filter"] {
            let owner = owners.find("prog_id", subject.prog_id(program));
            assert_eq!((owner.int("pid"), owner.text("process")), (subject.pid(), "attacher"));
        }
    }
    let iterator = run.sql("a.brr", "select recorder from programs where name = 'brr_sockets'")?;
    assert_eq!(*iterator.one().get("recorder"), true);
    Ok(())
}

fn sockmaps(run: &Run) -> Result<()> {
    let found = Found::new(run, "a.brr")?;
    if is_oldest(run) {
        assert!(found.1.with("hook_type", "sockmap").is_empty());
        return Ok(());
    }
    let mut all = vec![
        ("held", "verdict", "sockmap", "sk_skb_stream_verdict"),
        ("held", "sender", "sockhash", "sk_msg_verdict"),
    ];
    if run.kernel == Kernel::Linux6_12 {
        all.push(("links", "linked_sender", "linked", "sk_msg_verdict"));
    }
    for (job, program, map, target) in all {
        let map_id = run.workload(job)?.map_id(map);
        let columns = json!({"hook_type": "sockmap", "target": target, "map_id": map_id});
        found.assert(job, program, columns)?;
        assert_eq!(found.of(job, program)?.one().get("link_id").is_null(), job == "held");
    }
    Ok(())
}

fn struct_ops(run: &Run) -> Result<()> {
    let found = Found::new(run, "a.brr")?;
    let jobs =
        if run.kernel == Kernel::Linux6_12 { &["by_map", "by_link"][..] } else { &["by_map"] };
    for &job in jobs {
        let map_id = run.workload(job)?.map_id("control");
        for (program, member) in
            [("threshold", "ssthresh"), ("avoid", "cong_avoid"), ("undo", "undo_cwnd")]
        {
            let target = format!("tcp_congestion_ops.{member}");
            let columns = json!({"hook_type": "struct_ops", "target": target, "map_id": map_id});
            found.assert(job, program, columns)?;
            assert_eq!(found.of(job, program)?.one().get("link_id").is_null(), job == "by_map");
        }
    }
    assert_eq!(found.1.with("hook_type", "struct_ops").len(), 3 * jobs.len());
    Ok(())
}

fn links(run: &Run) -> Result<()> {
    let found = Found::new(run, "a.brr")?;
    let walked = run.workload("traced")?.map_id("walked");
    assert_eq!(found.1.find("target", "bpf_map_elem").int("map_id"), walked);
    let target = (!is_oldest(run)).then_some("__x64_sys_bpf");
    let columns = json!({"hook_type": "fentry", "target": target, "target_prog_id": null});
    found.assert("traced", "on_fentry", columns)?;

    let expected = match run.kernel {
        Kernel::Linux6_1 => {
            vec![("probes", "ticker", json!({"hook_type": "perf_event", "target": null}))]
        }
        Kernel::Linux6_12 => vec![
            ("probes", "ticker", json!({"hook_type": "perf_event", "target": "task-clock"})),
            ("links", "on_one_return", json!({"hook_type": "kretprobe", "target": "tcp_close"})),
            (
                "links",
                "on_many_returns",
                json!({"target": "tcp_* (70 functions)", "mode": "multi"}),
            ),
            ("links", "firewall", json!({"hook_type": "netfilter", "target": "ipv6:output"})),
            ("links", "by_tcx", json!({"interface": "a0", "target": "egress", "mode": "tcx"})),
            ("links", "by_netkit", json!({"interface": "kit", "target": "netkit_peer"})),
        ],
        _ => Vec::new(),
    };
    for (job, program, columns) in expected {
        found.assert(job, program, columns)?;
        assert!(found.of(job, program)?.one().int("link_id") > 0);
    }
    Ok(())
}

fn recursion_misses(run: &Run) -> Result<()> {
    let misses = run.sql("a.brr", "select distinct recursion_misses from program_stats")?.one();
    assert_eq!(misses.get("recursion_misses").as_i64(), (!is_oldest(run)).then_some(0));
    Ok(())
}

/// Later kernels accept `CAP_SYS_ADMIN` in place of `CAP_NET_ADMIN`.
fn refused(run: &Run) -> Result<()> {
    let gaps = |file| run.sql(file, "select reason from adjustments where setting = 'survey'");
    let columns = json!({"hook_type": "cgroup", "cgroup": "/service"});
    Found::new(run, "a.brr")?.assert("held", "on_cgroup", columns.clone())?;
    assert!(gaps("a.brr")?.is_empty(), "{:?}", gaps("a.brr")?);
    if run.kernel == Kernel::Linux6_12 {
        return Found::new(run, "b.brr")?.assert("held", "on_cgroup", columns);
    }
    let words = ["attachments to cgroups may be missing", "CAP_NET_ADMIN"];
    assert_says(&run.captured("b")?.stderr, &words);
    assert_says(&format!("{:?}", gaps("b.brr")?), &words);
    Ok(())
}
