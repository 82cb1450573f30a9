//! The inside of maps: how full they are, which one a sample is in, and what their pages cost.

mod exact;
mod occupancy;

use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    [exact::trials(), occupancy::trials()].into_iter().flatten().collect()
}
