//! Measures brr against its targets. These are benchmarks, not tests: run them as root, on a
//! machine that is otherwise idle.
//!
//! A case interleaves what it compares, and so leaves several values of each figure.

mod agents;
mod analyzer;
mod disturbance;
mod hooks;
mod inputs;
mod recorder;
mod spans;
mod stretch;
mod switching;

use std::process::ExitCode;

use anyhow::{Context, Result};
use brr_benches::{figure, job};
use brr_tests::Folder;
use clap::Parser;

use figure::Figure;

type Case = fn(&Folder) -> Result<Vec<Figure>>;

const CASES: &[(&str, Case)] = &[
    ("record-fast", recorder::fast),
    ("record-defaults", recorder::defaults),
    ("record-slowdown", disturbance::slowdown),
    ("record-budget", disturbance::budget),
    ("record-runs", disturbance::runs),
    ("record-start", recorder::start),
    ("record-rate", recorder::highest_rate),
    ("record-memory", recorder::memory),
    ("hooks-syscall", hooks::syscall),
    ("hooks-uprobe", hooks::uprobe),
    ("section-off", spans::section_off),
    ("sections-on", spans::sections_on),
    ("span-syscall", spans::system_call),
    ("span-function", spans::function),
    ("span-function-push", spans::function_with_push),
    ("span-function-leaf", spans::leaf_function),
    ("span-function-indirect", spans::indirect_function),
    ("analyze-lines", analyzer::lines),
    ("analyze-summary", analyzer::summary),
    ("analyze-large", analyzer::large),
    ("analyze-files", analyzer::files),
    ("analyze-thousand", analyzer::thousand),
    ("analyze-programs", analyzer::programs),
    ("analyze-agents", agents::crowded),
    ("top-memory", agents::live_memory),
];

/// Measures brr against its targets, and exits with 1 if one is missed.
#[derive(Parser)]
#[command(name = "brr-bench")]
struct Cli {
    /// The cases to run [default: all]
    #[arg(value_parser = CASES.iter().map(|case| case.0).collect::<Vec<_>>())]
    cases: Vec<String>,
}

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("brr-bench: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Tells whether every target was met.
fn run(cli: &Cli) -> Result<bool> {
    let mut met = true;
    for (name, case) in CASES {
        if cli.cases.is_empty() || cli.cases.iter().any(|wanted| wanted == name) {
            println!("{name}");
            for figure in case(&Folder::new()?).context(*name)? {
                println!("  {figure}");
                met &= figure.meets_target();
            }
        }
    }
    Ok(met)
}
