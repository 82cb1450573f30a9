//! How much of a probe's slowdown `brr-analyze hooks` explains.
//!
//! The slowdown is what the workload itself measures, with and without the probe and with no
//! recorder. The explanation comes from a recording, at the defaults, of the same work just after.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};

use crate::figure::Figure;

const ROUNDS: usize = 5;

pub fn syscall() -> Result<Vec<Figure>> {
    measure("syscalls", "syscall_tracer")
}

pub fn uprobe() -> Result<Vec<Figure>> {
    measure("calls", "call_timer")
}

fn measure(job: &str, example: &str) -> Result<Vec<Figure>> {
    let script = format!(
        "for round in $(seq {ROUNDS}); do
             brr-workload {job} -d 300ms >plain$round.out
             load probed$round {job} {example} -d 1s
             go probed$round
             record $round
             go probed$round
             stop $round
             stop probed$round
         done"
    );
    let run = Scenario::new("hooks", &[], script).run(Kernel::Host)?;
    let rounds = (1..=ROUNDS).map(|round| Round::read(&run, round)).collect::<Result<Vec<_>>>()?;
    let figure =
        |name, unit, value: fn(&Round) -> f64| Figure::new(name, unit, rounds.iter().map(value));
    Ok(vec![
        figure("slowdown per call", "ns", |round| round.slowdown_ns),
        figure("in programs, by hooks", "ns", |round| round.program_ns),
        figure("in dispatch, by hooks", "ns", |round| round.dispatch_ns),
        figure("explained by run-time statistics", "%", |round| {
            100.0 * round.stats_ns / round.slowdown_ns
        }),
        figure("explained by hooks", "%", Round::explained_pct).within(75.0..=125.0),
    ])
}

/// Times per call of the workload, which fires each of the example's hooks once.
struct Round {
    slowdown_ns: f64,
    program_ns: f64,
    dispatch_ns: f64,
    stats_ns: f64,
}

impl Round {
    fn read(run: &Run, round: usize) -> Result<Self> {
        let plain = run.workload(&format!("plain{round}"))?;
        let probed = run.workload(&format!("probed{round}"))?;
        let [plain_ns, probed_ns] = [&plain, &probed].map(|workload| {
            let first = &workload.rounds()[0];
            first.float("elapsed_ns") / first.float("count")
        });

        let mut args = vec!["hooks".to_owned(), format!("{round}.brr")];
        args.extend(probed.programs().iter().map(|(_, id)| format!("--prog={id}")));
        let hooks = run.report(&args.iter().map(String::as_str).collect::<Vec<_>>())?;
        let total = |column| hooks.iter().map(|hook| hook.float(column)).sum();
        Ok(Self {
            slowdown_ns: probed_ns - plain_ns,
            program_ns: total("program_ns"),
            dispatch_ns: total("dispatch_ns"),
            stats_ns: total("stats_ns"),
        })
    }

    fn explained_pct(&self) -> f64 {
        100.0 * (self.program_ns + self.dispatch_ns) / self.slowdown_ns
    }
}
