//! With a machine to ourselves: counts known from both sides, hotplug, limits and cgroups.

use anyhow::Result;
use brr_tests::{Kernel, Run};
use libtest_mimic::Trial;

use super::{assert_near, assert_refused, scenario, subject, synthetic};

const POD: &str = "0f3c1b7e-52aa-4c19-9d7e-6a1b2c3d4e5f";

const SCRIPT: &str = r#"
    # Only the subjects run on CPU 1, and few interrupts.
    taskset -p 1 $$
    record counts -F 9 --stats off --count page-faults,context-switches
    capture worker ./subject cpu 1 fault 30000 kernel-fault 10000 spin 500
    sleep 1
    stop counts

    online=/sys/devices/system/cpu/cpu1/online
    record hotplug -F 9 --stats off --count page-faults
    capture before ./subject cpu 1 fault 10000 kernel-fault 10000
    echo 0 >$online
    sleep 2.5
    echo 1 >$online
    sleep 2.5
    capture after ./subject cpu 1 fault 20000
    stop hotplug

    taskset -p 3 $$

    limited() { _name=$1; shift; capture "$_name" sh -c 'ulimit -n 56; exec "$@"' - \
        brr-record -o "$_name.brr" -d 100ms -F 9 "$@"; }
    limited few
    limited many --count "$(seq -s, 40 | sed 's|[0-9][0-9]*|software/cs,name=cs&/|g')"

    id=$(printf 'c0ffee12%.0s' 1 2 3 4 5 6 7 8)
    systemd=kubepods.slice/kubepods-besteffort-pod$(echo "$POD" | tr - _).slice/cri-containerd-$id.scope
    inside() {
        _name=$1 _group=/sys/fs/cgroup/$2
        shift 2
        mkdir -p "$_group"
        spawn "$_name" sh -c 'echo $$ >"$0/cgroup.procs"; exec ./subject "$@" stay' "$_group" "$@"
        await "$_name" ']'
    }
    load lookups run counters/scattered -n 20000
    lend lookups scattered
    record pods -F 499 --stats always
    go lookups
    inside taxed "$systemd" bpf 300
    inside spared "kubepods/burstable/pod$POD/$id" spin 300
    inside service system.slice/cron.service spin 100
    stop pods
    for job in taxed spared service lookups; do stop $job || :; done
"#;

pub fn trials() -> Vec<Trial> {
    scenario("machine", Kernel::X86_GUESTS, &format!("POD={POD}{SCRIPT}"))
        .check("page_faults_are_split_by_mode_and_cpu", split)
        .check("the_counters_of_a_cpu_are_read_at_one_moment", together)
        .check("busy_time_is_neither_more_nor_less", busy)
        .check("counting_resumes_on_a_cpu_that_comes_back", hotplug)
        .check("few_descriptors_cost_the_defaults_and_refuse_the_rest", descriptors)
        .check("impact_names_containers_and_pods", pods)
        .check("made_up_misses_add_up", |run| synthetic::make_and_check(run, "pods.brr"))
        .trials()
}

fn split(run: &Run) -> Result<()> {
    let counters = run.report(&["counters", "counts.brr", "--per-cpu"])?;
    let faults = counters.with("event", "page-faults");
    // The recorder and the shell take some faults too.
    assert_near(faults.find("name", "1").float("user_total"), 32_000.0, 2_000.0);
    assert_near(faults.find("name", "1").float("kernel_total"), 10_500.0, 500.0);
    assert!(faults.find("name", "0").int("total") < 4_000, "{faults:?}");
    let sum = run.report(&["counters", "counts.brr"])?;
    assert_eq!(sum.find("event", "page-faults").int("total"), faults.sum("total"));
    let switches = sum.find("event", "context-switches");
    assert!(switches.int("total") > 0 && switches.get("user_total").is_null(), "{switches:?}");
    Ok(())
}

fn together(run: &Run) -> Result<()> {
    let query = "select count(*) as counters, count(distinct enabled_ns) as times \
                 from counter_deltas where event <> 'busy' group by interval_id, cpu";
    let readings = run.sql("counts.brr", query)?;
    assert!(readings.len() >= 2, "{readings:?}");
    assert!(
        readings.iter().all(|it| it.int("counters") == 4 && it.int("times") == 1),
        "{readings:?}"
    );
    Ok(())
}

fn busy(run: &Run) -> Result<()> {
    let worker = subject(run, "worker")?;
    let worked_ns: i64 = ["fault", "kernel-fault", "spin"].iter().map(|w| worker.int(w)).sum();
    let duration_ns = run.report(&["info", "counts.brr"])?.one().int("duration_ns");
    let counters = run.report(&["counters", "counts.brr", "--per-cpu"])?;
    let busy_ns = counters.with("event", "busy").find("name", "1").int("total");
    assert!(busy_ns >= worked_ns - 50_000_000, "busy for {busy_ns} of {worked_ns} ns of work");
    assert!(busy_ns <= duration_ns - 200_000_000, "busy for {busy_ns} of {duration_ns} ns");
    Ok(())
}

fn hotplug(run: &Run) -> Result<()> {
    let counters = run.report(&["counters", "hotplug.brr", "--per-cpu"])?;
    let faults = counters.with("event", "page-faults").find("name", "1");
    assert_near(faults.float("user_total"), 32_000.0, 2_000.0);
    // This counter is not its group's first, and the kernel broke the group up.
    assert_near(faults.float("kernel_total"), 10_500.0, 500.0);
    let covered =
        run.sql("hotplug.brr", "select cpu, enabled_ns from cpu_counts where event = 'busy'")?;
    let [stayed, left] = [0, 1].map(|cpu| covered.find("cpu", cpu).int("enabled_ns"));
    assert!(stayed - left > 2_000_000_000, "{covered:?}");
    Ok(())
}

fn descriptors(run: &Run) -> Result<()> {
    let few = run.captured("few")?;
    assert!(few.status == 0 && few.stderr.contains("ulimit -n"), "{few:?}");
    assert_eq!(run.report(&["counters", "few.brr"])?.one().text("event"), "busy");
    assert_refused(run, "many", &["cannot count", "ulimit -n"])
}

fn pods(run: &Run) -> Result<()> {
    let processes = run.report(&["impact", "pods.brr"])?;
    let cgroups = run.report(&["impact", "pods.brr", "--by", "cgroup"])?;
    let of = |name| {
        let process = processes.find("pid", subject(run, name)?.int("pid"));
        anyhow::Ok(cgroups.find("cgroup", process.text("cgroup")))
    };
    let (taxed, spared, service) = (of("taxed")?, of("spared")?, of("service")?);
    for row in [&taxed, &spared] {
        assert_eq!((row.text("pod"), row.text("container")), (POD, &*"c0ffee12".repeat(8)));
    }
    assert!(taxed.int("bpf_samples") > 0, "{taxed:?}");
    assert_eq!(spared.float("bpf_pct"), 0.0);
    assert_eq!(service.text("cgroup"), "/system.slice/cron.service");
    assert!(service.get("pod").is_null() && service.get("container").is_null());
    Ok(())
}
