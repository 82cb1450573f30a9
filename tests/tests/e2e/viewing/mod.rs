//! Findings, the terminal UI in tmux, and the page in Chromium.

mod findings;
mod live;
mod page;
mod tmux;
mod tui;

use anyhow::Result;
use brr_tests::{Folder, Kernel, Scenario, trial};
use libtest_mimic::Trial;

type Test = (&'static str, fn(&Folder) -> Result<()>);

/// `evicting` runs for longer than `clocking`, and is far slower a run.
const SCRIPT: &str = r#"
load evicting run maps/trouble --only evicting -d 2s
load clocking run findings/habits --only clocking -d 500ms
load timed run xdp_nat -n 5000
nat=$(sed -n 's/.*"programs":{"xdp_nat":\([0-9]*\).*/\1/p' timed.out | head -n 1)
record a -F 2999 --stats always --sections --prog "evicting,clocking,$nat"
go evicting
go clocking
go timed
stop a
for job in evicting clocking timed; do stop $job; done
"#;

pub fn trials() -> Vec<Trial> {
    let in_folder =
        |(name, test): Test| trial(format!("viewing::{name}"), move || test(&Folder::new()?));
    let recorded = Scenario::new("viewing::recorded", &[Kernel::Host], SCRIPT)
        .check("tui_drills_down_to_instructions", tui::drills_down)
        .check("page_agrees_with_the_reports", page::agrees)
        .trials();
    let synthetic = [tui::TESTS, live::TESTS, page::TESTS].concat().into_iter().map(in_folder);
    synthetic.chain(recorded).chain(live::trials()).chain(findings::trials()).collect()
}
