//! Compiles every `*.bpf.c` under bpf/examples, and lists the objects for `brr-workload` to embed.
//!
//! A source may have a line `// cflags: …` for the compiler, and a line `// fill: MAP…` that
//! names maps to fill after loading. One that has sections is also built as `NAME.off`, with them
//! compiled out.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const EXAMPLES: &str = "bpf/examples";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=../bpf");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // With relative paths BTF names nothing of this machine, and clang still finds the text.
    env::set_current_dir("..")?;
    fs::create_dir_all(out.join("bpf"))?;
    for (name, text) in libbpf_rs::libbpf_sys::API_HEADERS {
        fs::write(out.join("bpf").join(name), text)?;
    }

    let mut list = String::new();
    for source in sources(Path::new(EXAMPLES))? {
        let path = source.strip_prefix(EXAMPLES)?.to_string_lossy();
        let name = path.trim_end_matches(".bpf.c");
        let text = fs::read_to_string(&source)?;
        let (flags, fill) = (directive(&text, "// cflags:"), directive(&text, "// fill:"));
        let mut builds = vec![(name.to_owned(), flags.clone())];
        if text.contains("#include \"brr.h\"") {
            builds.push((format!("{name}.off"), [flags, vec!["-DBRR_OFF"]].concat()));
        }
        for (name, flags) in builds {
            let object = compile(&source, &name, &flags, &out)?;
            let object = format!("include_bytes!({object:?})");
            writeln!(list, "Example {{ name: {name:?}, fill: &{fill:?}, object: {object} }},")?;
        }
    }
    Ok(fs::write(out.join("examples.rs"), format!("&[{list}]"))?)
}

fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(sources(&path)?);
        } else if path.to_string_lossy().ends_with(".bpf.c") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

fn directive<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let lines = text.lines().filter_map(|line| line.strip_prefix(prefix));
    lines.flat_map(str::split_whitespace).collect()
}

/// libbpf-cargo would strip the DWARF, which `brr-analyze --object` reads.
fn compile(source: &Path, name: &str, flags: &[&str], out: &Path) -> Result<PathBuf> {
    let object = out.join(format!("{}.bpf.o", name.replace('/', "-")));
    let arch = match env::var("CARGO_CFG_TARGET_ARCH")?.as_str() {
        "aarch64" => "arm64",
        _ => "x86",
    };
    let mut clang = Command::new("clang");
    clang.args("-target bpf -mcpu=v3 -O2 -g -Wall -fno-stack-protector -Ibpf".split(' '));
    clang.arg(format!("-I{EXAMPLES}")).arg(format!("-D__TARGET_ARCH_{arch}"));
    clang.arg("-I").arg(out).arg(format!("-fdebug-prefix-map={}=libbpf", out.display()));
    // Debian keeps <asm/types.h> under the machine's triplet.
    clang.arg(format!("-idirafter/usr/include/{}-linux-gnu", env::consts::ARCH));
    clang.arg("-fdebug-compilation-dir=.").args(flags).arg("-c").arg(source).arg("-o").arg(&object);
    let output = clang.output().context("running clang, which compiles the example programs")?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{messages}");
    for line in messages.lines() {
        println!("cargo::warning={line}");
    }
    Ok(object)
}
