//! `brr-record check --self-test`: measures known work, and holds each figure to the known answer.

use std::io::Write;
use std::ops::RangeInclusive;

use anyhow::Result;
use brr_format::OwnRecording;
use brr_format::tables::{Frame, Function, ProgramStats, Sample};
use rustc_hash::FxHashSet;

use super::known_work::{self, KnownProgram, Mixed, Pages};
use super::trial_recording::{record, samples};
use crate::events;
use crate::kernel::kallsyms;
use crate::kernel::procfs::{self, RATE_LIMIT};

/// Prints each result as it comes.
struct Report<'a> {
    out: &'a mut dyn Write,
    failed: bool,
}

/// Returns whether everything that this host can measure was right.
pub fn run(out: &mut dyn Write) -> Result<bool> {
    let mut report = Report { out, failed: false };
    let limit_before = procfs::sysctl(RATE_LIMIT);
    writeln!(report.out, "\nSelf-test of brr-record {}", env!("CARGO_PKG_VERSION"))?;
    type Part = fn(&mut Report) -> Result<()>;
    for (name, part) in [("program", program as Part), ("counters", counters), ("TLB misses", tlb)]
    {
        if let Err(error) = part(&mut report) {
            report.judge(name, false, format!("{error:#}"))?;
        }
    }
    if let (Some(before), Some(after)) = (limit_before, procfs::sysctl(RATE_LIMIT)) {
        report.line(
            "",
            "sample rate limit",
            format!("{RATE_LIMIT} was {before}, and is {after}"),
        )?;
    }
    let verdict = match report.failed {
        false => "Everything that this host can measure gave the known answer.",
        true => "What is marked FAIL would be wrong in recordings too. Please report this output.",
    };
    writeln!(report.out, "\n{verdict}")?;
    Ok(!report.failed)
}

impl Report<'_> {
    fn line(&mut self, mark: &str, name: &str, text: String) -> Result<()> {
        Ok(super::write_line(self.out, mark, name, &text)?)
    }

    fn judge(&mut self, name: &str, right: bool, text: String) -> Result<()> {
        self.failed |= !right;
        self.line(if right { "ok" } else { "FAIL" }, name, text)
    }

    fn within(
        &mut self,
        name: &str,
        got: f64,
        unit: &str,
        right: RangeInclusive<f64>,
    ) -> Result<()> {
        let digits = if *right.end() < 10.0 { 2 } else { 0 };
        let (least, most) = (right.start(), right.end());
        let text = format!("{got:.digits$}{unit}; expected {least:.digits$} to {most:.digits$}");
        self.judge(name, right.contains(&got), text)
    }

    /// Holds `part` of the samples, by their weight, to a known share.
    fn share(
        &mut self,
        name: &str,
        part: &[Sample],
        all: &[Sample],
        unit: &str,
        known: f64,
    ) -> Result<()> {
        // Three standard errors, and a little for the kernel's work around the program.
        let margin = 3.0 * (known * (1.0 - known) / all.len().max(1) as f64).sqrt() + 0.06;
        let margin = margin.min(0.25);
        let right = 100.0 * (known - margin)..=100.0 * (known + margin);
        self.within(name, 100.0 * weight(part) / weight(all).max(1.0), unit, right)
    }

    fn events(&mut self, recording: &OwnRecording) -> Result<()> {
        recording.manifest().events.iter().try_for_each(|event| {
            self.line("", "sampled event", format!("{} as {}", event.name, event.encoding))
        })
    }
}

fn weight(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| sample.period as f64).sum()
}

fn program(report: &mut Report) -> Result<()> {
    let program = KnownProgram::load()?;
    let (id, sampled) = (i64::from(program.id), !kallsyms::addresses_restricted());
    let flags: Vec<_> =
        ["--stats=always"].into_iter().chain(sampled.then_some("--keep-all")).collect();
    let (recording, Mixed { stretch, runs, program_ns }) =
        record(&flags, || program.run_half_the_time())?;
    let (host, unknown) = (&recording.manifest().host, "unknown");
    let clock = host.clock_source.as_deref().unwrap_or(unknown);
    report.line("", "kernel", format!("{} on {}, clock {clock}", host.kernel, host.arch))?;
    report.line("", "CPU", host.cpu_model.as_deref().unwrap_or(unknown).into())?;
    report.events(&recording)?;

    let stats = recording.rows::<ProgramStats>()?;
    let counted: i64 = stats.iter().filter(|row| row.prog_id == id).map(|row| row.runs).sum();
    report.judge("runs", counted == i64::from(runs), format!("{counted}; expected {runs}"))?;
    let Some(frequency_hz) = recording.manifest().events.first().and_then(|e| e.frequency_hz)
    else {
        return report.line("skip", "samples", "none are taken on this host".into());
    };

    let all = samples(&recording, &["time", "cycles"], &stretch)?;
    let (rate_hz, asked_hz) = (all.len() as f64 * 1e9 / stretch.cpu_ns as f64, frequency_hz as f64);
    // A period in cycles is set for one clock speed, and the CPU may run at another.
    report.within("sample rate", rate_hz, " a second", 0.4 * asked_hz..=2.0 * asked_hz)?;
    let in_program = under(&recording, &all, |function| function.prog_id == Some(id))?;
    let known = program_ns as f64 / stretch.cpu_ns as f64;
    report.share("time in a program", &in_program, &all, "% of the samples", known)?;
    let in_most = under(&recording, &in_program, |function| function.name == known_work::MOST)?;
    report.share("time in a function", &in_most, &in_program, "% of those", known_work::MOST_SHARE)
}

/// The samples that have such a function on their stack.
fn under(
    recording: &OwnRecording,
    samples: &[Sample],
    is: impl Fn(&Function) -> bool,
) -> Result<Vec<Sample>> {
    let functions = recording.rows::<Function>()?.into_iter().filter(is);
    let functions: FxHashSet<_> = functions.map(|function| function.function_id).collect();
    let frames = recording.rows::<Frame>()?.into_iter();
    let stacks: FxHashSet<_> =
        frames.filter(|frame| functions.contains(&frame.function_id)).map(|f| f.stack_id).collect();
    Ok(samples.iter().filter(|sample| stacks.contains(&sample.stack_id)).cloned().collect())
}

fn counters(report: &mut Report) -> Result<()> {
    const PAGES: usize = 2000;
    const INSTRUCTIONS: u64 = 20_000_000;
    let pages = Pages::map(PAGES)?;
    count(report, "page-faults:u", PAGES as f64, || pages.read_each())?;
    count(report, "instructions:u", INSTRUCTIONS as f64, || known_work::execute(INSTRUCTIONS))
}

fn count(report: &mut Report, name: &str, known: f64, work: impl FnOnce()) -> Result<()> {
    let events = match events::to_count(&[format!("{name}D")]) {
        Ok(events) => events,
        Err(_) => return report.line("skip", name, "this host cannot count it".into()),
    };
    let builders = events.iter().flat_map(events::Event::on_this_thread);
    let mut counters: Vec<_> =
        builders.map(|mut b| b.enabled(true).build()).collect::<Result<_, _>>()?;
    work();
    let counted = counters.iter_mut().map(|counter| counter.read()).sum::<Result<u64, _>>()?;
    report.within(name, counted as f64, "", 0.99 * known..=1.01 * known)
}

/// The same loop reads from a few pages, and then from eight times more than any TLB holds.
fn tlb(report: &mut Report) -> Result<()> {
    if kallsyms::addresses_restricted() || events::tlb_check().is_err() {
        return report.line("skip", "TLB misses", "this host cannot sample them".into());
    }
    let (few, many) = (Pages::map(8)?, Pages::map(1 << 15)?);
    many.read_each();
    let work = || Ok([few.read_at_random()?, many.read_at_random()?]);
    let (recording, done) = record(&["--tlb", "--keep-all", "--stats=off"], work)?;
    report.events(&recording)?;
    let cases = [("TLB, few pages", 0.0..=0.05), ("TLB, many pages", 0.5..=1.5)];
    for ((stretch, reads), (name, right)) in done.into_iter().zip(cases) {
        let misses = weight(&samples(&recording, &["tlb_misses"], &stretch)?);
        report.within(name, misses / reads as f64, " misses a read", right)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_judged_by_weight_and_fails_without_samples() {
        let samples = |count, period| vec![Sample { period, ..Sample::default() }; count];
        let fails = |part: Vec<Sample>, rest: Vec<Sample>| {
            let mut report = Report { out: &mut Vec::new(), failed: false };
            report.share("", &part, &[part.clone(), rest].concat(), "%", 0.5).unwrap();
            report.failed
        };
        assert!(!fails(samples(380, 1), samples(420, 1)));
        assert!(!fails(samples(200, 3), samples(600, 1)));
        assert!(fails(samples(240, 1), samples(560, 1)));
        assert!(fails(Vec::new(), Vec::new()));
    }
}
