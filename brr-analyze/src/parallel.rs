//! Work side by side, and values that several threads may ask for at once.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::thread::{self, Scope, ScopedJoinHandle};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

/// DataFusion's planner recurses, and is used to a main thread's stack.
pub const STACK_BYTES: usize = 8 << 20;
/// With this many items for each core, the cores stay about equally busy.
const ITEMS_PER_CORE: usize = 4;

thread_local! {
    /// Whether every core has a thread like this one, so that more threads would gain nothing.
    static IS_ONE_OF_ALL: Cell<bool> = const { Cell::new(false) };
}

pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Does the work for each of a few items on a thread of its own, and for the last on this one. The
/// results are in their order.
pub fn each<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if IS_ONE_OF_ALL.get() {
        return items.into_iter().map(work).collect();
    }
    let (mut items, work) = (Vec::from_iter(items), &work);
    let own = items.pop();
    thread::scope(|scope| {
        let threads = items.into_iter().map(|item| start(scope, move || work(item)));
        let (threads, own) = (threads.collect::<Result<Vec<_>>>()?, own.map(work));
        threads.into_iter().map(join).chain(own).collect()
    })
}

pub fn both<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> Result<(A, B)> {
    if IS_ONE_OF_ALL.get() {
        return Ok((first(), second()));
    }
    thread::scope(|scope| {
        let (first, second) = (start(scope, first)?, second());
        Ok((join(first), second))
    })
}

/// Does work that can itself use all cores, for any number of items. A few take turns, and many are
/// shared out among the cores. The results are in their order, and the error is the first item's
/// that has one.
pub fn spread<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if !are_many(items.len()) || IS_ONE_OF_ALL.get() {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let shares = each(0..cores(), |_| {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(result) = items.get(index).map(|item| among(items.len(), || work(item)))
            else {
                break;
            };
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
        Ok(done)
    })?;
    let mut results = Vec::from_iter(shares.into_iter().flatten());
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

fn are_many(items: usize) -> bool {
    items >= ITEMS_PER_CORE * cores()
}

/// Does the work for one of so many items that are shared out among the cores. If they are many, it
/// starts no threads of its own.
pub fn among<T>(items: usize, work: impl FnOnce() -> T) -> T {
    let was_one_of_all = IS_ONE_OF_ALL.replace(are_many(items) || IS_ONE_OF_ALL.get());
    let result = work();
    IS_ONE_OF_ALL.set(was_one_of_all);
    result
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
pub struct OnceByName<T>(Mutex<FxHashMap<String, Arc<Once<T>>>>);

impl<T> Default for OnceByName<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> OnceByName<T> {
    pub fn get(&self, name: &str, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let once = all.entry(name.into()).or_default().clone();
        drop(all);
        once.get(make).cloned()
    }

    /// The value, if it has been made.
    pub fn made(&self, name: &str) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(name)?.value.get().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_items_keep_their_order_and_start_no_threads_of_their_own() {
        let items = Vec::from_iter(0..100 * cores());
        let work = |&item: &usize| {
            let own = thread::current().id();
            assert_eq!(each([0, 1], |_| Ok(thread::current().id()))?, [own, own]);
            Ok(item)
        };
        assert_eq!(spread(&items, work).unwrap(), items);
        let failing = |item: &usize| if *item < 7 { Ok(()) } else { anyhow::bail!("{item}") };
        assert_eq!(spread(&items, failing).unwrap_err().to_string(), "7");
    }
}
