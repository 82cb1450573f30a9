//! The programs in `subjects/`, and the truth that they print.
//!
//! Each line of a subject's output has, between tabs: a function's name, how many of its calls
//! returned, how many were unwound, the least that one can take, and the most that all can have
//! taken, by the subject's own clock.

use anyhow::{Context, Result, ensure};
use brr_tests::{Folder, Kernel, Row, find_program, repository};

/// `time_all SUBJECT` runs a subject to learn its functions, and again with all of them timed.
pub const TIME_ALL: &str = r#"
time_all() {
    subject=$1
    "./$subject" >"$subject.names"
    set --
    while IFS=$(printf '\t') read -r name _; do
        case $name in
        libsubject:*) set -- "$@" --func "./libsubject.so:${name#*:}" ;;
        *) set -- "$@" --func "./$subject:$name" ;;
        esac
    done <"$subject.names"
    capture "$subject" brr-record -o "$subject.brr" "$@" -- "./$subject"
}
"#;

/// Runs a compiler's command line in the folder. `$CC` suits the kernel, and `$S` has the sources.
pub fn build(folder: &Folder, kernel: Kernel, command: &str) -> Result<()> {
    let compiler = command.split(' ').next().unwrap_or_default();
    find_program(if compiler == "$CC" { kernel.cc() } else { compiler })?;
    let sources = repository().join("tests/tests/e2e/functions/subjects");
    let go_arch = if kernel == Kernel::Arm64 { "export GOARCH=arm64" } else { ":" };
    let (cc, sources) = (kernel.cc(), sources.display());
    folder.shell(&format!("CC={cc} S='{sources}'; {go_arch}; {command}")).map(drop)
}

/// Builds the C subject, and the library that it needs.
pub fn build_c(folder: &Folder, kernel: Kernel, name: &str, flags: &str) -> Result<()> {
    if !folder.path("libsubject.so").exists() {
        build(folder, kernel, r#"$CC -O2 -g -shared -fPIC "$S/library.c" -o libsubject.so"#)?;
    }
    let linking = r"-L. -lsubject -Wl,-rpath,\$ORIGIN";
    build(folder, kernel, &format!(r#"$CC {flags} "$S/calls.c" "$S/twin.c" {linking} -o {name}"#))
}

pub struct Truth {
    pub name: String,
    pub calls: i64,
    unwound: i64,
    least_ns: i64,
    most_total_ns: i64,
}

impl Truth {
    pub fn all(output: &str) -> Result<Vec<Self>> {
        let parse = |line: &str| {
            let mut fields = line.split('\t');
            let name = fields.next()?.trim_start_matches("libsubject:").into();
            let mut number = || fields.next()?.parse().ok();
            let (calls, unwound, least_ns) = (number()?, number()?, number()?);
            Some(Self { name, calls, unwound, least_ns, most_total_ns: number()? })
        };
        let lines = output.lines().filter(|line| *line != "ready");
        let all: Option<Vec<_>> = lines.map(parse).collect();
        all.filter(|all| !all.is_empty()).with_context(|| format!("a subject printed {output:?}"))
    }

    /// Holds a row of `latency` to it.
    pub fn check(&self, row: &Row) -> Result<()> {
        let Self { name, calls, unwound, least_ns, most_total_ns } = self;
        let counts = ["count", "unmatched_begins", "unmatched_ends", "lost"].map(|c| row.int(c));
        ensure!(
            counts == [*calls, *unwound, 0, 0],
            "{name}: {calls} calls, {unwound} unwound: {row:?}"
        );
        ensure!(row.int("min_ns") >= *least_ns, "{name} takes at least {least_ns} ns: {row:?}");
        ensure!(
            row.int("total_ns") <= *most_total_ns,
            "{name} took at most {most_total_ns} ns: {row:?}"
        );
        let ordered = ["min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"].map(|c| row.int(c));
        ensure!(ordered.is_sorted(), "{name}: the quantiles are out of order: {row:?}");
        Ok(())
    }
}

/// Holds every row of a recording to what the job `subject` printed, and counts the rows.
pub fn check_rows(folder: &Folder, recording: &str, subject: &str) -> Result<usize> {
    let truths = Truth::all(&folder.captured(subject)?.success()?)?;
    let rows = folder.report(&["latency", recording])?;
    let check = |row: &Row| {
        let (_, name) = row.text("pair").split_once(':').context("a function has no binary")?;
        truths.iter().find(|truth| truth.name == name).context("an unknown row")?.check(row)
    };
    let faults: Vec<_> =
        rows.iter().filter_map(|row| Some(check(row).err()?.to_string())).collect();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(rows.len())
}
