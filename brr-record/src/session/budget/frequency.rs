//! The default sampling frequency: the highest that the budget has room for.

use super::{Decision, PATIENCE};
use crate::kernel::clock::SECOND;

/// Primes, so that sampling does not keep step with periodic work. The steps are small, so that
/// most of the budget is used.
const STEPS_HZ: [u64; 8] = [997, 701, 499, 353, 251, 179, 127, 97];
const LOWEST: usize = STEPS_HZ.len() - 1;
pub const HIGHEST_HZ: u64 = STEPS_HZ[0];
/// The part that samples get at first of what windows leave of the budget. The rest is for draining and
/// writing them, and for whatever else is not yet known.
const FIRST_PART: f64 = 0.55;
/// The frequency falls when the costs exceed the first of these parts of the budget, and rises when
/// they would stay below the second. The first has no slack, since flushes come on top of it.
const TOO_MUCH: f64 = 1.0;
const ROOMY: f64 = 0.8;
/// How many intervals in a row must have room: those of two flushes, at the defaults.
const RISING_PATIENCE: i32 = 10;
/// Losing more than this part of the samples lowers the frequency, as being over the budget does.
const TOLERABLE_LOSS: f64 = 0.01;

/// One interval's costs, in CPUs.
#[derive(Clone, Copy)]
pub struct Load {
    pub sampling: f64,
    pub others: f64,
    pub allowed: f64,
    pub lost_share: f64,
}

pub struct Frequency {
    /// The position in `STEPS_HZ`.
    step: usize,
    is_new: bool,
    /// Intervals in a row over the budget or, negative, far under it.
    streak: i32,
    /// The highest step that would have fitted any of the former.
    fitting: usize,
}

fn first_step(fits: impl Fn(f64) -> bool) -> usize {
    STEPS_HZ.iter().position(|&hz| fits(hz as f64)).unwrap_or(LOWEST)
}

/// The step to begin with, when each sampled event may take this `share` of its CPU's time.
fn opening_step(share: f64, sample_ns: f64) -> usize {
    first_step(|hz| hz * sample_ns / SECOND as f64 <= share * FIRST_PART)
}

pub fn first_hz(share: f64, sample_ns: f64) -> u64 {
    STEPS_HZ[opening_step(share, sample_ns)]
}

impl Frequency {
    /// `None` for one that the host's limit dictated.
    pub fn at(hz: u64) -> Option<Self> {
        let step = STEPS_HZ.iter().position(|&step_hz| step_hz == hz)?;
        Some(Self { step, is_new: false, streak: 0, fitting: LOWEST })
    }

    pub fn hz(&self) -> u64 {
        STEPS_HZ[self.step]
    }

    pub fn take_new(&mut self) -> Option<u64> {
        std::mem::take(&mut self.is_new).then(|| self.hz())
    }

    pub fn can_fall(&self) -> bool {
        self.step < LOWEST
    }

    pub fn is_about_to_fall(&self) -> bool {
        self.streak > 0
    }

    fn decision(&self, reason: String) -> Decision {
        Decision { setting: "frequency", value: self.hz().to_string(), reason }
    }

    pub fn explain_first(&self, sample_ns: f64, has_windows: bool) -> Option<Decision> {
        let also = if has_windows { " and programs run very often" } else { "" };
        (self.step > 0).then(|| {
            self.decision(format!(
                "one sample takes {:.1} µs on this host{also}, so the budget allows {} a second on \
                 each CPU; for more samples, record for longer, or give -F or a higher --budget",
                sample_ns / 1e3,
                self.hz()
            ))
        })
    }

    /// Falls at once, if windows of statistics leave each sampled event only this `share` of its CPU.
    pub fn make_way(&mut self, share: f64, sample_ns: f64) -> Option<Decision> {
        let step = opening_step(share, sample_ns);
        (step > self.step).then(|| {
            (self.step, self.is_new, self.streak) = (step, true, 0);
            let reason = "counting the runs of a busy program takes a part of the budget, so the \
                          frequency was lowered; -F fixes it";
            self.decision(reason.into())
        })
    }

    pub fn review(&mut self, load: Load, churn: Option<&str>) -> Option<Decision> {
        let now_hz = self.hz() as f64;
        let part_at = |hz: f64| (load.others + load.sampling * hz / now_hz) / load.allowed;
        let (is_over, is_losing) = (part_at(now_hz) > TOO_MUCH, load.lost_share > TOLERABLE_LOSS);
        let has_room = self.step > 0 && part_at(STEPS_HZ[self.step - 1] as f64) < ROOMY;
        self.streak = match self.streak {
            streak if (is_over || is_losing) && self.can_fall() => streak.max(0) + 1,
            streak if has_room && !is_losing => streak.min(0) - 1,
            _ => 0,
        };
        let fitting = first_step(|hz| part_at(hz) <= 1.0 && (!is_losing || hz < now_hz * 0.6));
        self.fitting = if self.streak > 1 { self.fitting.min(fitting) } else { fitting };
        let (step, reason) = match self.streak {
            PATIENCE => {
                let cause = match churn {
                    _ if !is_over => "samples were being lost".into(),
                    Some(churn) => format!("{churn}, which left too little of the budget"),
                    None => "sampling cost more than the budget".into(),
                };
                (self.fitting, format!("{cause}, so the frequency was lowered; -F fixes it"))
            }
            streak if streak == -RISING_PATIENCE => {
                (self.step - 1, "there is room in the budget to sample faster again".into())
            }
            _ => return None,
        };
        (self.step, self.is_new, self.streak) = (step, true, 0);
        Some(self.decision(reason))
    }
}
