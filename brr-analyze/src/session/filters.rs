//! `--prog`, `--from` and `--to`.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Result, bail};
use brr_format::tables::{Interval, Program};
use brr_format::{Manifest, Recording};
use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use rustc_hash::FxHashSet;
use wildmatch::WildMatch;

use crate::{maps, render};

/// What a session shows of its recording.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Filters {
    /// Only these programs: a name, in which * and ? are wildcards, or an id
    #[arg(long = "prog", value_name = "GLOB|ID", value_delimiter = ',')]
    pub programs: Vec<ProgramPattern>,
    /// Start here: a time into the recording (10s), before its end (-10s), or in UTC
    /// (2030-01-31T12:00:00Z). It moves to the nearest edge of an interval
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub from: Option<Moment>,
    /// End here; written like --from
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub to: Option<Moment>,
    #[command(flatten)]
    pub maps: maps::Options,
}

#[derive(Clone, Debug)]
pub enum ProgramPattern {
    Id(i64),
    Name(WildMatch),
}

/// Each holds nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    AfterStart(i64),
    BeforeEnd(i64),
    Unix(i64),
}

impl Filters {
    /// Whether `--prog` leaves the program in.
    pub fn chooses(&self, program: &Program) -> bool {
        self.programs.is_empty() || self.programs.iter().any(|pattern| pattern.matches(program))
    }

    /// SQL's `chosen(prog_id)`. Null, for what belongs to no program, is chosen only where there
    /// is no `--prog`.
    pub(super) fn chosen_function(&self, programs: &[Program]) -> ScalarUDF {
        let all = self.programs.is_empty();
        let ids: FxHashSet<_> =
            programs.iter().filter(|p| self.chooses(p)).map(|p| p.prog_id).collect();
        let chosen = move |arguments: &[ColumnarValue]| {
            let arrays = ColumnarValue::values_to_arrays(arguments)?;
            let ids_in = arrays[0].as_primitive::<Int64Type>().iter();
            let chosen = ids_in.map(|id| Some(all || id.is_some_and(|id| ids.contains(&id))));
            Ok(ColumnarValue::Array(Arc::new(chosen.collect::<BooleanArray>())))
        };
        let (input, output) = (vec![DataType::Int64], DataType::Boolean);
        create_udf("chosen", input, output, Volatility::Immutable, Arc::new(chosen))
    }

    /// The intervals whose middle is in the time range, or else those that hold a part of it.
    /// Run counts exist only for whole intervals, and samples must cover the same time.
    pub(super) fn window(&self, recording: &Recording) -> Result<Option<RangeInclusive<i64>>> {
        if self.from.is_none() && self.to.is_none() {
            return Ok(None);
        }
        let (manifest, end_ns) = (recording.manifest(), recording.end_ns());
        let from = self.from.map_or(i64::MIN, |moment| moment.time_ns(manifest, end_ns));
        let to = self.to.map_or(i64::MAX, |moment| moment.time_ns(manifest, end_ns));
        if from >= to {
            bail!("--from must be before --to");
        }
        let intervals: Vec<Interval> = recording.rows()?;
        let ids = |keep: &dyn Fn(&Interval) -> bool| {
            let ids = intervals.iter().filter(|i| keep(i)).map(|i| i.interval_id);
            Some(ids.clone().min()?..=ids.max()?)
        };
        let window = ids(&|i| (from..to).contains(&i.start_ns.midpoint(i.end_ns)))
            .or_else(|| ids(&|i| i.start_ns < to && from < i.end_ns));
        if window.is_none() {
            let length = render::duration(end_ns.saturating_sub(manifest.start_ns) as f64);
            bail!("--from and --to leave nothing of the recording, which is {length} long");
        }
        Ok(window)
    }
}

impl ProgramPattern {
    pub fn matches(&self, program: &Program) -> bool {
        match self {
            Self::Id(id) => program.prog_id == *id,
            Self::Name(glob) => glob.matches(&program.name),
        }
    }
}

impl From<&str> for ProgramPattern {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(WildMatch::new(text)), Self::Id)
    }
}

impl fmt::Display for ProgramPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(formatter),
            Self::Name(glob) => glob.fmt(formatter),
        }
    }
}

impl Moment {
    fn time_ns(self, manifest: &Manifest, end_ns: i64) -> i64 {
        match self {
            Self::AfterStart(ns) => manifest.start_ns.saturating_add(ns),
            Self::BeforeEnd(ns) => end_ns.saturating_sub(ns),
            Self::Unix(ns) => {
                manifest.start_ns.saturating_add(ns.saturating_sub(manifest.start_unix_ns))
            }
        }
    }
}

impl std::str::FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(time) = humantime::parse_rfc3339_weak(text) {
            let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            return Ok(Self::Unix(since.as_nanos().try_into().unwrap_or(i64::MAX)));
        }
        let moment = match text.strip_prefix('-') {
            Some(text) => parse_duration_ns(text).map(Self::BeforeEnd),
            None => parse_duration_ns(text).map(Self::AfterStart),
        };
        moment.map_err(|_| "expected a time such as 10s, -10s or 2030-01-31T12:00:00Z".into())
    }
}

/// Reads a duration such as `1.5ms`.
pub fn parse_duration_ns(text: &str) -> Result<i64, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    duration.as_nanos().try_into().map_err(|_| "that is too long".into())
}
