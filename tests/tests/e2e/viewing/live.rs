//! The terminal UI on a recording that is still being written.

use std::fs::{self, File};
use std::io::Write;

use anyhow::Result;
use brr_tests::{Folder, Kernel, Scenario};
use libtest_mimic::Trial;

use super::Test;
use super::tmux::{Tmux, programs};
use crate::files::synthetic;

pub const TESTS: &[Test] =
    &[("tui_follows_a_growing_file", follows), ("tui_reads_a_pipe_and_the_keyboard", piped)];

const SCRIPT: &str = r#"
terminal() { tmux -u -f /dev/null -S socket "$@"; }
trap 'terminal kill-server' EXIT
load w run xdp_router -d 500ms
terminal new-session -d -x 80 -y 24 'brr-record -o - --flush 1s --stats always | ./brr-analyze tui - --window 10m'
until terminal capture-pane -p | grep -q runs/s; do sleep 0.1; done
go w
terminal send-keys / xdp_router Enter Enter
until terminal capture-pane -p | tee screen | grep -q '████'; do sleep 0.1; done
terminal send-keys q
stop w
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("viewing::live", &[Kernel::Host], SCRIPT)
        .program("tmux")
        .prepare(|run| {
            let analyzer = brr_tests::binary("brr-analyze")?;
            Ok(std::os::unix::fs::symlink(analyzer, run.path("brr-analyze"))?)
        })
        .check("tui_shows_a_running_recorder", |run| {
            let screen = run.text("screen")?;
            assert!(screen.contains(" live") && screen.contains("xdp_router.bpf.c"), "{screen}");
            Ok(())
        })
        .trials()
}

fn follows(folder: &Folder) -> Result<()> {
    let recording = synthetic::recording(3, 40);
    fs::write(folder.path("whole.brr"), &recording.bytes)?;
    let mut file = File::create(folder.path("a.brr"))?;
    let tmux = Tmux::start(folder, "", "--follow a.brr --window 5s")?;
    tmux.shows("waiting for the first flush")?;

    // The second cut is in the middle of a flush.
    let [first, second] = [recording.flushes[1].0, recording.flushes[3].0 + 100];
    file.write_all(&recording.bytes[..first])?;
    let screen = tmux.shows("2.00 s from")?;
    assert!(screen.contains(" live") && screen.contains("1 warning"), "{screen}");
    tmux.press(&["Space"], "paused")?;
    file.write_all(&recording.bytes[first..second])?;
    assert!(tmux.press(&["3"], "events")?.contains("2.00 s from"));
    tmux.press(&["1", "Space"], "4.00 s from")?;

    file.write_all(&recording.bytes[second..])?;
    let screen = tmux.shows("ended")?;
    // Only the window is left, and of the programs only those in it.
    let last = folder.report(&["top", "whole.brr", "--from", "35s"])?;
    assert!(screen.contains("5.00 s from"), "{screen}");
    let ran = last.iter().filter(|row| row.int("samples") > 0).map(|row| row.text("program"));
    assert!(programs(&screen).starts_with(&ran.collect::<Vec<_>>()), "{last:?} in {screen}");
    assert!(!programs(&screen).contains(&"program_20"), "{screen}");
    Ok(())
}

fn piped(folder: &Folder) -> Result<()> {
    let recording = synthetic::recording(3, 4);
    folder.shell("mkfifo pipe")?;
    let tmux = Tmux::start(folder, "", "- <pipe")?;
    let mut pipe = File::options().write(true).open(folder.path("pipe"))?;
    let [first, second] = [recording.flushes[0].0, recording.flushes[2].0 + 100];
    pipe.write_all(&recording.bytes[..first])?;
    tmux.shows("1.00 s from")?;
    tmux.press(&["/", "program_10", "Enter", "Enter"], "step(2);")?;
    pipe.write_all(&recording.bytes[first..second])?;
    drop(pipe);
    let screen = tmux.shows("cut off")?;
    assert!(screen.contains("3.00 s from") && screen.contains("step(2);"), "{screen}");
    tmux.run(&["send-keys", "q"])?;
    tmux.ends_restored(0)
}
