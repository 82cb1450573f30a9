//! Measures brr against its targets. These are benchmarks, not tests: run them as root, on a
//! machine that is otherwise idle.
//!
//! A case is a script on this machine's kernel, as in the tests, that interleaves what it compares
//! and so leaves several values of each figure.

mod figure;
mod hooks;
mod spans;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use figure::Figure;

type Case = fn() -> Result<Vec<Figure>>;

const CASES: &[(&str, Case)] = &[
    ("hooks-syscall", hooks::syscall),
    ("hooks-uprobe", hooks::uprobe),
    ("section-off", spans::section_off),
    ("sections-on", spans::sections_on),
    ("span-syscall", spans::system_call),
    ("span-function", spans::function),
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
            for figure in case().context(*name)? {
                println!("  {figure}");
                met &= figure.meets_target();
            }
        }
    }
    Ok(met)
}
