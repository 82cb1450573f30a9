//! Folded stacks, for flamegraph.pl, inferno and speedscope.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Path;
use crate::render;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Weight {
    /// The number of samples
    Samples,
    /// Nanoseconds of CPU, as in the reports
    Time,
}

pub fn write(out: &mut dyn Write, paths: &[Path], weight: Weight) -> io::Result<()> {
    let mut totals: BTreeMap<String, i64> = BTreeMap::new();
    for path in paths {
        // The format has no escapes: a semicolon would end the frame.
        let names: Vec<_> =
            path.frames.iter().map(|frame| render::plain(&frame.name).replace(';', ",")).collect();
        let total = totals.entry(names.join(";")).or_default();
        *total = total.saturating_add(match weight {
            Weight::Samples => path.samples,
            Weight::Time => path.cpu_ns,
        });
    }
    totals
        .iter()
        .filter(|total| *total.1 > 0)
        .try_for_each(|(stack, total)| writeln!(out, "{stack} {total}"))
}
