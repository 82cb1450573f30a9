//! The loop: poll, close an interval each second, flush, rotate, and notice the end.

use std::sync::Arc;

use anyhow::Result;
use brr_format::tables::{Adjustment, Frame, Function};
use brr_format::{Manifest, Pending, Rows, StopReason};

use super::budget::{Budget, Decision, HIGHEST_HZ, SURGE_POLL_NS};
use super::capture::Capture;
use super::ending::Ending;
use super::manifest;
use super::status::{self, Totals};
use super::windows::Windows;
use crate::cli;
use crate::kernel::clock::{self, MILLISECOND, SECOND};
use crate::kernel::waiter::Waiter;
use crate::output::{Job, Output, Then};
use crate::sources::maps::KeptPage;
use crate::sources::samples::KeptSample;

/// Rows go to the writer early once there are this many, so that memory is flat at any rate.
const CHUNK_ROWS: usize = 1 << 15;
/// Samples go sooner, since the writer gathers them into large members.
const CHUNK_SAMPLES: usize = 768;
/// So do their pages, and the frames and functions of their stacks, which are many only in a file's
/// first seconds.
const CHUNK_PAGES: usize = 4 << 10;
const CHUNK_FRAMES: usize = 3 << 10;
const CHUNK_FUNCTIONS: usize = 192;
/// How long a commit waits for the rows that other threads owe, and how long a file's last does.
const COMMIT_PATIENCE_NS: i64 = 50 * MILLISECOND;
const FILE_PATIENCE_NS: i64 = 400 * MILLISECOND;
/// No draining begins this shortly before a window of statistics closes, since it would prolong it.
const WINDOW_QUIET_NS: i64 = 10 * MILLISECOND;
/// The adjustments that tell of something that happened, and so concern only their own file.
const PASSING: [&str; 2] = ["programs", "state"];

pub struct Run<'a> {
    args: &'a cli::Output,
    pub capture: Capture,
    pub output: Output,
    pub totals: Totals,
    budget: Budget,
    waiter: Arc<Waiter>,
    /// The current file's.
    manifest: Manifest,
    start_ns: i64,
    interval_ns: i64,
    interval_due_ns: i64,
    flushed_ns: i64,
    windows: Windows,
    /// The latest adjustment of each setting, which a new file must repeat.
    adjustments: Vec<Adjustment>,
}

fn take_if_many<P: Pending>(many: usize, waiting: &mut Rows, taken: &mut Rows) {
    if waiting.of::<P>().len() >= many {
        std::mem::swap(taken.of::<P>(), waiting.of());
    }
}

impl<'a> Run<'a> {
    pub fn new(
        args: &'a cli::Output,
        capture: Capture,
        output: Output,
        budget: Budget,
        manifest: Manifest,
        waiter: Arc<Waiter>,
    ) -> Self {
        // A whole number of intervals, of at most a second, make a flush.
        let flush_ns = clock::nanoseconds(args.flush.min(args.rotate_time.unwrap_or(args.flush)));
        let interval_ns = flush_ns / (flush_ns as u64).div_ceil(SECOND as u64) as i64;
        let start_ns = manifest.start_ns;
        let totals =
            Totals { is_sampling: capture.sampler.samples_anything(), ..Totals::default() };
        Self {
            args,
            capture,
            output,
            totals,
            budget,
            waiter,
            manifest,
            start_ns,
            interval_ns,
            interval_due_ns: start_ns,
            flushed_ns: start_ns,
            windows: Windows::default(),
            adjustments: Vec::new(),
        }
    }

    /// Records until there is a reason to stop.
    pub fn until(&mut self, ending: &mut Ending) -> Result<StopReason> {
        self.plan_interval(ending)?;
        loop {
            if let Some(reason) = ending.reason() {
                return Ok(reason);
            }
            if self.output.has_ended() {
                return Ok(StopReason::Error);
            }
            if ending.signals.wants_suspension() {
                self.suspend(ending)?;
                continue;
            }
            self.switch_stats()?;
            let closes_soon = self.windows.is_open()
                && self.windows.next_switch_ns() - clock::now_ns() < WINDOW_QUIET_NS;
            if closes_soon || self.is_backed_up() && self.output.is_busy() {
                // Nothing is taken from the kernel, which counts what it drops. The interval just
                // gets longer.
                self.waiter.wait_until(self.windows.next_switch_ns().min(ending.deadline_ns));
                continue;
            }
            let polled_ns = clock::now_ns();
            self.make_room();
            let mut poll_due_ns = self.capture.poll()?;
            let watches_for_burst =
                self.totals.is_sampling && self.budget.statistics.allows_extra_window();
            if watches_for_burst || self.budget.statistics.watches_for_surge() {
                poll_due_ns = poll_due_ns.min(clock::now_ns() + SURGE_POLL_NS);
            }
            self.switch_stats()?;
            if self.budget.statistics.has_windows() {
                self.capture.test_runs.begin();
            }
            if watches_for_burst {
                self.catch_burst(polled_ns)?;
            }
            if clock::now_ns() >= self.interval_due_ns || self.has_surged() {
                self.close_interval(false)?;
                self.plan_interval(ending)?;
                self.flush()?;
                self.adjust()?;
            } else if !self.output.is_busy() {
                self.send_early();
            }
            let due_ns = poll_due_ns.min(self.interval_due_ns).min(self.windows.next_switch_ns());
            self.waiter.wait_until(due_ns.min(ending.deadline_ns));
        }
    }

    /// Obeys Ctrl-Z. Statistics slow every program, so they are off meanwhile, in an interval of its
    /// own. What was measured before is committed, since we may never be continued.
    fn suspend(&mut self, ending: &Ending) -> Result<()> {
        self.close_interval(false)?;
        if self.capture.stats.is_on() {
            self.capture.switch_stats_off(false)?;
        }
        self.commit()?;
        let began_ns = clock::now_ns();
        while self.output.is_busy() && clock::now_ns() - began_ns < FILE_PATIENCE_NS {
            self.waiter.wait_until(began_ns + FILE_PATIENCE_NS);
        }
        ending.signals.suspend();
        self.close_interval(false)?;
        let reason = format!(
            "the recorder was suspended for {:.1} s, in which it counted no runs and may have lost \
             samples",
            (clock::now_ns() - began_ns) as f64 / 1e9
        );
        self.record(Decision { setting: "state", value: "resumed".into(), reason });
        self.plan_interval(ending)
    }

    /// Whether a load has begun that statistics must not go on slowing. The interval then ends
    /// early, so that its counts stay exact and only those of later ones are scaled.
    fn has_surged(&mut self) -> bool {
        let (in_bpf, cpus) = (self.capture.sampler.tally.in_bpf(), self.capture.cpu_count());
        // Where samples are few, only the runs themselves can tell in time.
        let is_due = (!self.totals.is_sampling || self.capture.sampler.frequency_hz < HIGHEST_HZ)
            && self.budget.statistics.watches_for_surge()
            && self.capture.stats.is_read_affordable();
        let has_surged = (is_due || self.budget.statistics.suspects_surge(in_bpf)) && {
            self.capture.stats.measure(&self.capture.programs);
            self.budget.statistics.confirm_surge(
                self.capture.stats.runs(),
                in_bpf,
                cpus,
                self.interval_ns,
            )
        };
        if has_surged {
            self.capture.test_runs.begin();
        }
        has_surged
    }

    /// Opens a window at once if a program is busy that the planned ones have missed.
    fn catch_burst(&mut self, polled_ns: i64) -> Result<()> {
        if self.windows.has_room_for_extra(polled_ns)
            && self.capture.sampler.asks_for_window(polled_ns)
        {
            self.capture.switch_stats_on()?;
            self.windows.opened_extra(clock::now_ns());
            self.interval_due_ns = self.interval_due_ns.max(self.windows.next_switch_ns());
        }
        Ok(())
    }

    /// By now the writer is usually done with the last chunk of samples, so that one buffer is enough.
    fn make_room(&mut self) {
        let samples = self.capture.sink.rows.of::<KeptSample>();
        if samples.capacity() == 0 {
            *samples = self.output.spare_buffer();
        }
    }

    fn is_backed_up(&self) -> bool {
        self.capture.sink.rows.count() >= 2 * CHUNK_ROWS
    }

    fn send(&mut self, then: Then) {
        self.output.send(Job { rows: self.capture.take_rows(), then });
    }

    fn send_early(&mut self) {
        let (waiting, mut rows) = (&mut self.capture.sink.rows, Rows::default());
        if waiting.count() >= CHUNK_ROWS {
            return self.send(Then::More);
        }
        take_if_many::<KeptSample>(CHUNK_SAMPLES, waiting, &mut rows);
        take_if_many::<KeptPage>(CHUNK_PAGES, waiting, &mut rows);
        take_if_many::<Frame>(CHUNK_FRAMES, waiting, &mut rows);
        take_if_many::<Function>(CHUNK_FUNCTIONS, waiting, &mut rows);
        if rows.count() > 0 {
            self.output.send(Job { rows, then: Then::More });
        }
    }

    fn plan_interval(&mut self, ending: &Ending) -> Result<()> {
        let start_ns = self.capture.interval_start_ns;
        // Intervals keep to the grid of the first, and none is left as a sliver, at either end.
        let slack_ns = self.interval_ns / 4;
        let passed = (start_ns + slack_ns - self.start_ns) / self.interval_ns;
        self.interval_due_ns = self.start_ns + (passed + 1) * self.interval_ns;
        let mut length_ns = self.interval_due_ns - start_ns;
        if ending.deadline_ns - self.interval_due_ns < slack_ns {
            (self.interval_due_ns, length_ns) = (i64::MAX, (ending.deadline_ns - start_ns).max(2));
        }
        let window_ns = self.budget.statistics.on_ns(length_ns);
        self.windows.clear();
        match (window_ns == length_ns, self.capture.stats.is_on()) {
            (true, false) => self.capture.switch_stats_on()?,
            (false, true) => self.capture.switch_stats_off(false)?,
            _ => {}
        }
        if (1..length_ns).contains(&window_ns) {
            let (edges_ns, cpus) = (self.capture.window_edges_ns(), self.capture.cpu_count());
            let count = self.budget.statistics.windows(length_ns, edges_ns, cpus);
            let places = (0..count).map(|_| getrandom::u32()).collect::<Result<Vec<_>, _>>()?;
            let asked_ns = self.budget.statistics.asked_ns(window_ns);
            self.windows.plan(start_ns, length_ns, asked_ns, &places);
        }
        Ok(())
    }

    fn switch_stats(&mut self) -> Result<()> {
        let late_ns = clock::now_ns() - self.windows.next_switch_ns();
        if late_ns >= 0 {
            if self.windows.is_open() {
                self.windows.late_ns += late_ns;
                self.capture.switch_stats_off(true)?;
            } else {
                self.capture.switch_stats_on()?;
            }
            self.windows.switched(clock::now_ns());
            if self.windows.is_open() {
                self.interval_due_ns = self.interval_due_ns.max(self.windows.next_switch_ns());
            }
        }
        Ok(())
    }

    fn close_interval(&mut self, last: bool) -> Result<()> {
        let (health, usage) = self.capture.close_interval(last, self.windows.late_ns)?;
        let totals = &mut self.totals;
        totals.elapsed_ns = self.capture.interval_start_ns - self.start_ns;
        totals.lost_samples += health.lost_samples as u64;
        totals.throttles += health.throttles as u64;
        totals.programs = self.capture.programs.seen;
        (totals.samples, totals.kept_samples) =
            (self.capture.sampler.tally.samples, self.capture.sampler.tally.kept_samples);
        if !last {
            // What reads our standard output may be drawing on the same terminal.
            if self.args.path.as_ref().is_none_or(|path| path.as_os_str() != "-") {
                status::progress(totals, self.output.file_bytes());
            }
            for decision in self.budget.review(&usage) {
                self.record(decision);
            }
        }
        Ok(())
    }

    pub fn record(&mut self, Decision { setting, value, reason }: Decision) {
        let earlier = self.adjustments.iter().position(|adjustment| adjustment.setting == setting);
        match earlier {
            Some(index) => _ = self.adjustments.remove(index),
            None => say!("warning: {reason}"),
        }
        let adjustment = Adjustment {
            time_ns: self.capture.interval_start_ns,
            setting: setting.into(),
            value,
            reason,
        };
        self.capture.sink.rows.push(adjustment.clone());
        self.adjustments.push(adjustment);
    }

    fn adjust(&mut self) -> Result<()> {
        if let Some(online) = self.capture.follow_cpus()? {
            let reason =
                "CPUs went offline or came online; one that came is sampled from the next interval"
                    .into();
            self.record(Decision { setting: "cpus", value: online.to_string(), reason });
        }
        if let Some(decision) = self.capture.follow_frequency(&mut self.budget)? {
            self.record(decision);
        }
        Ok(())
    }

    /// Commits, or rotates, if that is due and the writer is free. An interval has just ended.
    fn flush(&mut self) -> Result<()> {
        let end_ns = self.capture.interval_start_ns;
        let passed = |since_ns, period| {
            end_ns - since_ns + self.interval_ns / 2 >= clock::nanoseconds(period)
        };
        let flush = passed(self.flushed_ns, self.args.flush);
        let rotate =
            self.args.rotate_time.is_some_and(|period| passed(self.manifest.start_ns, period))
                || flush
                    && self
                        .args
                        .rotate_size
                        .is_some_and(|bytes| self.output.next_file_bytes() >= bytes);
        if !(flush || rotate) || self.output.is_behind() {
            return Ok(());
        }
        if rotate {
            self.capture.settle(FILE_PATIENCE_NS)?;
            self.capture.end_file();
            self.manifest = manifest::for_file(
                &self.manifest,
                end_ns,
                self.capture.sampler.described_events(),
            )?;
            self.send(Then::Rotate { next: Box::new(self.manifest.clone()) });
            self.capture.new_file();
            self.budget.new_file();
            let lasting = self.adjustments.iter().filter(|row| !PASSING.contains(&&*row.setting));
            self.capture.sink.rows.of().extend(lasting.cloned());
        }
        self.commit()
    }

    /// An interval has just ended.
    fn commit(&mut self) -> Result<()> {
        self.capture.settle(COMMIT_PATIENCE_NS)?;
        self.flushed_ns = self.capture.interval_start_ns;
        self.send(Then::Commit { end_ns: self.flushed_ns });
        Ok(())
    }

    /// Stops measuring. The measurements are committed before anything slow is waited for.
    pub fn finish(&mut self, reason: StopReason) -> Result<()> {
        self.close_interval(true)?;
        self.commit()?;
        let patient_until_ns = clock::now_ns() + FILE_PATIENCE_NS;
        self.capture.finish_survey();
        self.capture.settle(patient_until_ns - clock::now_ns())?;
        self.capture.end_file();
        self.send(Then::Finish { end_ns: self.capture.interval_start_ns, reason });
        Ok(())
    }
}
