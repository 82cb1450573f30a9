//! Pairs the figures of two recordings, and judges each pair.

use std::collections::BTreeSet;

use super::side::{Figure, Key, Side};

/// With fewer samples than this, the kernel's run times say more, though they include the cost of
/// measuring and any preemption.
const FEWEST_SAMPLES: f64 = 100.0;
const SCOPES: [&str; 7] = ["host", "program", "hook", "span", "counter", "map", "line"];

pub struct Change {
    pub key: Key,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The largest difference that noise could explain.
    pub noise: Option<f64>,
    pub verdict: &'static str,
}

impl Change {
    fn new(key: Key, [before, after]: [Figure; 2]) -> Self {
        let value =
            |figure| if let Figure::Known(estimate) = figure { Some(estimate.value) } else { None };
        let (noise, verdict) = match (before, after) {
            (Figure::Known(before), Figure::Known(after)) => match before.noise(after) {
                noise if (after.value - before.value).abs() <= noise => (Some(noise), "noise"),
                noise => (Some(noise), if after.value > before.value { "up" } else { "down" }),
            },
            (Figure::Absent, Figure::Known(_)) => (None, "new"),
            (Figure::Known(_), Figure::Absent) => (None, "gone"),
            _ => (None, "unknown"),
        };
        Self { key, before: value(before), after: value(after), noise, verdict }
    }

    pub fn difference(&self) -> f64 {
        self.after.unwrap_or(0.0) - self.before.unwrap_or(0.0)
    }

    /// An amount as a percentage of the first figure.
    pub fn percent(&self, amount: Option<f64>) -> Option<f64> {
        Some(100.0 * amount? / self.before.filter(|&before| before > 0.0)?)
            .filter(|percent| percent.is_finite())
    }

    pub fn change_pct(&self) -> Option<f64> {
        self.percent(self.noise.map(|_| self.difference()))
    }

    pub fn is_real(&self) -> bool {
        matches!(self.verdict, "up" | "down")
    }

    /// Lines and maps only explain their program's change: moving code changes them at no cost.
    pub fn is_part(&self) -> bool {
        matches!(self.key.scope.as_str(), "line" | "map")
    }
}

/// By scope; within one, real changes come first, and large ones before small.
pub fn compare(sides: &[Side; 2]) -> Vec<Change> {
    let mut keys: BTreeSet<Key> =
        sides.iter().flat_map(|side| side.amounts.keys().cloned()).collect();
    let of_program = |name: &String| Key {
        scope: "program".into(),
        program: Some(name.clone()),
        name: None,
        basis: "samples".into(),
    };
    keys.extend(sides.iter().flat_map(Side::unmeasured_programs).map(of_program));
    let keys: BTreeSet<Key> = keys.into_iter().map(|key| best_basis(key, sides)).collect();
    let figure = |key: &Key, own: usize| {
        let is_total = key.scope == "host" && key.basis == "samples";
        let lacks_a_part = !sides[own].unseen.is_disjoint(&sides[1 - own].unsampled);
        if is_total && lacks_a_part { Figure::Unmeasured } else { sides[own].figure(key) }
    };
    let judge = |key: Key| Change::new(key.clone(), [0, 1].map(|side| figure(&key, side)));
    let mut changes: Vec<Change> = keys.into_iter().map(judge).collect();
    let rank = |change: &Change| {
        (SCOPES.iter().position(|scope| *scope == change.key.scope), !change.is_real())
    };
    changes.sort_by(|a, b| {
        rank(a).cmp(&rank(b)).then(b.difference().abs().total_cmp(&a.difference().abs()))
    });
    changes
}

/// A program has one row. The kernel's run times include the programs that it calls, so they serve
/// only for one that calls none.
fn best_basis(key: Key, sides: &[Side; 2]) -> Key {
    let Some(program) = key.program.as_ref().filter(|_| key.scope == "program") else { return key };
    let [sampled, timed] =
        ["samples", "stats"].map(|basis| Key { basis: basis.into(), ..key.clone() });
    let few = sides.iter().all(|side| side.measurements(&sampled) < FEWEST_SAMPLES);
    let usable = |side: &Side| {
        side.measurements(&timed) >= FEWEST_SAMPLES && !side.callers.contains(program)
    };
    let is_unsampled = sides.iter().any(|side| side.unsampled.contains(program));
    if is_unsampled || few && sides.iter().all(usable) { timed } else { sampled }
}
