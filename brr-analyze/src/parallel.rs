//! Work side by side, and values that several threads may ask for at once.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, Scope, ScopedJoinHandle};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

/// DataFusion's planner recurses, and is used to a main thread's stack.
const STACK_BYTES: usize = 8 << 20;

/// Does the work for each of a few items on a thread of its own. The results are in their order.
pub fn each<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let threads = items.into_iter().map(|item| start(scope, move || work(item)));
        threads.collect::<Result<Vec<_>>>()?.into_iter().map(join).collect()
    })
}

pub fn both<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let (first, second) = (start(scope, first)?, second());
        Ok((join(first), second))
    })
}

fn start<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let builder = thread::Builder::new().stack_size(STACK_BYTES);
    builder.spawn_scoped(scope, work).context("cannot start threads")
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// A value that the first thread to want it makes, while the others wait. After a failure, the
/// next one tries.
pub struct Once<T> {
    value: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), making: Mutex::default() }
    }
}

impl<T> Once<T> {
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let _making = self.making.lock().unwrap_or_else(PoisonError::into_inner);
        match self.value.get() {
            Some(value) => Ok(value),
            None => make().map(|value| self.value.get_or_init(|| value)),
        }
    }
}

/// A [`Once`] for each name. Work may ask for other names, but none may depend on itself.
#[derive(Default)]
pub struct OnceByName(Mutex<FxHashMap<String, Arc<Once<()>>>>);

impl OnceByName {
    pub fn run(&self, name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let once = all.entry(name.into()).or_default().clone();
        drop(all);
        once.get(work).copied()
    }
}
