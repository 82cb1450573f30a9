//! `brr-record functions`, and what is said of names that cannot be timed, or not wholly.

use anyhow::{Result, ensure};
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::subject::{build, build_c};

/// A name for `--func`, and what its error must say.
const REFUSED: &[(&str, &str, &[&str])] = &[
    ("misspelt", "./c:with_swtich", &["no function with_swtich", "close matches: with_switch"]),
    ("ambiguous_scope", "./cpp:flush", &["ambiguous", "net::flush", "store::flush", "calls.cpp:"]),
    ("ambiguous_file", "./c:twin", &["ambiguous", "calls.c\n", "twin@", "twin.c"]),
    ("stripped", "./stripped:plain", &["stripped", "debug package", "stripped.debug"]),
    ("stale_debug_file", "./stale:plain", &["stale.debug is from another build"]),
    ("inlined_away", "./c:inlined_sum", &["inlined everywhere", "Time holds_sum instead"]),
    ("inlined_without_dwarf", "./plain:inlined_call", &["may have been inlined", "-g"]),
    ("inlined_in_stripped_go", "./go:main.small", &["inlined everywhere", "//go:noinline"]),
    ("imported", "./c:usleep", &["in a library", "libc.so.6:usleep"]),
    ("moved", "libpthread:pthread_create", &["libc.so.6:pthread_create"]),
    ("unknown_version", "libc:realpath@GLIBC_1.0", &["its versions are", "GLIBC_2."]),
    ("undecodable", "./c:overlapping", &["inside an instruction"]),
    ("debug_file_for_binary", "./stale.debug:store::flush", &["debug file"]),
    ("missing_file", "./absent:plain", &["cannot open ./absent"]),
    ("missing_command", "absent:plain", &["no file, command or library called absent"]),
    ("script", "../script.sh:plain", &["not an ELF"]),
    ("folder", "./:plain", &["not a file"]),
    ("object_file", "./twin.o:twin", &["not linked"]),
    ("cut_short", "./cut:plain", &["damaged"]),
    ("no_function", "./c:", &["FUNCTION"]),
];

const SCRIPT: &str = r#"
objcopy --strip-all c stripped
objcopy --strip-debug c plain
cp stripped stale
objcopy --only-keep-debug cpp stale.debug
head -c 3000 c >cut
capture all brr-record functions ./c
capture glob brr-record functions ./cpp 'store::*'
capture go brr-record functions ./go handle
capture probes brr-record functions ./probes 'usdt:*'
capture nothing brr-record functions ./c with_swtich
capture caveats brr-record -o caveats.brr --func ./c:tail_pointer --func ./cpp:put -- ./c
"#;

pub fn trials() -> Vec<Trial> {
    let refuse = |(job, name, _): &(&str, &str, _)| {
        format!("capture {job} brr-record -o {job}.brr --func '{name}' -- touch {job}.ran\n")
    };
    let script = SCRIPT.to_owned() + &REFUSED.iter().map(refuse).collect::<String>();
    let scenario = Scenario::new("functions::naming", &[Kernel::Host], script)
        .program("objcopy")
        .prepare(|run| {
            build_c(run, run.kernel, "c", "-O2 -g")?;
            build(run, run.kernel, r#"$CC -c "$S/twin.c" && $CC -O2 "$S/probes.c" -o probes"#)?;
            build(run, run.kernel, r#"c++ -O2 -g "$S/calls.cpp" -o cpp"#)?;
            build(run, run.kernel, r#"go build -ldflags='-s -w' -o go "$S/calls.go""#)
        })
        .check("listing", listing)
        .check("caveats_reach_the_report", caveats);
    let check = |scenario: Scenario, &(job, _, phrases): &(&'static str, _, &'static [&str])| {
        scenario.check(job, move |run| is_refused(run, job, phrases))
    };
    REFUSED.iter().fold(scenario, check).trials()
}

fn says(text: &str, phrases: &[&str]) -> Result<()> {
    for phrase in phrases {
        ensure!(text.contains(phrase), "expected {phrase:?} in:\n{text}");
    }
    Ok(())
}

fn is_refused(run: &Run, job: &str, phrases: &[&str]) -> Result<()> {
    let output = run.captured(job)?;
    ensure!(output.status == 2, "{output:?}");
    ensure!(!run.path(&format!("{job}.ran")).exists(), "the command was started");
    ensure!(!run.path(&format!("{job}.brr")).exists(), "a file was left");
    says(&output.stderr, phrases)
}

fn listing(run: &Run) -> Result<()> {
    let line = |job: &str, name: &str| {
        let listing = run.captured(job)?.success()?;
        let line = listing.lines().find(|line| line.split("  ").next() == Some(name));
        anyhow::Ok(line.unwrap_or(&listing).to_owned())
    };
    says(&line("all", "inlined_call")?, &["2 inlined copies", "calls.c:"])?;
    says(&line("glob", "store::Cache::get")?, &["2 instances", "calls.cpp:"])?;
    ensure!(!run.text("glob.out")?.contains("net::"), "the pattern was not applied");
    says(&line("go", "main.(*server).handle")?, &["1 instance", "calls.go:"])?;
    says(&line("probes", "usdt:shop:order__start")?, &["1 site, 2 arguments"])?;
    let nothing = run.captured("nothing")?;
    ensure!(nothing.status == 2 && nothing.stdout.is_empty(), "{nothing:?}");
    says(&nothing.stderr, &["close matches: with_switch"])
}

fn caveats(run: &Run) -> Result<()> {
    let phrases = ["timed up to the jump only", "timed together", "store::put(int)"];
    says(&run.captured("caveats")?.stderr, &phrases)?;
    says(&run.analyze(&["latency", "caveats.brr"])?.stderr, &phrases)
}
