//! A row of `samples` while it waits for the writer. Thousands do whenever the disk is slow.

use std::borrow::Cow;
use std::num::NonZeroU64;

use brr_format::Pending;
use brr_format::tables::Sample;

/// It takes under two thirds of the room of the row.
pub struct KeptSample {
    pub time_ns: i64,
    pub interval_id: i64,
    pub period: i64,
    pub stack_id: i64,
    pub data_address: Option<NonZeroU64>,
    pub cpu: u32,
    /// The kernel's -1, for a process that has exited, stays negative.
    pub pid: i32,
    pub tid: i32,
    pub event: u32,
    pub stats_on: bool,
    pub bpf_command: Option<u8>,
}

impl Pending for KeptSample {
    type Row = Sample;

    fn rows(pending: &[Self]) -> Cow<'_, [Sample]> {
        let row = |kept: &Self| Sample {
            time_ns: kept.time_ns,
            interval_id: kept.interval_id,
            cpu: kept.cpu.into(),
            pid: kept.pid.into(),
            tid: kept.tid.into(),
            event_id: kept.event.into(),
            period: kept.period,
            stack_id: kept.stack_id,
            stats_on: kept.stats_on,
            bpf_command: kept.bpf_command.map(i64::from),
            data_address: kept.data_address.map(|address| address.get() as i64),
        };
        pending.iter().map(row).collect()
    }
}
