//! What the other threads tell the survey thread.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::kernel::clock;

/// Beyond this many, the processes that loaded programs wait for a thorough survey.
const MOST_LOADERS: usize = 1024;

pub struct Control {
    inbox: Mutex<Inbox>,
    bell: Condvar,
    /// When all looking must end: never, until the recording does.
    cutoff_ns: AtomicI64,
    may_load: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    loaders: BTreeSet<u32>,
    /// Whether there is a reason to survey soon. More of them wake nobody.
    has_news: bool,
}

/// Asked between the steps of all work that grows with the host.
#[derive(Clone, Copy)]
pub struct Deadline<'a> {
    cutoff_ns: &'a AtomicI64,
    own_ns: i64,
}

impl Default for Control {
    fn default() -> Self {
        let (inbox, bell, may_load) = Default::default();
        Self { inbox, bell, cutoff_ns: i64::MAX.into(), may_load }
    }
}

impl Control {
    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn loaded(&self, pid: u32) {
        let mut inbox = self.inbox();
        if inbox.loaders.len() < MOST_LOADERS {
            inbox.loaders.insert(pid);
        }
        drop(inbox);
        self.news();
    }

    pub fn news(&self) {
        if !std::mem::replace(&mut self.inbox().has_news, true) {
            self.bell.notify_one();
        }
    }

    /// The processes that loaded programs, if there has been news since this was last called.
    pub fn take_news(&self) -> Option<BTreeSet<u32>> {
        let mut inbox = self.inbox();
        std::mem::take(&mut inbox.has_news).then(|| std::mem::take(&mut inbox.loaders))
    }

    pub fn allow_loading(&self) {
        self.may_load.store(true, Relaxed);
    }

    /// Whether a program that we load now will be known as ours.
    pub fn may_load(&self) -> bool {
        self.may_load.load(Relaxed)
    }

    pub fn finish_by(&self, cutoff_ns: i64) {
        let _not_between_check_and_wait = self.inbox();
        self.cutoff_ns.fetch_min(cutoff_ns, Relaxed);
        self.bell.notify_one();
    }

    pub fn is_finishing(&self) -> bool {
        self.cutoff_ns.load(Relaxed) != i64::MAX
    }

    pub fn deadline(&self) -> Deadline<'_> {
        Deadline { cutoff_ns: &self.cutoff_ns, own_ns: i64::MAX }
    }

    /// Sleeps until the recording ends or a time comes, which depends on whether there is news.
    /// Returns whether there is.
    pub fn wait(&self, until_ns: impl Fn(bool) -> i64) -> bool {
        let mut inbox = self.inbox();
        loop {
            let left_ns = until_ns(inbox.has_news).saturating_sub(clock::now_ns());
            if left_ns <= 0 || self.is_finishing() {
                return inbox.has_news;
            }
            let woken = self.bell.wait_timeout(inbox, Duration::from_nanos(left_ns as u64));
            inbox = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Deadline<'_> {
    pub fn never() -> Self {
        static NEVER: AtomicI64 = AtomicI64::new(i64::MAX);
        Self { cutoff_ns: &NEVER, own_ns: i64::MAX }
    }

    /// The earlier of this deadline and a time from now.
    pub fn within(self, length_ns: i64) -> Self {
        Self { own_ns: self.own_ns.min(clock::now_ns() + length_ns), ..self }
    }

    pub fn has_passed(self) -> bool {
        let end_ns = self.own_ns.min(self.cutoff_ns.load(Relaxed));
        end_ns != i64::MAX && clock::now_ns() >= end_ns
    }

    /// The items that there is time for.
    pub fn limit<I: IntoIterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        items.into_iter().take_while(move |_| !self.has_passed())
    }
}
