//! Each export, read back by its format's own tool.

use std::process::Command;

use anyhow::Result;
use brr_format::tables::{Span, SpanProbe};
use brr_tests::{Folder, find_program, output, trial};
use libtest_mimic::Trial;

use crate::reports::scene::{START, busy_host};

/// Decodes a trace with Perfetto's published schema, and prints a row for each thing in it.
const READ_TRACE: &str = "
import json, sys
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
trace = Trace.FromString(open(sys.argv[1], 'rb').read())
whole = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == whole, 'it has fields that the schema lacks'
tracks, stacks, rows = {}, {}, []
for packet in trace.packet:
    data, event = packet.interned_data, packet.track_event
    names = {name.iid: name.str.decode() for name in data.function_names}
    frames = {frame.iid: names[frame.function_name_id] for frame in data.frames}
    stacks.update({s.iid: ';'.join(frames[f] for f in s.frame_ids) for s in data.callstacks})
    tracks[packet.track_descriptor.uuid] = packet.track_descriptor.name
    if packet.HasField('perf_sample'):
        rows.append({'stack': stacks[packet.perf_sample.callstack_iid], 'pid': packet.perf_sample.pid})
    if packet.HasField('track_event'):
        rows.append({'track': tracks[event.track_uuid], 'uuid': event.track_uuid, 'type': event.type,
                     'value': event.double_counter_value, 'time': packet.timestamp})
print(json.dumps([{'stack': None, 'track': None, **row} for row in rows]))";

const LOOKUP: &str = "count_calls;a.bpf.c:12;htab_lookup;lookup_nulls_elem_raw";

pub fn trials() -> Vec<Trial> {
    vec![
        trial("comparing::exports::folded_stacks_draw_in_inferno", folded),
        trial("comparing::exports::folded_stacks_of_a_real_recording_have_maps_and_add_up", real),
        trial("comparing::exports::go_reads_the_pprof_profile", pprof),
        trial("comparing::exports::the_trace_fits_perfettos_schema", perfetto),
    ]
}

/// A stack as `busy_host` has it. Its programs have no code, so their maps are unknown.
fn without_maps(stack: &str) -> String {
    stack.replace(";map unknown lookup", "")
}

fn folded() -> Result<()> {
    let mut scene = busy_host();
    scene.program(3, "odd;name\n<b>");
    scene.rows.of::<brr_format::tables::Function>().last_mut().unwrap().name = "odd".into();
    scene.samples(5, "odd");
    let folder = scene.folder()?;
    let text = without_maps(&folder.analyze(&["export", "folded", "a.brr", "-o", "-"])?.success()?);
    assert!(text.lines().any(|line| line == format!("{LOOKUP} 120")), "{text}");
    assert!(
        text.lines().any(|line| line.starts_with("odd,name") && line.ends_with(" 5")),
        "{text}"
    );

    std::fs::write(folder.path("a.folded"), &text)?;
    let svg =
        output(Command::new(find_program("inferno-flamegraph")?).arg(folder.path("a.folded")))?
            .success()?;
    // Programs have 315 samples, dispatch 200 and bpf() calls 70.
    assert!(svg.contains("all (585 samples") && svg.contains("count_calls (260 samples"), "{text}");

    folder
        .analyze(&[
            "export", "folded", "a.brr", "--prog", "no_btf", "--weight", "time", "-o", "out",
        ])?
        .success()?;
    assert_eq!(folder.text("out")?, "no_btf;bpf_ktime_get_ns 50000000\n");
    let refused = folder.analyze(&["export", "folded", "a.brr", "-o", "a.brr", "--force"])?;
    assert!(refused.status == 2 && refused.stderr.contains("the recording itself"));
    Ok(())
}

fn real() -> Result<()> {
    let (folder, recording) = (Folder::new()?, super::fixture());
    let text = folder.analyze(&["export", "folded", &recording, "-o", "-"])?.success()?;
    let samples = |part: &dyn Fn(&str) -> bool| -> i64 {
        let lines = text.lines().filter(|line| part(line));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<i64>().ok()).sum()
    };
    assert_eq!(
        samples(&|line| !line.starts_with('[')),
        folder.report(&["top", &recording])?.sum("samples")
    );
    let top = &folder
        .report(&["maps", &recording, "--by", "operation"])?
        .filter(|row| !row.get("program").is_null())[0];
    let frame = format!(";map {} {}", top.text("map"), top.text("operation"));
    let program = format!("{};", top.text("program"));
    assert_eq!(
        samples(&|line| line.starts_with(&program) && line.contains(&frame)),
        top.int("samples")
    );
    Ok(())
}

fn pprof() -> Result<()> {
    let (go, folder) = (find_program("go")?, busy_host().folder()?);
    folder.analyze(&["export", "pprof", "a.brr", "-o", "a.pb.gz"])?.success()?;
    let report = |flags: &[&str]| {
        let mut command = Command::new(&go);
        command
            .args(["tool", "pprof", "-symbolize=none"])
            .args(flags)
            .arg("a.pb.gz")
            .current_dir(folder.dir());
        Ok::<_, anyhow::Error>(
            output(&mut command)?.success()?.split_whitespace().collect::<Vec<_>>().join(" "),
        )
    };
    let top = report(&["-top", "-unit=ms"])?;
    assert!(top.contains("Total samples = 580ms") && top.contains("synthetic"), "{top}");
    assert!(top.contains("260ms 44.83% count_calls"), "{top}");
    let lines = report(&["-top", "-lines", "-sample_index=samples"])?;
    assert!(lines.contains("150 25.86% a.bpf.c:12 /src/a.bpf.c:12"), "{lines}");
    Ok(())
}

fn perfetto() -> Result<()> {
    let mut scene = busy_host();
    scene.rows.push(SpanProbe { name: Some("parse".into()), every: 1, ..SpanProbe::default() });
    for start_ns in [100, 150, 300] {
        scene.rows.push(Span { start_ns: START + start_ns, duration_ns: 100, ..Span::default() });
    }
    let folder = scene.folder()?;
    folder.analyze(&["export", "perfetto", "a.brr", "-o", "a.pftrace"])?.success()?;
    let rows = folder.python("perfetto", READ_TRACE, &["a.pftrace"])?;
    let samples = rows.filter(|row| row.get("stack").is_string());
    assert_eq!(samples.len(), 580);
    assert_eq!(
        samples
            .filter(|row| without_maps(row.text("stack")) == LOOKUP && row.int("pid") == 7)
            .len(),
        120
    );
    assert_eq!(rows.with("track", "count_calls (1): CPU")[0].float("value"), 26.0);
    assert_eq!(rows.with("track", "count_calls (1): runs")[0].float("value"), 1e6);
    // The second span overlaps the first, and so has a track of its own.
    let slices = rows.with("track", "parse");
    let times: Vec<_> =
        slices.iter().map(|row| row.int("time") - 1_700_000_000_000_000_000).collect();
    assert_eq!(times, [100, 200, 150, 250, 300, 400]);
    assert!(
        slices[0].int("uuid") != slices[2].int("uuid")
            && slices[0].int("uuid") == slices[4].int("uuid")
    );
    Ok(())
}
