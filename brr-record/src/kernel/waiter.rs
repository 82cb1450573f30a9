//! Sleeps until a descriptor has news, another thread calls, or a time comes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};

use super::clock;

/// Edge-triggered: a ring that was not drained to its end, or whose CPU went away, must not keep
/// its reader spinning. A descriptor is forgotten when it is closed.
pub struct Waiter {
    epoll: OwnedFd,
    bell: OwnedFd,
}

impl Waiter {
    pub fn new() -> io::Result<Self> {
        let waiter = Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        };
        waiter.watch(&waiter.bell)?;
        Ok(waiter)
    }

    pub fn watch(&self, fd: impl AsFd) -> io::Result<()> {
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
        Ok(epoll::add(&self.epoll, fd, epoll::EventData::new_u64(0), flags)?)
    }

    pub fn wake(&self) {
        // Fails only when the count is at its maximum.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// The wait is rounded up to whole milliseconds, and may end early for no reason.
    pub fn wait_until(&self, deadline_ns: i64) {
        let left = deadline_ns.saturating_sub(clock::now_ns()).clamp(0, 3600 * clock::SECOND);
        let timeout = Timespec { tv_sec: left / clock::SECOND, tv_nsec: left % clock::SECOND };
        let mut events = [const { std::mem::MaybeUninit::<epoll::Event>::uninit() }; 256];
        let _ = epoll::wait(&self.epoll, &mut events, Some(&timeout));
    }
}
