//! Known counts and durations in each language, with a target that ends as it would untimed.

use anyhow::{Result, ensure};
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::subject::{TIME_ALL, Truth, build, build_c, check_rows};

enum Recipe {
    /// The flags for the C subject.
    C(&'static str),
    /// A command that lacks only its output.
    Other(&'static str),
}
use Recipe::{C, Other};

const HOST: &[Kernel] = &[Kernel::Host];
const C_AND_GO: &[(&str, Recipe)] =
    &[("c", C("-O2 -g")), ("go", Other(r#"go build -o $OUT "$S/calls.go""#))];
const CPP: &[(&str, Recipe)] = &[("cpp", Other(r#"c++ -O2 -g "$S/calls.cpp" -o $OUT"#))];
const C_BUILDS: &[(&str, Recipe)] = &[
    ("c_unoptimised", C("-O0 -g")),
    ("c_fixed_address", C("-O2 -gdwarf-4 -fno-pie -no-pie")),
    (
        "c_hardened",
        C("-O3 -g -gz -fcf-protection -fstack-protector-all -fno-omit-frame-pointer -fno-plt"),
    ),
];
const RUST: &[(&str, Recipe)] = &[
    ("rust", Other(r#"rustc --edition 2024 -O -g "$S/calls.rs" -o $OUT"#)),
    (
        "rust_v0",
        Other(r#"rustc --edition 2024 -g -C symbol-mangling-version=v0 "$S/calls.rs" -o $OUT"#),
    ),
];
const GO_BUILDS: &[(&str, Recipe)] =
    &[("go_stripped", Other(r#"go build -ldflags='-s -w' -o $OUT "$S/calls.go""#))];

pub fn trials() -> Vec<Trial> {
    [
        scenario("portable", Kernel::ALL, C_AND_GO),
        scenario("exceptions", Kernel::X86, CPP),
        scenario("c_builds", HOST, C_BUILDS),
        scenario("panics", HOST, RUST),
        scenario("go_builds", HOST, GO_BUILDS),
    ]
    .into_iter()
    .flat_map(Scenario::trials)
    .collect()
}

fn scenario(name: &str, kernels: &[Kernel], subjects: &'static [(&str, Recipe)]) -> Scenario {
    let calls: String = subjects.iter().map(|(name, _)| format!("time_all {name}\n")).collect();
    let scenario =
        Scenario::new(&format!("functions::{name}"), kernels, [TIME_ALL, &calls].concat());
    subjects.iter().fold(scenario, |scenario, (name, recipe)| {
        let prepare = move |run: &Run| match recipe {
            C(flags) => build_c(run, run.kernel, name, flags),
            Other(command) => build(run, run.kernel, &command.replace("$OUT", name)),
        };
        scenario.prepare(prepare).check(name, |run| every_function_is_right(run, name))
    })
}

fn every_function_is_right(run: &Run, subject: &str) -> Result<()> {
    let timed = check_rows(run, &format!("{subject}.brr"), subject)?;
    let named = Truth::all(&run.text(&format!("{subject}.names"))?)?.len();
    ensure!(timed == named, "{named} functions were asked for, and {timed} are reported");
    Ok(())
}
