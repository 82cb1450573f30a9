//! Lists the kernel's symbols when modules come or go. That takes about 80 ms, so a thread of
//! its own does it.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::kernel::kallsyms::Listing;
use crate::kernel::procfs;

const PERIOD: Duration = Duration::from_secs(5);

pub struct Modules {
    symbols: Receiver<Listing>,
    /// The thread ends when this is dropped.
    _alive: Sender<()>,
}

/// Each module's name and address.
fn listing() -> Vec<String> {
    let listing = procfs::text("/proc/modules").unwrap_or_default();
    listing.lines().map(|line| line.split(' ').step_by(5).collect()).collect()
}

impl Modules {
    pub fn follow() -> io::Result<Self> {
        let ((outbox, symbols), (alive, lifeline)) = (mpsc::sync_channel(1), mpsc::channel());
        let mut modules = listing();
        std::thread::Builder::new().name("brr-modules".into()).spawn(move || {
            while lifeline.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                if std::mem::replace(&mut modules, listing()) != modules
                    && let Ok(kallsyms) = Listing::read()
                {
                    let _ = outbox.send(kallsyms);
                }
            }
        })?;
        Ok(Self { symbols, _alive: alive })
    }

    pub fn new_symbols(&self) -> Option<Listing> {
        self.symbols.try_recv().ok()
    }
}
