//! What XDP and classic packet filters cost on the real kernel, each beside a set-up in which the same
//! work is not their doing.

use anyhow::Result;
use brr_tests::{Kernel, Row, Run, Scenario};
use libtest_mimic::Trial;

/// Packets go from tx0 to rx0, and nothing crosses rx1.
const NETWORK: &str = r#"
# Programs are given by their paths, since busybox's unshare and nsenter would run applets instead.
[ -n "${INSIDE:-}" ] || exec env INSIDE=1 unshare -n "$(command -v sh)" "$0"
spawn peer unshare -n sh -c 'echo ready; exec sleep 600'
await peer ready
there() {
    program=$(command -v "$1")
    shift
    nsenter -t "$(pid peer)" -n "$program" "$@"
}
# With IPv6, each new interface would look for routers and neighbours.
no_ipv6='f=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ ! -e $f ] || echo 1 >$f'
sh -c "$no_ipv6"
there sh -c "$no_ipv6"
for n in 0 1; do
    ip link add rx$n address 02:00:00:00:00:0$n type veth peer name tx$n netns "$(pid peer)"
    ip link set rx$n up
    there ip link set tx$n up
done
ip address add 10.9.0.1/24 dev rx0
there ip address add 10.9.0.2/24 dev tx0
there ip neighbour add 10.9.0.3 lladdr 02:00:00:00:00:00 dev tx0
case $KERNEL in host) rate=4999 bytes=150M datagrams=4M ;; *) rate=499 bytes=24M datagrams=200K ;; esac

# send NAME FLAGS...
send() {
    name=$1
    shift
    spawn server iperf3 -s -1 --forceflush
    await server listening
    record "$name" -F $rate --stats off
    there iperf3 -c 10.9.0.1 -C reno "$@" >/dev/null
    stop "$name"
    finish server
}
small() { send "$1" -u -b 0 -l 64 -n $datagrams; }
"#;

const XDP: &str = r#"
brr-workload save truth/accounting a.o
# under MODE INTERFACE COMMAND...
under() {
    mode=$1 interface=$2
    shift 2
    ip link set "$interface" "$mode" obj a.o sec xdp
    "$@"
    ip link set "$interface" "$mode" off
}
under xdpdrv rx0 send native -n $bytes
under xdpgeneric rx0 send generic -n $bytes
under xdpdrv rx0 small small
there ethtool -K tx0 tso off
under xdpdrv rx0 send native_anyway -n $bytes
under xdpgeneric rx0 send generic_anyway -n $bytes
under xdpdrv rx1 send elsewhere -n $bytes
awk '$1 == "rx1:" { print $3 }' /proc/net/dev >crossed
stop peer || :
"#;

const CAPTURE: &str = r#"
for job in filtered:"$(seq -f 'host 10.1.0.%g' -s ' or ' 250)" unfiltered:; do
    spawn tcpdump tcpdump -i rx0 -w /dev/null "${job#*:}"
    await tcpdump listening
    small "${job%%:*}"
    stop tcpdump
done
stop peer || :
"#;

pub fn trials() -> Vec<Trial> {
    let scenario = |name: &str, kernels, script: &str| {
        Scenario::new(&format!("reports::packets::{name}"), kernels, [NETWORK, script].concat())
            .program("ip")
            .program("iperf3")
            .module("veth")
    };
    let xdp = scenario("xdp", Kernel::X86, XDP)
        .program("ethtool")
        .check("native_mode_pays_for_copies_and_the_offload", |run| {
            let (native, generic) = (hook(run, "native")?, hook(run, "generic")?);
            assert_eq!([native.text("mode"), generic.text("mode")], ["native", "generic"]);
            for part in ["packet_copy_cpu_pct", "lost_offload_cpu_pct"] {
                assert!(native.float(part) > 0.1 * native.float("cpu_pct"), "{native:?}");
            }
            // In an emulator the copies, which both modes make, weigh more.
            let times = if run.kernel == Kernel::Host { 2 } else { 1 };
            let is_costlier = native.int("samples") > times * generic.int("samples");
            assert!(is_costlier, "{native:?} {generic:?}");
            let summary = run.analyze(&["native.brr", "--prog", "at_xdp", "--wide"])?.success()?;
            let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
            for words in
                ["turns segmentation offload off", "true cost of XDP is higher", "native mode"]
            {
                assert!(summary.contains(words), "{summary}");
            }
            Ok(())
        })
        .check("generic_mode_pays_for_copies", |run| {
            let generic = hook(run, "generic")?;
            assert!(
                generic.float("packet_copy_cpu_pct") > 0.5 * generic.float("cpu_pct"),
                "{generic:?}"
            );
            Ok(())
        })
        .check("small_packets_lose_no_offload", |run| {
            let small = hook(run, "small")?;
            assert!(
                small.int("samples") > 0 && small.get("lost_offload_cpu_pct").is_null(),
                "{small:?}"
            );
            Ok(())
        })
        .check("segments_that_would_be_made_anyway_are_not_charged", |run| {
            for name in ["native_anyway", "generic_anyway", "elsewhere"] {
                assert!(samples_under(run, name, "__skb_gso_segment")? >= 10, "{name}");
                let hook = hook(run, name)?;
                assert!(hook.get("lost_offload_cpu_pct").is_null(), "{name}: {hook:?}");
            }
            assert_eq!(run.text("crossed")?.trim(), "0", "packets on the idle interface");
            assert_eq!(hook(run, "elsewhere")?.int("samples"), 0);
            Ok(())
        });
    let capture = scenario("capture", &[Kernel::Host], CAPTURE).program("tcpdump").check(
        "the_filter_is_counted_and_the_capture_is_not",
        |run| {
            let samples = |name: &str| {
                let rows = run.report(&["classic", &format!("{name}.brr")])?;
                anyhow::Ok(
                    rows.with("filter", "packet_filter").with("process", "iperf3").sum("samples"),
                )
            };
            let (filtered, unfiltered) = (samples("filtered")?, samples("unfiltered")?);
            let captured = samples_under(run, "unfiltered", "tpacket_rcv")?;
            assert!(filtered >= 20 && captured >= 20, "{filtered} {captured}");
            assert!(4 * unfiltered < filtered.min(captured), "{unfiltered} {filtered} {captured}");
            Ok(())
        },
    );
    [xdp, capture].into_iter().flat_map(Scenario::trials).collect()
}

fn hook(run: &Run, name: &str) -> Result<Row> {
    Ok(run.report(&["hooks", &format!("{name}.brr"), "--prog", "at_xdp"])?.one())
}

fn samples_under(run: &Run, name: &str, function: &str) -> Result<i64> {
    let query = format!(
        "select count(*) as n from samples where stack_id in \
         (select stack_id from stacks join functions using (function_id) where name = '{function}')"
    );
    Ok(run.sql(&format!("{name}.brr"), &query)?.one().int("n"))
}
