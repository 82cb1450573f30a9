//! A frequency that the budget has lowered gives the same answers as one that was low from the start.

use anyhow::Result;
use brr_format::tables::{Adjustment, Interval, Map, PointedMap, ProgramStats, Sample};
use brr_tests::Folder;
use serde_json::json;

use super::scene::{SECOND, START, Scene};
use super::{expect, tests};

tests! {
    cpus_under_a_lock_are_still_seen_together,
    estimated_runs_keep_their_margin,
}

const TICK_NS: i64 = SECOND / 250;

/// After a first second without samples, each CPU is sampled 250 times a second.
fn scene(first_hz: u64) -> Scene {
    let mut scene = Scene::new();
    scene.manifest.options.stats = "auto".into();
    scene.manifest.events[0].frequency_hz = Some(first_hz);
    if first_hz != 250 {
        let [setting, value, reason] = ["frequency", "250", "over budget"].map(Into::into);
        scene.rows.push(Adjustment { time_ns: START + SECOND, setting, value, reason });
    }
    scene.sample.period = TICK_NS;
    scene
}

fn cpus_under_a_lock_are_still_seen_together() -> Result<()> {
    for first_hz in [250, 1000] {
        let mut scene = scene(first_hz);
        scene.next_interval(SECOND);
        scene.attached(1, "p", "xdp:eth0", 1000);
        scene.rows.push(Map { map_id: 9, map_type: "hash".into(), ..Map::default() });
        scene.rows.push(PointedMap { stack_id: 0, map_id: 9, in_data: false });
        scene.samples(200, "_raw_spin_lock htab_map_update_elem p");
        // The two CPUs' timers are half a tick apart.
        for (sample, index) in scene.rows.of::<Sample>().iter_mut().zip(0..) {
            (sample.cpu, sample.time_ns) = (index % 2, sample.time_ns + index * TICK_NS / 2);
        }
        let folder = scene.folder()?;
        let rows = folder.sql("a.brr", "select * from map_contention")?;
        expect(&rows, "samples together_samples", json!([[200, 200]]));
    }
    Ok(())
}

/// A process spends nine tenths of its time in a program, whose runs are counted in windows.
fn windowed(first_hz: u64) -> Result<Folder> {
    let mut scene = scene(first_hz);
    scene.rows.of::<Interval>()[0].stats_ns = 0;
    scene.program(1, "p");
    scene.link(1, "tc:ingress");
    scene.sample.stats_on = false;
    for runs in [9000, 8500, 9400] {
        scene.next_interval(SECOND / 100);
        scene.runs(1, runs);
        scene.samples(225, "p cls_bpf_classify");
        scene.counted(25);
    }
    scene.rows.of::<ProgramStats>().iter_mut().for_each(|row| row.run_ns = 1040 * row.runs);
    scene.folder()
}

fn estimated_runs_keep_their_margin() -> Result<()> {
    let query = "select * from program_runs";
    let (steady, lowered) =
        (windowed(250)?.sql("a.brr", query)?, windowed(1000)?.sql("a.brr", query)?);
    assert_eq!(steady.one().text("runs_basis"), "scaled");
    assert_eq!(lowered.one().0, steady.one().0);
    Ok(())
}
