//! Mangled names, generics, traits, and panics that unwind through timed functions.

use std::hint::black_box;
use std::panic;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(1);
static DROPPED: AtomicU32 = AtomicU32::new(0);

mod store {
    use super::*;

    #[inline(never)]
    pub fn lookup<T: Into<u64>>(key: T) -> u64 {
        std::thread::sleep(NAP);
        black_box(key.into())
    }

    pub struct Table(pub u32);

    impl Table {
        #[inline(never)]
        pub fn scan(&self) -> u32 {
            std::thread::sleep(NAP);
            black_box(self.0 + 1)
        }
    }

    pub trait Compact {
        fn compact(&self) -> u32;
    }

    impl Compact for Table {
        #[inline(never)]
        fn compact(&self) -> u32 {
            std::thread::sleep(NAP);
            black_box(self.0 + 2)
        }
    }
}

/// Ends in a jump, through the global offset table, to the standard library.
#[inline(never)]
fn ends_in_sleep(time: Duration) {
    std::thread::sleep(time)
}

#[inline(always)]
fn always_inlined() {
    nap(black_box(NAP));
}

#[inline(never)]
fn nap(time: Duration) {
    std::thread::sleep(time + Duration::from_nanos(1))
}

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

#[inline(never)]
fn may_panic(really: bool) {
    let _guard = Guard;
    std::thread::sleep(NAP);
    assert!(!really);
}

#[inline(never)]
fn recovers(really: bool) -> bool {
    panic::catch_unwind(|| may_panic(really)).is_err()
}

fn case(names: &[(&str, u32, u32)], times: u32, run: impl Fn(u32)) {
    let began = Instant::now();
    (0..black_box(times)).for_each(run);
    for (name, calls, unwound) in names {
        println!("{name}\t{calls}\t{unwound}\t{}\t{}", NAP.as_nanos(), began.elapsed().as_nanos());
    }
}

fn main() {
    use store::Compact;
    panic::set_hook(Box::new(|_| {}));
    case(&[("store::lookup", 8, 0)], 4, |i| {
        store::lookup(i);
        store::lookup(i as u8);
    });
    case(&[("Table::scan", 3, 0)], 3, |i| _ = store::Table(i).scan());
    case(&[("Table::compact", 5, 0), ("Compact::compact", 5, 0)], 5, |i| {
        store::Table(i).compact();
    });
    case(&[("ends_in_sleep", 6, 0)], 6, |_| ends_in_sleep(black_box(NAP)));
    case(&[("always_inlined", 7, 0)], 7, |_| always_inlined());
    case(&[("may_panic", 6, 3), ("calls::recovers", 9, 0)], 9, |i| {
        assert_eq!(recovers(i % 3 == 0), i % 3 == 0)
    });
    assert_eq!(DROPPED.load(Ordering::Relaxed), 9);
}
