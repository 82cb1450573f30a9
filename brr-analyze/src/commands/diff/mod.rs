//! The `diff` command.

mod change;
mod estimate;
mod side;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use brr_format::Manifest;
use brr_queries::Query;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use self::change::Change;
use self::side::Side;
use super::Subcommand;
use crate::inputs::Inputs;
use crate::render::{self, Format, Output};
use crate::rows::{Column, Rows, Value};

pub const COMMANDS: &[Subcommand] = &[Subcommand { command, run }];

#[derive(Args)]
struct Options {
    #[command(flatten)]
    inputs: Inputs,
    /// Divide costs by runs, to compare two versions, or by time, to compare on with off
    #[arg(long, value_enum, value_name = "WHAT", default_value = "run")]
    per: Per,
    /// Exit with 1 if a program, span or counter rose by more than this, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Per {
    Run,
    Second,
}

impl Per {
    fn name(self) -> &'static str {
        if self == Self::Run { "run" } else { "second" }
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage such as 10%")
}

fn layout() -> &'static Query {
    brr_queries::named("layouts", "diff").expect("it is built in")
}

fn command() -> Command {
    let files = |files: clap::Arg| {
        files.num_args(2).value_names(["BEFORE", "AFTER"]).help("The two recordings")
    };
    super::report::documented(
        Options::augment_args(Command::new("diff")).mut_arg("files", files),
        layout(),
    )
}

fn run(arguments: &ArgMatches) -> Result<ExitCode> {
    let Options { inputs, per, fail_above, output } = Options::from_arg_matches(arguments)?;
    let sessions = inputs.open_each()?;
    let [before, after] = &sessions[..] else {
        bail!("diff compares two recordings, not {}", sessions.len());
    };
    let sides = [Side::read(before, per)?, Side::read(after, per)?];
    let mut changes = change::compare(&sides);

    let mut warnings = differences(before.recording().manifest(), after.recording().manifest());
    if per == Per::Run
        && changes.iter().any(|change| change.key.scope == "program" && change.verdict == "unknown")
    {
        warnings.push("some programs have no run counts to divide by; record with --stats always, and keep them loaded until the stop, or compare --per second".into());
    }
    warnings.iter().for_each(|warning| render::warn(warning));
    let failures =
        fail_above.map(|limit| failures(&changes, limit, per)).transpose()?.unwrap_or_default();

    if !output.format.is_data() && output.limit != Some(0) {
        changes.retain(|change| change.is_real() || !change.is_part());
    }
    let mut out = std::io::stdout().lock();
    if !output.format.is_data() {
        let title = format!("{} → {}, per {}", before.name(), after.name(), per.name());
        match output.format {
            Format::Markdown => writeln!(out, "### {}\n", render::markdown_text(&title))?,
            _ => writeln!(out, "{}", render::bold(&render::plain(&title)))?,
        }
    }
    output.write(&mut out, &rows(&changes, &sides, per))?;
    if output.format == Format::Markdown {
        // A pasted table must not lose its caveats.
        for session in &sessions {
            warnings.extend(
                session.warnings()?.iter().map(|warning| session.label(warning, &sessions)),
            );
        }
        let sentences = failures
            .iter()
            .map(|text| ("Failed", text))
            .chain(warnings.iter().map(|text| ("Warning", text)));
        for (label, sentence) in sentences {
            writeln!(out, "\n**{label}:** {}", render::markdown_text(sentence))?;
        }
    }
    for failure in &failures {
        writeln!(std::io::stderr(), "{}", render::paragraph(&format!("failed: {failure}")))?;
    }
    Ok(ExitCode::from(u8::from(!failures.is_empty())))
}

/// What else could explain a change.
fn differences(before: &Manifest, after: &Manifest) -> Vec<String> {
    let facts = |manifest: &Manifest| {
        let (host, options) = (&manifest.host, &manifest.options);
        let events: Vec<_> = manifest.events.iter().map(|event| event.name.as_str()).collect();
        [
            ("hosts", host.name.clone()),
            ("kernels", host.kernel.clone()),
            (
                "CPUs",
                format!(
                    "{} {}",
                    host.arch,
                    host.cpu_model.as_deref().unwrap_or("of unknown model")
                ),
            ),
            ("clock sources", host.clock_source.clone().unwrap_or_default()),
            ("sampled events", events.join(", ")),
            ("--stats settings", options.stats.clone()),
        ]
    };
    let pairs =
        facts(before).into_iter().zip(facts(after)).filter(|(before, after)| before != after);
    let mut sentences: Vec<_> = pairs
        .map(|((what, before), (_, after))| format!("the {what} differ: {before}, then {after}"))
        .collect();
    if before.host.mitigations != after.host.mitigations {
        sentences.push("the CPU mitigations differ; `brr-analyze info --wide` lists them".into());
    }
    sentences
}

/// A sentence for each thing that rose by more than `limit`, with its cause.
fn failures(changes: &[Change], limit: f64, per: Per) -> Result<Vec<String>> {
    // A host's own counters move with whatever else it does.
    let checked = |change: &&Change| {
        !change.is_part()
            && change.noise.is_some()
            && (per == Per::Run || change.key.basis != "counters")
    };
    ensure!(
        changes.iter().any(|change| checked(&change)),
        "--fail-above has nothing to check: no program, span or counter was measured per {} in both recordings",
        per.name()
    );
    let too_much = |change: &&Change| {
        change.verdict == "up" && change.change_pct().is_none_or(|percent| percent > limit)
    };
    let sentence = |change: &Change| {
        let Change { key, .. } = change;
        let subject =
            [&key.program, &key.name].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let by =
            change.change_pct().map(|percent| format!(" by {percent:.0}%")).unwrap_or_default();
        let (from, to) = (shown(change, change.before), shown(change, change.after));
        let mut sentence = format!("{subject} rose{by}, from {from} to {to} per {}", per.name());
        for scope in ["line", "map"].into_iter().filter(|_| key.scope == "program") {
            let same = |part: &&Change| {
                part.key.scope == scope && part.key.program == key.program && part.verdict == "up"
            };
            if let Some(part) = changes.iter().find(same) {
                let name = part.key.name.as_deref().context("a line or map has a name")?;
                sentence += &format!(
                    "; {} more in the {scope} `{name}`",
                    render::duration(part.difference())
                );
            }
        }
        Ok(sentence)
    };
    changes.iter().filter(checked).filter(too_much).map(sentence).collect()
}

fn shown(change: &Change, value: Option<f64>) -> String {
    render::cell(if change.key.scope == "counter" { "count" } else { "ns" }, &value.into())
}

fn rows(changes: &[Change], sides: &[Side; 2], per: Per) -> Rows {
    let row = |change: &Change| {
        let key = &change.key;
        let figures = [change.before, change.after];
        let (times, counts) =
            if key.scope == "counter" { ([None; 2], figures) } else { (figures, [None; 2]) };
        let place = sides.iter().rev().find_map(|side| side.amounts.get(key));
        let mut row: Vec<Value> = vec![key.scope.as_str().into(), key.program.clone().into()];
        row.extend(
            times
                .into_iter()
                .chain(counts)
                .chain([change.change_pct(), change.percent(change.noise)])
                .map(Value::from),
        );
        row.extend([
            change.verdict.into(),
            key.name.clone().into(),
            per.name().into(),
            key.basis.as_str().into(),
        ]);
        let counted = key.basis != "counters" || per == Per::Run;
        row.extend(sides.iter().map(|side| counted.then(|| side.measurements(key) as i64).into()));
        row.extend(
            place.map_or([Value::Null, Value::Null], |place| {
                [place.file.clone(), place.line.clone()]
            }),
        );
        row
    };
    let columns = layout().columns.iter().map(|column| Column::named(&column.name)).collect();
    let mut rows = Rows { columns, values: changes.iter().map(row).collect(), query: None };
    rows.describe(layout());
    rows
}
