//! One recording's figures, by what they are matched on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Per;
use super::estimate::{Chance, Estimate, Series};
use crate::report::Report;
use crate::rows::{Row, Value};
use crate::session::Session;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub scope: String,
    pub program: Option<String>,
    pub name: Option<String>,
    pub basis: String,
}

#[derive(Default)]
pub struct Amount {
    by_batch: Series,
    counts: Series,
    range: Option<(f64, f64)>,
    pub file: Value,
    pub line: Value,
}

/// What a recording can say of a key.
#[derive(Clone, Copy)]
pub enum Figure {
    Known(Estimate),
    /// It did not run, or was not there.
    Absent,
    Unmeasured,
}

pub struct Side {
    pub amounts: BTreeMap<Key, Amount>,
    per: Per,
    seconds: Series,
    /// By name, the runs of the programs from which each can be reached, itself included.
    runs: BTreeMap<String, Series>,
    /// The names of the programs that can pass control to others, and of those that were left out
    /// or ran uncounted.
    pub callers: BTreeSet<String>,
    unmeasured: BTreeSet<String>,
    /// The time that one sample stands for. `None` when no sampled event measures time.
    sample_ns: Option<f64>,
}

fn text(row: Row, column: &str) -> Option<String> {
    row.text(column).map(Into::into)
}

impl Amount {
    fn add(&mut self, row: Row) {
        self.by_batch.insert(row.int("batch"), row.number("amount"));
        self.counts.insert(row.int("batch"), row.number("measurements"));
        if let (Some(least), Some(most)) = (row.get("least").as_f64(), row.get("most").as_f64()) {
            self.range = Some(
                self.range.map_or((least, most), |range| (range.0.min(least), range.1.max(most))),
            );
        }
        (self.file, self.line) = (row.get("file").clone(), row.get("line").clone());
    }
}

impl Side {
    pub fn read(session: &Session, per: Per) -> Result<Self> {
        let mut amounts: BTreeMap<Key, Amount> = BTreeMap::new();
        let mut rows = Report::named("diff_amounts")?.with("per", per.name()).rows(session)?;
        let batch = rows.columns.iter().position(|column| column.name == "batch").unwrap_or(0);
        rows.values.sort_by_key(|row| row[batch].as_i64());
        for row in rows.iter() {
            let [scope, basis] =
                ["scope", "basis"].map(|column| text(row, column).unwrap_or_default());
            let key = Key { scope, program: text(row, "program"), name: text(row, "name"), basis };
            amounts.entry(key).or_default().add(row);
        }
        let seconds = session.query(
            "select batch, sum(length_ns) / 1e9 as seconds from interval_batches group by 1",
        )?;
        let worth = session.query(
            "select period * unit_ns / nullif(samples, 0) as worth from event_totals where times",
        )?;
        let programs =
            session.query("select program, calls, runs_basis, samples from program_runs")?;
        let names = |keep: fn(Row) -> bool| {
            programs
                .iter()
                .filter(|&row| keep(row))
                .filter_map(|row| text(row, "program"))
                .collect()
        };
        Ok(Self {
            amounts,
            per,
            seconds: seconds.iter().map(|row| (row.int("batch"), row.number("seconds"))).collect(),
            runs: entry_runs(session)?,
            callers: names(|row| !row.get("calls").is_null()),
            unmeasured: match per {
                Per::Second => names(|row| row.get("runs_basis") == "not_selected"),
                Per::Run => names(|row| {
                    row.number("samples") > 0.0
                        || ["not_selected", "stats_off"]
                            .iter()
                            .any(|basis| row.get("runs_basis") == basis)
                }),
            },
            sample_ns: worth.iter().next().and_then(|row| row.get("worth").as_f64()),
        })
    }

    pub fn measurements(&self, key: &Key) -> f64 {
        self.amounts.get(key).map_or(0.0, |amount| amount.counts.values().sum())
    }

    pub fn figure(&self, key: &Key) -> Figure {
        let nothing = Amount::default();
        let (found, count) = (self.amounts.get(key), self.measurements(key));
        let amount = found.unwrap_or(&nothing);
        let total: f64 = amount.by_batch.values().sum();
        let of_program = matches!(key.basis.as_str(), "samples" | "stats");
        let left_out = key.program.as_ref().is_some_and(|name| self.unmeasured.contains(name));
        let chance = match (key.basis.as_str(), self.sample_ns, amount.range) {
            ("samples", None, _) => return Figure::Unmeasured,
            ("samples", Some(usual), _) => {
                Chance::Samples { count, worth: if count > 0.0 { total / count } else { usual } }
            }
            // Spans and counters exist only where a flag asked for them.
            ("spans" | "counters", ..) if found.is_none() => return Figure::Unmeasured,
            (_, _, Some((least, most))) if self.per == Per::Run => {
                Chance::Spans { count, least, most }
            }
            (_, _, Some(_)) => Chance::Samples { count, worth: total / count },
            _ => Chance::None,
        };
        let divisors = match (self.per, &key.program) {
            (Per::Second, _) if left_out && found.is_none() => None,
            (Per::Second, _) => Some(&self.seconds),
            (Per::Run, Some(program)) if of_program => self.runs.get(program),
            (Per::Run, _) => Some(&amount.counts),
        };
        match divisors.and_then(|divisors| Estimate::new(&amount.by_batch, divisors, chance)) {
            Some(estimate) => Figure::Known(estimate),
            None if left_out => Figure::Unmeasured,
            None => Figure::Absent,
        }
    }

    /// The programs that ran, but whose cost cannot be given.
    pub fn unmeasured_programs(&self) -> impl Iterator<Item = &String> {
        self.unmeasured
            .iter()
            .filter(|name| self.per == Per::Second || !self.runs.contains_key(*name))
    }
}

/// The kernel counts a run only for the program that was entered, so adding up all that can reach
/// a program counts each entry once.
fn entry_runs(session: &Session) -> Result<BTreeMap<String, Series>> {
    let mut callers: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
    for row in session.query("select prog_id, caller_prog_id from program_calls")?.iter() {
        callers.entry(row.int("prog_id")).or_default().push(row.int("caller_prog_id"));
    }
    let mut own: BTreeMap<i64, Series> = BTreeMap::new();
    for row in Report::named("diff_runs")?.rows(session)?.iter() {
        own.entry(row.int("prog_id")).or_default().insert(row.int("batch"), row.number("runs"));
    }
    let mut reaching: BTreeMap<&str, BTreeSet<i64>> = BTreeMap::new();
    for program in session.programs() {
        let (found, mut waiting) =
            (reaching.entry(&program.name).or_default(), vec![program.prog_id]);
        while let Some(prog_id) = waiting.pop() {
            if found.insert(prog_id) {
                waiting.extend(callers.get(&prog_id).into_iter().flatten());
            }
        }
    }
    let mut runs: BTreeMap<String, Series> = BTreeMap::new();
    for (name, prog_ids) in reaching {
        for (&batch, count) in prog_ids.iter().filter_map(|prog_id| own.get(prog_id)).flatten() {
            *runs.entry(name.into()).or_default().entry(batch).or_default() += count;
        }
    }
    Ok(runs)
}
