//! Has the linker put the functions of `hot-functions.txt` next to each other.
//!
//! A usual recording runs a third of the recorder's code. The kernel maps 64 kB around each page that
//! is touched, so scattered among the rest, that third would bring nearly all of it into memory.

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    if env::var("PROFILE")? == "debug" {
        return Ok(());
    }
    let folder = env::var("OUT_DIR")?;
    let names = HOT_FUNCTIONS.lines().filter(|line| !line.starts_with('#'));
    let sections: String = names.map(|it| format!(".text.{it} .text.unlikely.{it}\n")).collect();
    let script = format!("{folder}/hot.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;"),
    )?;

    let flag = format!("-T{script}");
    if links_with(&flag, Path::new(&folder))? {
        println!("cargo::rustc-link-arg-bins={flag}");
    } else {
        println!("cargo::warning=this linker cannot order code, so the recorder takes more memory");
    }
    Ok(())
}

/// GNU ld and lld take such a script, and gold and mold do not.
fn links_with(flag: &str, folder: &Path) -> Result<bool, Box<dyn Error>> {
    fs::write(folder.join("trial.rs"), "fn main() {}")?;
    let rustflags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(folder.join("trial.rs")).arg("--out-dir").arg(folder);
    rustc.args(["--target", &env::var("TARGET")?, &format!("-Clink-arg={flag}")]);
    rustc.args(rustflags.split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.stderr(Stdio::null()).status()?.success())
}
