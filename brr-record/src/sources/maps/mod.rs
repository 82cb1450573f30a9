//! The inside of the host's maps: how full they are, and which map and page a sample is in.

mod allowance;
mod directory;
pub mod iterator;
mod occupancy;
mod pages;
mod registers;
mod survey;
mod walks;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

pub use self::pages::KeptPage;
use self::pages::Pages;
pub use self::registers::{Pointers, SAMPLED as SAMPLED_REGISTERS, is_kernel_address};
use self::survey::Survey;
pub use self::walks::Walks;
use super::{Missing, Sink, Source};
use crate::kernel::perf_record::Sample;

/// The session drives one of these as a source, and the tally asks a clone about each sample.
#[derive(Clone)]
pub struct Maps {
    survey: Rc<RefCell<Survey>>,
    pages: Rc<RefCell<Pages>>,
}

impl Maps {
    /// `None` where the kernel refuses the iterator.
    pub fn arm(missing: &mut Missing) -> Option<Self> {
        let explain = |error| {
            let reason = format!(
                "How full the maps are and which pages they use is unknown, and a sample's map is \
                 told from the program's instructions alone. The BPF iterator that reads the maps \
                 needs the kernel's BTF and no lockdown: {error:#}."
            );
            missing.add("map occupancy", reason);
        };
        let survey = Survey::new().map_err(explain).ok()?;
        let pages = Pages::new(rustix::param::page_size() as u64);
        Some(Self { survey: Rc::new(survey.into()), pages: Rc::new(pages.into()) })
    }

    /// Adds what a sample's registers point at. `data_address` is 0 unless the event gave one.
    pub fn resolve(&self, time_ns: i64, sample: &Sample, data_address: u64, into: &mut Pointers) {
        if let Some(registers) = sample.registers().filter(|_| sample.in_kernel)
            && let Some(directory) = self.survey.borrow_mut().directory_at(time_ns)
        {
            into.resolve(directory, time_ns, &registers, data_address);
        }
    }

    /// Offers the pages of a sample that was kept.
    pub fn add_pages(&self, pointers: &Pointers, in_trie_walk: bool, stack_id: i64, cpu: u32) {
        for touch in pointers.touches(in_trie_walk) {
            self.pages.borrow_mut().add(touch, stack_id, cpu);
        }
    }
}

impl Source for Maps {
    fn start(&mut self) -> Result<()> {
        self.survey.borrow_mut().start()
    }

    fn poll_period(&self) -> Option<Duration> {
        self.survey.borrow().poll_period()
    }

    fn poll(&mut self, _sink: &mut Sink) -> Result<()> {
        self.survey.borrow_mut().poll()
    }

    fn stop(&mut self) -> Result<()> {
        self.survey.borrow_mut().stopped = true;
        Ok(())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        self.pages.borrow_mut().add_rows(sink.interval_id, sink.rows.of());
        self.survey.borrow_mut().close_interval(sink)
    }

    fn new_file(&mut self) {
        self.pages.borrow_mut().new_file();
    }
}
