//! How long a cycle lasts.
//!
//! Cores differ in speed, and each changes its own with the load. So a CPU's cycles in an interval
//! are spread over that CPU's busy time in that interval.

use std::ops::AddAssign;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Model;

/// Busy time comes in steps of 10 ms, so less than this gives no ratio of its own.
const LEAST_BUSY_NS: f64 = 100e6;

/// An interval and a CPU.
type Place = (i64, i64);

/// The nanoseconds of one cycle.
#[derive(Default)]
pub struct Speeds {
    own: FxHashMap<Place, f64>,
    /// For each CPU's intervals that were too quiet for a figure of their own.
    quiet: FxHashMap<i64, f64>,
    host: Option<f64>,
}

/// Busy time, and the cycles spent in it.
#[derive(Clone, Copy, Default)]
struct Work {
    busy_ns: f64,
    cycles: f64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.busy_ns += other.busy_ns;
        self.cycles += other.cycles;
    }
}

impl Work {
    fn cycle_ns(self, least_busy_ns: f64) -> Option<f64> {
        (self.busy_ns >= least_busy_ns && self.cycles > 0.0).then(|| self.busy_ns / self.cycles)
    }
}

#[derive(Default)]
struct Cycles {
    outside_idle: FxHashMap<Place, f64>,
    /// The idle task's samples that were only counted. Some of them are in the idle loop.
    idle_task: FxHashMap<Place, f64>,
}

impl Speeds {
    pub fn of(model: &Model, event_id: i64) -> Result<Self> {
        let stacks = &model.attribution()?.stacks;
        let parts = model.fold_samples(
            |_| false,
            |cycles: &mut Cycles, samples| {
                let (kind, period) = (samples.kind, samples.period as f64);
                let is_idle =
                    kind.stack_id.and_then(|id| stacks.get(id)).is_some_and(|s| s.is_idle());
                if kind.event_id == event_id && !is_idle {
                    let place = (kind.interval_id, kind.cpu);
                    *cycles.outside_idle.entry(place).or_default() += period;
                    if kind.stack_id.is_none() && kind.pid == 0 && !kind.user_mode {
                        *cycles.idle_task.entry(place).or_default() += period;
                    }
                }
            },
        )?;
        let mut work = FxHashMap::<Place, Work>::default();
        let (idle_loop, mut idle_task) = (model.counted_idle(event_id)?, FxHashMap::default());
        for (place, cycles) in parts.iter().flat_map(|part| &part.idle_task) {
            *idle_task.entry(place.0).or_insert(0.0) += cycles;
        }
        for part in &parts {
            part.outside_idle.iter().for_each(|(at, n)| work.entry(*at).or_default().cycles += n);
            // Cycles go on while a CPU polls for work, but busy time does not. The recording has
            // the idle loop's cycles only for all CPUs together.
            for (place, cycles) in &part.idle_task {
                let share = idle_loop.get(&place.0).unwrap_or(&0.0) / idle_task[&place.0];
                work.entry(*place).or_default().cycles -= cycles * share.min(1.0);
            }
        }
        for (place, busy_ns) in model.busy()? {
            work.entry(*place).and_modify(|work| work.busy_ns = *busy_ns);
        }
        Ok(Self::from_work(work))
    }

    fn from_work(work: impl IntoIterator<Item = (Place, Work)>) -> Self {
        let mut speeds = Self::default();
        let (mut host, mut cpus) = (Work::default(), FxHashMap::<_, [Work; 2]>::default());
        for (place, work) in work {
            let [quiet, all] = cpus.entry(place.1).or_default();
            match work.cycle_ns(LEAST_BUSY_NS) {
                Some(cycle_ns) => _ = speeds.own.insert(place, cycle_ns),
                None => *quiet += work,
            }
            *all += work;
            host += work;
        }
        let pooled = |(cpu, pools): (i64, [Work; 2])| {
            Some((cpu, pools.iter().find_map(|pool| pool.cycle_ns(LEAST_BUSY_NS))?))
        };
        speeds.quiet = cpus.into_iter().filter_map(pooled).collect();
        Self { host: host.cycle_ns(1.0), ..speeds }
    }

    /// `None` for every place or for none: when the recording has no busy time.
    pub fn cycle_ns(&self, interval_id: i64, cpu: i64) -> Option<f64> {
        self.own.get(&(interval_id, cpu)).or_else(|| self.quiet.get(&cpu)).copied().or(self.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cpu_and_interval_has_its_own_speed_unless_it_was_too_quiet() {
        let work =
            |busy_ms: f64, ghz: f64| Work { busy_ns: busy_ms * 1e6, cycles: busy_ms * 1e6 * ghz };
        let speeds = Speeds::from_work([
            ((0, 0), work(1000.0, 4.0)),
            ((1, 0), work(60.0, 1.0)),
            ((2, 0), work(60.0, 1.0)),
            ((0, 1), work(500.0, 2.0)),
            ((1, 1), work(10.0, 2.0)),
        ]);
        let found = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|at| speeds.cycle_ns(at.0, at.1).unwrap());
        assert_eq!(found, [0.25, 1.0, 0.5, 0.5]);
        assert_eq!(Speeds::from_work([((0, 0), Work { busy_ns: 0.0, cycles: 9.0 })]).host, None);
    }
}
