//! The same run as bpftrace sees it, and what it cannot: the floor, and BPF inside the spans.

use anyhow::{Result, ensure};
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::subject::{build, check_rows};

const WITH_BPFTRACE: &str = r#"
cat >count.bt <<END
uprobe:./requests:request { @start[tid] = nsecs; }
uretprobe:./requests:request /@start[tid]/ {
    @requests = count(); @total = sum(nsecs - @start[tid]); delete(@start[tid]);
}
uprobe:./requests:tiny { @tiny = count(); }
END
record ours --func ./requests:request --func ./requests:tiny
with-tracefs timeout -s KILL 300 bpftrace -c ./requests count.bt >theirs.out
stop ours
"#;

const INSIDE: &str = r#"
load tracer hold syscall_tracer
capture requests brr-record -o requests.brr --func ./requests:request --func ./requests:tiny -- ./requests
stop tracer
capture orders brr-record -o orders.brr \
    --pair 'usdt:./probes:shop:order-start@arg1,usdt:./probes:order__done@arg0' -- ./probes
"#;

pub fn trials() -> Vec<Trial> {
    let requests = |run: &Run| build(run, run.kernel, r#"$CC -O2 "$S/requests.c" -o requests"#);
    let beside = Scenario::new("functions::bpftrace", &[Kernel::Host], WITH_BPFTRACE)
        .program("bpftrace")
        .prepare(requests)
        .check("agrees", agrees_with_bpftrace);
    let inside = Scenario::new("functions::inside", &[Kernel::Host], INSIDE)
        .prepare(requests)
        .prepare(|run| build(run, run.kernel, r#"$CC -O2 "$S/probes.c" -o probes"#))
        .check("programs_in_slow_spans", programs_in_slow_spans)
        .check("floor_of_a_tiny_function", floor_of_a_tiny_function)
        .check("usdt_with_semaphores_and_keys", usdt);
    [beside, inside].into_iter().flat_map(Scenario::trials).collect()
}

fn agrees_with_bpftrace(run: &Run) -> Result<()> {
    let theirs = run.text("theirs.out")?;
    let their = |map: &str| {
        let value =
            theirs.lines().find_map(|line| line.strip_prefix(map)?.trim().parse::<i64>().ok());
        value.unwrap_or_else(|| panic!("bpftrace printed no {map}\n{theirs}"))
    };
    let ours = run.report(&["latency", "ours.brr"])?;
    let request = ours.find("pair", "./requests:request");
    assert_eq!([request.int("count"), their("@requests:")], [100, 100]);
    assert_eq!([ours.find("pair", "./requests:tiny").int("count"), their("@tiny:")], [20_000; 2]);
    // Its return probe fires after ours, so it sees a little more of each call. At the entry
    // either may come first.
    let (total, their_total) = (request.int("total_ns"), their("@total:"));
    ensure!(total >= 400_000_000 && total <= their_total / 10 * 11, "{total}, {their_total}");
    Ok(())
}

fn programs_in_slow_spans(run: &Run) -> Result<()> {
    ensure!(check_rows(run, "requests.brr", "requests")? == 2);
    let of_requests = |part| run.report(&["latency", "requests.brr", "--pair", ":request", part]);
    let slowest = of_requests("--slowest")?;
    ensure!(slowest.len() == 10, "{slowest:?}");
    ensure!(slowest.iter().filter(|span| span.int("duration_ns") >= 40_000_000).count() == 10);
    let tracer = run.workload("tracer")?;
    let ids = ["trace_syscall_enter", "trace_syscall_exit"].map(|name| tracer.prog_id(name));
    let inside =
        of_requests("--inside")?.filter(|row| ids.iter().any(|id| row.get("prog_id") == id));
    ensure!(inside.sum("samples") > 0, "{inside:?}");
    ensure!(inside.iter().all(|row| row.float("time_pct") < 100.0), "{inside:?}");
    Ok(())
}

fn floor_of_a_tiny_function(run: &Run) -> Result<()> {
    let tiny = run.report(&["latency", "requests.brr", "--pair", ":tiny"])?.one();
    ensure!(tiny.int("floor_ns") > 0 && tiny.int("cost_ns") >= tiny.int("floor_ns"), "{tiny:?}");
    let said = run.analyze(&["latency", "requests.brr"])?.stderr;
    ensure!(said.contains(":tiny: the probes' own floor"), "{tiny:?}\n{said}");
    Ok(())
}

fn usdt(run: &Run) -> Result<()> {
    run.captured("orders")?.success()?;
    let orders = run.report(&["latency", "orders.brr"])?.one();
    assert_eq!([orders.int("count"), orders.int("unmatched")], [10, 0], "{orders:?}");
    ensure!(
        orders.int("max_ns") >= 10_000_000 && orders.int("total_ns") >= 55_000_000,
        "{orders:?}"
    );
    Ok(())
}
