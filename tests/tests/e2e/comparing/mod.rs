//! Recordings beside each other, and in other tools.

mod diff;

use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    diff::trials()
}
