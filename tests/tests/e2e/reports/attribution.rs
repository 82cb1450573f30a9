//! Whose cost a sample is, and on which line.

use anyhow::Result;
use brr_format::manifest::Event;
use brr_format::tables::{Call, LeafCount};
use serde_json::json;

use super::scene::{SECOND, Scene, busy_host};
use super::{expect, tests};

tests! {
    every_sample_is_in_one_category,
    lines_follow_return_addresses_and_skid,
    the_kernel_calls_under_a_line_form_a_tree,
    the_innermost_program_owns_a_sample,
    only_the_timing_event_counts_and_cycles_become_busy_time,
    each_cpu_s_cycles_take_its_own_time,
    calls_are_restored_where_a_stack_lacks_a_frame,
    the_recorder_pays_for_what_it_causes,
    a_reloaded_program_keeps_its_own_lines,
}

fn every_sample_is_in_one_category() -> Result<()> {
    let folder = busy_host().folder()?;
    let expected = json!([
        ["program", 310, 31],
        ["dispatch", 200, 20],
        ["bpf_syscall", 70, 7],
        ["recorder", 40, 4],
        ["unattributed", 1380, 138]
    ]);
    expect(&folder.report(&["breakdown", "a.brr"])?, "category samples cpu_pct", expected);
    let info = folder.report(&["info", "a.brr"])?;
    expect(&info, "complete duration_ns samples lost_samples", json!([[true, SECOND, 2000, 0]]));
    let top = folder.report(&["top", "a.brr"])?;
    let expected = json!([
        ["count_calls", 1, 1_000_000, 50, 26, 260, 110],
        ["no_btf", 2, 500_000, 50, 5, 50, 0]
    ]);
    expect(&top, "program prog_id runs avg_ns cpu_pct samples self_samples", expected);
    let calls = folder.report(&["syscalls", "a.brr"])?;
    expect(&calls, "process pid command cpu_pct", json!([["walker", 9, "map_get_next_key", 7]]));
    Ok(())
}

fn lines_follow_return_addresses_and_skid() -> Result<()> {
    let folder = busy_host().folder()?;
    // The lookup returns to the first byte after its line, which is one that has no line.
    let expected = json!([
        ["count_calls", 12, 3, null, 150, 0, "slot = bpf_map_lookup_elem(&calls, &key);"],
        ["count_calls", 14, 3, null, 100, 100, "*slot += 1;"],
        ["no_btf", null, null, 21, 50, 0, null],
        ["count_calls", null, null, 40, 10, 10, null]
    ]);
    let lines = folder.report(&["lines", "a.brr"])?;
    expect(&lines, "program line column offset samples self_samples source", expected);
    let expected = json!([
        [12, "htab_lookup", "lookup_nulls_elem_raw", 150],
        [null, "bpf_ktime_get_ns", null, 50]
    ]);
    expect(
        &folder.report(&["helpers", "a.brr"])?,
        "line kernel_function leaf_function samples",
        expected,
    );

    for (precise, line) in [(0, 1), (2, 2)] {
        let mut scene = Scene::new();
        scene.manifest.events[0].precise = precise;
        scene.program(1, "p");
        scene.line("p", 0, 1, "stalls");
        scene.line("p", 16, 2, "follows");
        scene.samples(5, "p+16");
        expect(&scene.folder()?.report(&["lines", "a.brr"])?, "line", json!([[line]]));
    }
    Ok(())
}

fn the_kernel_calls_under_a_line_form_a_tree() -> Result<()> {
    let mut scene = Scene::new();
    scene.program(1, "p");
    scene.line("p", 0, 1, "first();");
    scene.line("p", 16, 2, "second();");
    scene.samples(1, "p+4");
    scene.samples(2, "lock update p+24");
    scene.samples(4, "alloc update p+24 caller");
    scene.samples(4, "page alloc update p+24");
    scene.samples(7, "search update p+24");
    let rows = scene.folder()?.report(&["stacks", "a.brr", "--line", "2", "--file", "a.bpf.c"])?;
    let expected = json!([
        ["", 17, 0],
        ["update", 17, 0],
        ["update;alloc", 8, 4],
        ["update;alloc;page", 4, 4],
        ["update;search", 7, 7],
        ["update;lock", 2, 2]
    ]);
    expect(&rows, "path total_samples samples", expected);
    Ok(())
}

fn the_innermost_program_owns_a_sample() -> Result<()> {
    let mut scene = Scene::new();
    scene.attached(1, "outer", "xdp:eth0", 10);
    scene.attached(2, "inner", "kprobe:kmalloc", 10);
    let interrupted = "handle_softirqs asm_common_interrupt outer";
    scene.samples(1, "inner trace_call_bpf kprobe_dispatcher kmalloc helper outer");
    scene.samples(2, "trace_call_bpf kprobe_dispatcher kmalloc helper outer");
    scene.samples(4, "fault asm_exc_page_fault helper outer");
    scene.samples(8, &format!("net_rx_action {interrupted}"));
    scene.samples(16, &format!("inner trace_call_bpf kmalloc {interrupted}"));
    scene.samples(32, "net_rx_action do_softirq.part.0 __local_bh_enable_ip helper outer");
    let query =
        "select category, program, count(*) as n from sample_details group by all order by n";
    let expected = json!([
        ["dispatch", null, 2],
        ["program", "outer", 4],
        ["program", "inner", 17],
        ["unattributed", null, 40]
    ]);
    expect(&scene.folder()?.sql("a.brr", query)?, "category program n", expected);
    Ok(())
}

fn only_the_timing_event_counts_and_cycles_become_busy_time() -> Result<()> {
    let mut scene = Scene::new();
    let event = |event_id, measures: &str| Event {
        event_id,
        measures: measures.into(),
        ..Event::default()
    };
    scene.manifest.events = vec![event(0, "tlb_misses"), event(1, "cycles")];
    scene.program(1, "p");
    scene.samples(500, "p");
    (scene.sample.event_id, scene.sample.period) = (1, 3000);
    scene.samples(10, "p");
    scene.sample.period = 1000;
    scene.counted(90);
    scene.busy(SECOND / 2);
    // A quarter of the cycles, of half a second.
    expect(&scene.folder()?.report(&["top", "a.brr"])?, "samples cpu_pct", json!([[10, 12.5]]));

    let mut scene = Scene::new();
    scene.manifest.events = vec![event(0, "tlb_misses")];
    scene.attached(1, "p", "xdp:eth0", 7);
    scene.samples(500, "p");
    let folder = scene.folder()?;
    expect(
        &folder.report(&["top", "a.brr"])?,
        "runs samples cpu_ns cpu_basis",
        json!([[7, null, 350, "stats"]]),
    );
    assert!(folder.analyze(&["a.brr"])?.stderr.contains("no event that measures time"));
    Ok(())
}

/// Each program has half of the busy time of a CPU of its own. The second CPU is half as fast, and
/// spends the other half of the second polling for work.
fn each_cpu_s_cycles_take_its_own_time() -> Result<()> {
    let mut scene = Scene::new();
    scene.manifest.events[0].measures = "cycles".into();
    for (cpu, name, period, busy_ns) in
        [(0, "on_fast", 4_000_000, SECOND), (1, "on_slow", 2_000_000, SECOND / 2)]
    {
        (scene.sample.cpu, scene.sample.period) = (cpu, period);
        scene.program(cpu + 1, name);
        scene.samples((busy_ns / 2_000_000) as usize, name);
        scene.counted(busy_ns / 2_000_000);
        scene.busy(busy_ns);
    }
    scene.process(0, "swapper");
    scene.counted(500);
    let function_id = scene.function("poll_idle", None);
    scene.rows.push(LeafCount {
        function_id,
        samples: 500,
        period: 1_000_000_000,
        ..LeafCount::default()
    });
    let top = scene.folder()?.report(&["top", "a.brr"])?;
    expect(&top, "program cpu_pct", json!([["on_fast", 50], ["on_slow", 25]]));
    Ok(())
}

fn calls_are_restored_where_a_stack_lacks_a_frame() -> Result<()> {
    let mut scene = Scene::new();
    scene.attached(1, "p", "tc:ingress", 10);
    let function_id = scene.function("p", None);
    for (offset, target) in [(10, "bpf_ktime_get_ns"), (20, "leaf_helper")] {
        scene.rows.push(Call {
            function_id,
            byte_offset: Some(offset),
            target: target.into(),
            ..Call::default()
        });
    }
    scene.samples(4, "jumped_to p+15 cls_bpf_classify+40");
    scene.samples(2, "leaf_helper cls_bpf_classify+40");
    scene.samples(1, "leaf_helper cls_bpf_classify+90");
    // A driver has no dispatch code, and the stack lacks the helper that jumped to this function.
    scene.attached(2, "q", "xdp:eth0", 10);
    scene.samples(8, "q driver_poll+40");
    scene.samples(1, "ktime_get_mono_fast_ns driver_poll+40");
    scene.samples(16, "__x86_indirect_thunk_rax driver_poll+40");
    let folder = scene.folder()?;
    let expected = json!([
        ["p", "bpf_ktime_get_ns", 4],
        ["p", "leaf_helper", 2],
        ["q", "ktime_get_mono_fast_ns", 1]
    ]);
    expect(&folder.report(&["helpers", "a.brr"])?, "program kernel_function samples", expected);
    assert_eq!(folder.report(&["stacks", "a.brr"])?.sum("samples"), 15);
    assert_eq!(
        folder.report(&["hooks", "a.brr"])?.find("hook", "xdp:eth0").int("dispatch_samples"),
        16
    );
    Ok(())
}

fn the_recorder_pays_for_what_it_causes() -> Result<()> {
    let mut scene = Scene::new();
    scene.manifest.recorder_pid = Some(50);
    scene.attached(1, "theirs", "uprobe:f", 300);
    scene.attached(2, "ours", "uprobe:g", 100).recorder = true;
    scene.attached(3, "ours_too", "kprobe:h", 100).recorder = true;
    scene.attached(4, "in_driver", "xdp:eth0", 100);
    scene.samples(10, "in_driver driver_poll");
    scene.samples(1, "sched_clock driver_poll");
    scene.samples(2, "sched_clock sched_clock_cpu schedule");
    scene.samples(4, "ours");
    scene.samples(8, "kprobe_dispatcher");
    scene.samples(64, "asm_exc_int3");
    scene.process(50, "brr-record");
    scene.samples(100, "__sys_bpf");
    scene.counted(200);
    let folder = scene.folder()?;
    let expected = json!([
        ["program", 10],
        ["dispatch", 48],
        ["bpf_syscall", 0],
        ["recorder", 1],
        ["recorder", 28],
        ["recorder", 300],
        ["unattributed", 2]
    ]);
    expect(&folder.report(&["breakdown", "a.brr"])?, "category samples", expected);
    expect(&folder.report(&["top", "a.brr"])?, "program", json!([["in_driver"], ["theirs"]]));
    expect(&folder.report(&["info", "a.brr"])?, "recorder_cpu_pct", json!([[32.9]]));
    assert!(folder.analyze(&["a.brr"])?.success()?.contains("The recorder took 32.90%"));
    Ok(())
}

fn a_reloaded_program_keeps_its_own_lines() -> Result<()> {
    let mut scene = Scene::new();
    for (prog_id, source, samples) in [(1, "old();", 20), (2, "new();", 10)] {
        scene.program(prog_id, "p");
        scene.line("p", 0, 5, source);
        scene.samples(samples, "p");
    }
    let lines = scene.folder()?.report(&["lines", "a.brr"])?;
    expect(&lines, "prog_id source samples", json!([[1, "old();", 20], [2, "new();", 10]]));
    Ok(())
}
