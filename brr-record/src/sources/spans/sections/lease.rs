//! Keeps an object's sections on for as long as the recorder lives.
//!
//! Nothing that a program can test cheaply depends on a descriptor of ours. So the control map has
//! a deadline, and a thread that does nothing else keeps moving it on.

use std::mem::offset_of;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use brr_bpf::sections::brr_control;
use libbpf_rs::{MapCore, MapFlags, MapHandle};

use crate::kernel::clock;

/// How long sections stay on after the recorder has last been heard of.
pub const LEASE_NS: i64 = 2 * clock::SECOND;
const RENEWAL: Duration = Duration::from_millis(200);
pub const ONLY_KEY: [u8; 4] = [0; 4];

struct Held {
    map: MapHandle,
    /// The map's one value, and where the deadline is in it.
    value: Vec<u8>,
    deadline_offset: usize,
    deadline_ns: i64,
    lapsed: bool,
}

impl Held {
    fn store(&mut self, deadline_ns: i64) -> Result<()> {
        self.deadline_ns = deadline_ns;
        self.value[self.deadline_offset..][..8].copy_from_slice(&deadline_ns.to_ne_bytes());
        Ok(self.map.update(&ONLY_KEY, &self.value, MapFlags::ANY)?)
    }

    fn renew(&mut self) -> Result<()> {
        let old_ns = self.deadline_ns;
        self.store(clock::now_ns() + LEASE_NS)?;
        self.lapsed |= old_ns < clock::now_ns();
        Ok(())
    }
}

pub struct Lease(Arc<Mutex<Held>>);

fn lock(held: &Mutex<Held>) -> MutexGuard<'_, Held> {
    held.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lease {
    /// `value` has all gates shut, and `brr_control` at `control_offset`.
    pub fn take(map: MapHandle, value: Vec<u8>, control_offset: usize) -> Result<Self> {
        let deadline_offset = control_offset + offset_of!(brr_control, lease_ns);
        let mut held = Held { map, value, deadline_offset, deadline_ns: i64::MAX, lapsed: false };
        held.renew()?;
        let lease = Self(Arc::new(Mutex::new(held)));
        let weak = Arc::downgrade(&lease.0);
        let renew = move || {
            let held = weak.upgrade()?;
            let mut held = lock(&held);
            (held.deadline_ns != 0).then(|| held.renew())
        };
        std::thread::Builder::new().name("lease".into()).spawn(move || {
            while renew().is_some() {
                std::thread::sleep(RENEWAL);
            }
        })?;
        Ok(lease)
    }

    pub fn write(&self, value: Vec<u8>) -> Result<()> {
        let mut held = lock(&self.0);
        held.value = value;
        held.renew()
    }

    /// Whether the deadline has passed since this was last asked.
    pub fn lapsed(&self) -> bool {
        std::mem::take(&mut lock(&self.0).lapsed)
    }
}

/// The next recorder need not wait.
impl Drop for Lease {
    fn drop(&mut self) {
        _ = lock(&self.0).store(0);
    }
}
