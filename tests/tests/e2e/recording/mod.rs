//! The recorder and the analyzer together, held to workloads whose truth is known.

mod workloads;

use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    [workloads::trials()].into_iter().flatten().collect()
}
