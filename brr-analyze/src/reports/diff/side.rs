//! One recording's figures, by what they are matched on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;

use super::Per;
use super::estimate::{Chance, Estimate, Series};
use crate::model::ProgramRun;
use crate::reports::Report;
use crate::sql::Session;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub scope: String,
    pub program: Option<String>,
    pub name: Option<String>,
    pub basis: String,
}

/// A row of `diff_amounts`.
#[derive(Deserialize)]
struct AmountRow {
    scope: String,
    basis: String,
    program: Option<String>,
    name: Option<String>,
    batch: i64,
    amount: Option<f64>,
    measurements: Option<f64>,
    least: Option<f64>,
    most: Option<f64>,
    file: Option<String>,
    line: Option<i64>,
}

/// A row of `diff_runs`.
#[derive(Deserialize)]
struct DivisorRow {
    scope: String,
    program: Option<String>,
    batch: i64,
    divisor: f64,
}

#[derive(Deserialize)]
struct WorthRow {
    sample_ns: Option<f64>,
}

#[derive(Default)]
pub struct Amount {
    by_batch: Series,
    counts: Series,
    range: Option<(f64, f64)>,
    pub file: Option<String>,
    pub line: Option<i64>,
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
    /// By the scope and program of `diff_runs`.
    divisors: BTreeMap<(String, Option<String>), Series>,
    /// The names of the programs that can pass control to others, of those that samples cannot see,
    /// and of those that were left out or ran uncounted.
    pub callers: BTreeSet<String>,
    pub unsampled: BTreeSet<String>,
    unmeasured: BTreeSet<String>,
    /// Those whose cost neither samples nor statistics could see.
    pub unseen: BTreeSet<String>,
    /// How many runs the kernel timed, by name.
    timed_runs: BTreeMap<String, f64>,
    /// The time that one sample stands for. `None` when no sampled event measures time.
    sample_ns: Option<f64>,
}

impl Side {
    pub fn read(session: &Session, per: Per) -> Result<Self> {
        let mut rows: Vec<AmountRow> =
            Report::named("diff_amounts")?.with("per", per.name()).rows(session)?.typed()?;
        rows.sort_by_key(|row| row.batch);
        let mut amounts: BTreeMap<Key, Amount> = BTreeMap::new();
        for row in rows {
            let key =
                Key { scope: row.scope, program: row.program, name: row.name, basis: row.basis };
            let amount = amounts.entry(key).or_default();
            amount.by_batch.insert(row.batch, row.amount.unwrap_or(0.0));
            amount.counts.insert(row.batch, row.measurements.unwrap_or(0.0));
            if let Some((least, most)) = row.least.zip(row.most) {
                let (low, high) = amount.range.unwrap_or((least, most));
                amount.range = Some((low.min(least), high.max(most)));
            }
            (amount.file, amount.line) = (row.file, row.line);
        }
        let mut divisors: BTreeMap<_, Series> = BTreeMap::new();
        for row in Report::named("diff_runs")?.rows(session)?.typed::<DivisorRow>()? {
            divisors.entry((row.scope, row.program)).or_default().insert(row.batch, row.divisor);
        }
        let worth: Vec<WorthRow> =
            session.query("select sample_ns from event_totals where times")?.typed()?;
        let (model, programs) = (session.model(), session.model().program_runs()?);
        let names = |keep: &dyn Fn(&ProgramRun) -> bool| {
            let kept =
                programs.iter().filter(|row| model.programs.is_chosen(row.prog_id) && keep(row));
            kept.map(|row| row.program.clone()).collect()
        };
        let is_unseen = |row: &ProgramRun| row.runs_basis == "stats_off" && row.cpu_basis.is_none();
        let mut timed_runs = BTreeMap::new();
        for row in programs {
            *timed_runs.entry(row.program.clone()).or_default() +=
                row.counted_runs.unwrap_or(0) as f64;
        }
        Ok(Self {
            unseen: names(&is_unseen),
            timed_runs,
            amounts,
            per,
            divisors,
            callers: names(&|row| row.calls.is_some()),
            unsampled: names(&|row| row.cpu_basis == Some("stats")),
            unmeasured: names(&|row| {
                row.runs_basis == "not_selected"
                    || is_unseen(row)
                    || per == Per::Run && (row.samples > Some(0) || row.runs_basis == "stats_off")
            }),
            sample_ns: worth.first().and_then(|row| row.sample_ns),
        })
    }

    pub fn measurements(&self, key: &Key) -> f64 {
        self.amounts.get(key).map_or(0.0, |amount| amount.counts.values().sum())
    }

    fn divisors(&self, scope: &str, program: Option<&String>) -> Option<&Series> {
        self.divisors.get(&(scope.into(), program.cloned()))
    }

    pub fn figure(&self, key: &Key) -> Figure {
        let nothing = Amount::default();
        let (found, count) = (self.amounts.get(key), self.measurements(key));
        let amount = found.unwrap_or(&nothing);
        let total: f64 = amount.by_batch.values().sum();
        let of_program = matches!(key.basis.as_str(), "samples" | "stats");
        let left_out = key.program.as_ref().is_some_and(|name| self.unmeasured.contains(name));
        let chance = match (key.basis.as_str(), self.sample_ns, amount.range) {
            // All of it is time from the kernel's statistics.
            ("samples", ..) if count == 0.0 && total > 0.0 => Chance::None,
            ("samples", None, _) => return Figure::Unmeasured,
            ("samples", Some(usual), _) => {
                Chance::Samples { count, worth: if count > 0.0 { total / count } else { usual } }
            }
            // Runs are taken to vary by as much as their mean.
            ("stats", ..) => {
                let timed = key.program.as_ref().and_then(|name| self.timed_runs.get(name));
                let count = timed.map_or(1.0, |&runs| runs.max(1.0));
                Chance::Samples { count, worth: total / count }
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
            (Per::Second, _) => self.divisors("second", None),
            (Per::Run, Some(programs)) if key.scope == "hook" => {
                self.divisors("hook", Some(programs))
            }
            (Per::Run, Some(program)) if of_program => self.divisors("program", Some(program)),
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
        let has_no_runs = |name: &&String| self.divisors("program", Some(name)).is_none();
        self.unmeasured.iter().filter(move |name| self.per == Per::Second || has_no_runs(name))
    }
}
