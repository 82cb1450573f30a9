//! The lines that led to an inlined lookup, with and without the object file.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use brr_tests::{Run, binary, output, repository};

fn save(run: &Run, example: &str, file: &str) -> Result<()> {
    let mut workload = Command::new(binary("brr-workload")?);
    output(workload.args(["save", example]).arg(run.path(file)))?.success().map(drop)
}

/// The number of the first line of the workload that has this text.
fn line_of(text: &str) -> Result<i64> {
    let source = fs::read_to_string(repository().join("bpf/examples/maps/flow.bpf.c"))?;
    let found = (1..).zip(source.lines()).find(|(_, line)| line.contains(text));
    Ok(found.with_context(|| format!("no line has `{text}`"))?.0)
}

pub fn callers(run: &Run) -> Result<()> {
    save(run, "maps/flow", "flow.o")?;
    let id = run.workload("w")?.prog_id("wrapped").to_string();
    let (wrapper, middle) =
        (line_of("return bpf_map_lookup_elem(map")?, line_of("find(map, key + 1)")?);
    let (a, b) = (line_of("find(&wrapped_a")?, line_of("find_twice(&wrapped_b")?);

    let nearest = run.report(&["maps", "a.brr", "--prog", &id])?;
    let exact = run.report(&["maps", "a.brr", "--prog", &id, "--object", "flow.o"])?;
    let offsets: BTreeSet<_> = nearest.iter().map(|row| row.int("offset")).collect();
    assert_eq!(offsets.len(), 3, "{nearest:?}");
    for (near, exact) in nearest.iter().zip(exact.iter()) {
        let (call, nearest_call, through) = match near.text("map") {
            "wrapped_a" => (a, a, String::new()),
            _ => (b, middle, format!("find_twice flow.bpf.c:{middle} < ")),
        };
        assert_eq!((near.int("line"), near.int("nearest_line")), (wrapper, call), "{near:?}");
        assert!(near.get("caller_line").is_null() && exact.get("nearest_line").is_null());
        assert_eq!(exact.int("caller_line"), nearest_call, "{exact:?}");
        let chain = format!("find flow.bpf.c:{wrapper} < {through}wrapped flow.bpf.c:{call}");
        assert_eq!(exact.text("inlined"), chain);
    }

    // A subprogram is in another section of the object, which starts at address 0 too.
    let id = run.workload("w")?.prog_id("passed").to_string();
    let passed = run.report(&["maps", "a.brr", "--prog", &id, "--object", "flow.o"])?;
    let call = line_of("REPEAT find(map, key)")?;
    assert_eq!(passed.find("map", "passed_often").int("caller_line"), call);
    Ok(())
}

pub fn wrong_objects(run: &Run) -> Result<()> {
    save(run, "maps/meter", "other.o")?;
    save(run, "maps/flow", "edited.o")?;
    let object = fs::read(run.path("edited.o"))?;
    let replaced = |from: &[u8], to: &[u8]| {
        let mut bytes = object.clone();
        for at in (0..object.len()).filter(|at| object[*at..].starts_with(from)) {
            bytes[at..][..to.len()].copy_from_slice(to);
        }
        bytes
    };
    fs::write(run.path("edited.o"), replaced(b"__sk_buff *ctx)", b"__sk_buff *xyz)"))?;
    fs::write(run.path("stripped.o"), replaced(b".debug_info", b".debug_gone"))?;
    fs::write(run.path("cut.o"), &object[..object.len() / 2])?;
    for (file, cause) in [
        ("absent.o", "No such file"),
        ("a.brr", "not an ELF file"),
        ("cut.o", "not an ELF file"),
        ("stripped.o", "no DWARF"),
        ("edited.o", "other source lines"),
        ("other.o", "none of its programs"),
    ] {
        let refusal = run.analyze(&["maps", "a.brr", "--object", file])?;
        let said =
            refusal.stderr.contains(&format!("--object {file}")) && refusal.stderr.contains(cause);
        assert!(refusal.status == 2 && said, "{file}: {refusal:?}");
    }
    Ok(())
}
