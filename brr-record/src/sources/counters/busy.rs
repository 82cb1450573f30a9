//! How long each CPU was busy, from `/proc/stat`.
//!
//! The kernel times idleness exactly, but only samples the other states at its tick, which
//! periodic work can dodge. So busy time is what idle and stolen time leave of the interval.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::time::Instant;

use anyhow::{Context, Result};
use brr_format::tables::CounterDelta;

use crate::events::Mode;
use crate::sources::{Sink, Source};

pub struct Busy {
    stat: File,
    text: String,
    tick_ns: i64,
    cpus: Vec<u32>,
    read_at: Instant,
    accounts: BTreeMap<u32, Account>,
    stopped: bool,
}

#[derive(Default)]
struct Account {
    /// The CPU's idle and stolen time when last read; `None` while it is not covered.
    away_ns: Option<i64>,
    /// Not yet reported. Rounding to ticks can put it out of range, and the excess then waits for
    /// the next interval, so that totals have no bias.
    busy_ns: i64,
    covered_ns: i64,
}

impl Busy {
    pub fn open(cpus: &[u32]) -> Result<Self> {
        Ok(Self {
            stat: File::open("/proc/stat").context("cannot open /proc/stat for busy time")?,
            text: String::new(),
            tick_ns: 1_000_000_000 / rustix::param::clock_ticks_per_second().max(1) as i64,
            cpus: cpus.to_vec(),
            read_at: Instant::now(),
            accounts: BTreeMap::new(),
            stopped: false,
        })
    }

    fn read(&mut self) -> Result<()> {
        if self.stopped {
            return Ok(());
        }
        self.text.clear();
        let read = self.stat.rewind().and_then(|()| self.stat.read_to_string(&mut self.text));
        read.context("cannot read /proc/stat for busy time")?;
        let then = std::mem::replace(&mut self.read_at, Instant::now());
        let elapsed_ns = (self.read_at - then).as_nanos() as i64;
        let mut ticks: BTreeMap<_, _> = self.text.lines().filter_map(away_ticks).collect();
        ticks.retain(|cpu, _| self.cpus.contains(cpu));
        for &cpu in ticks.keys() {
            self.accounts.entry(cpu).or_default();
        }
        for (cpu, account) in &mut self.accounts {
            account.advance(ticks.get(cpu).map(|ticks| ticks * self.tick_ns), elapsed_ns);
        }
        Ok(())
    }
}

/// A CPU's number, and the sum of its idle, iowait and steal columns.
fn away_ticks(line: &str) -> Option<(u32, i64)> {
    let (cpu, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
    let column = |index| columns.split_whitespace().nth(index)?.parse::<i64>().ok();
    Some((cpu.parse().ok()?, column(3)? + column(4)? + column(7)?))
}

impl Account {
    fn advance(&mut self, away_ns: Option<i64>, elapsed_ns: i64) {
        if let (Some(before), Some(now)) = (self.away_ns, away_ns) {
            self.busy_ns += elapsed_ns - (now - before);
            self.covered_ns += elapsed_ns;
        }
        self.away_ns = away_ns;
    }

    /// The busy time since the last call, and the time that it is a part of.
    fn take(&mut self, tick_ns: i64) -> (i64, i64) {
        let covered_ns = std::mem::take(&mut self.covered_ns);
        let busy_ns = self.busy_ns.clamp(0, covered_ns);
        // More than rounding can explain is time stolen from an idle CPU, which is in two columns.
        self.busy_ns = (self.busy_ns - busy_ns).clamp(-2 * tick_ns, 2 * tick_ns);
        (busy_ns, covered_ns)
    }
}

impl Source for Busy {
    fn start(&mut self) -> Result<()> {
        self.accounts.clear();
        self.read()
    }

    fn stop(&mut self) -> Result<()> {
        self.read()?;
        self.stopped = true;
        Ok(())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        self.read()?;
        for (&cpu, account) in self.accounts.iter_mut().filter(|(_, a)| a.covered_ns > 0) {
            let (value, covered_ns) = account.take(self.tick_ns);
            sink.rows.push(CounterDelta {
                interval_id: sink.interval_id,
                cpu: cpu.into(),
                event: "busy".into(),
                mode: Mode::All.name().into(),
                value,
                enabled_ns: covered_ns,
                running_ns: covered_ns,
            });
        }
        Ok(())
    }

    fn cpus_changed(&mut self, cpus: &[u32]) -> Result<()> {
        self.cpus = cpus.to_vec();
        self.read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK_NS: i64 = 10_000_000;

    #[test]
    fn only_the_lines_of_single_cpus_count() {
        assert_eq!(away_ticks("cpu12 1 2 3 400 50 6 7 8 9 10"), Some((12, 458)));
        assert_eq!(away_ticks("cpu  1 2 3 400 50 6 7 8 9 10"), None);
        assert_eq!(away_ticks("cpu0 1 2"), None);
    }

    #[test]
    fn rounding_to_ticks_adds_nothing_to_an_idle_cpu() {
        let (mut account, interval_ns) = (Account::default(), 1_003_000_000);
        account.advance(Some(0), 0);
        let total_ns: i64 = (1..=1000)
            .map(|n| {
                account.advance(Some(n * interval_ns / TICK_NS * TICK_NS), interval_ns);
                account.take(TICK_NS).0
            })
            .sum();
        assert!(total_ns <= TICK_NS, "{total_ns}");
    }

    #[test]
    fn time_offline_is_neither_busy_nor_covered() {
        let mut account = Account::default();
        for (away_ns, elapsed_ns) in [(Some(0), 0), (Some(70), 100), (None, 100), (Some(90), 100)] {
            account.advance(away_ns, elapsed_ns);
        }
        assert_eq!(account.take(1), (30, 100));
    }
}
