//! A quantity measured several times.

use std::fmt;
use std::ops::RangeInclusive;

pub struct Figure {
    name: String,
    unit: &'static str,
    /// In rising order, and not empty.
    values: Vec<f64>,
    /// Where the median should be.
    target: Option<RangeInclusive<f64>>,
}

impl Figure {
    pub fn new(name: &str, unit: &'static str, values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        assert!(!values.is_empty(), "{name} was not measured");
        values.sort_by(f64::total_cmp);
        Self { name: name.into(), unit, values, target: None }
    }

    /// Sets the target. Either end may be infinite.
    pub fn within(self, target: RangeInclusive<f64>) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn meets_target(&self) -> bool {
        self.target.as_ref().is_none_or(|target| target.contains(&self.median()))
    }

    fn median(&self) -> f64 {
        let count = self.values.len();
        (self.values[(count - 1) / 2] + self.values[count / 2]) / 2.0
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, unit, values, target } = self;
        let (median, count) = (self.median(), values.len());
        let (least, most) = (values[0], values[count - 1]);
        write!(
            f,
            "{name:<40} {median:>10.2} {unit:<4} median of {count}, {least:.2} to {most:.2}"
        )?;
        let Some(target) = target else {
            return Ok(());
        };
        let verdict = if self.meets_target() { "met" } else { "MISSED" };
        match (target.start(), target.end()) {
            (low, high) if high.is_infinite() => write!(f, "; at least {low}: {verdict}"),
            (low, high) if low.is_infinite() => write!(f, "; at most {high}: {verdict}"),
            (low, high) => write!(f, "; {low} to {high}: {verdict}"),
        }
    }
}
