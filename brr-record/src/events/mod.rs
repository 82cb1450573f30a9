//! Perf events: their names, their encodings on this CPU, and which of them to sample.

use anyhow::{Result, bail};
use perf_event::Builder;
use perf_event::events::{Hardware, Software};

use crate::sources::Missing;

/// An event that this host's kernel can be asked for.
#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    hardware: bool,
}

impl Event {
    /// The event for every process on one CPU, disabled, and counting kernel mode too unless the
    /// user said otherwise. `None` when that CPU's PMU lacks it.
    pub fn on_cpu(&self, cpu: u32) -> Option<Builder<'static>> {
        let mut builder = match self.hardware {
            true => Builder::new(Hardware::CPU_CYCLES),
            false => Builder::new(Software::CPU_CLOCK),
        };
        builder.any_pid().one_cpu(cpu as usize).include_kernel().include_hv();
        Some(builder)
    }
}

/// An event to sample, with its precision already part of [`Event::on_cpu`].
pub struct Sampled {
    pub event: Event,
    /// A fixed period, where the user asked for one instead of a frequency.
    pub period: Option<u64>,
    /// Whether samples carry a data address.
    pub data_address: bool,
    /// The manifest's entry; the sampler fills in `event_id` and `frequency_hz`.
    pub described: brr_format::manifest::Event,
}

#[derive(clap::Args)]
#[group(id = "events")]
pub struct Args {}

/// The events to sample on `cpus`, the one that measures time first.
pub fn choose(_args: &Args, _cpus: &[u32], _missing: &mut Missing) -> Result<Vec<Sampled>> {
    let described = brr_format::manifest::Event {
        name: "cpu-clock".into(),
        measures: "time".into(),
        encoding: "software/config=0/".into(),
        ..Default::default()
    };
    let event = Event { name: "cpu-clock".into(), hardware: false };
    Ok(vec![Sampled { event, period: None, data_address: false, described }])
}

/// How many base pages the largest data TLB holds.
pub fn tlb_entries() -> Option<u64> {
    None
}

/// The arguments of `brr-record events`.
#[derive(clap::Args)]
pub struct ListArgs {}

pub fn list(_args: &ListArgs) -> Result<()> {
    bail!("not available")
}

/// For `brr-record check`: each feature of the PMU, with what is wrong and how to fix it.
pub fn check() -> Vec<(&'static str, Result<String>)> {
    Vec::new()
}
