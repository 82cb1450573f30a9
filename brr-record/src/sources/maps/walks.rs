//! Measures what page walks cost on this host, for a CPU that cannot count them.
//!
//! The same number of cache lines is read at random, once packed together and once with each on a
//! page of its own. The caches hold both equally well, so the difference is the TLB's.

use std::hint::black_box;

use anyhow::{Context, Result};
use brr_format::tables::WalkCost;
use memmap2::{Advice, MmapMut};

use crate::kernel::clock;
use crate::sources::{Sink, Source};

/// Several times what the largest TLBs reach with pages of 4 KiB.
const MEMORY_BYTES: usize = 64 << 20;
const LINE_BYTES: usize = 64;
const FEWEST_PAGES: usize = 32;
/// Rounds are short and the median counts, so that an interrupt or a preemption does not.
const ROUNDS: usize = 9;
const READS: usize = 2048;
/// It is odd, so that pages which follow each other still fall on all sets of the caches.
const STRIDE: usize = 6151;

/// Gives each file the one measurement.
pub struct Walks {
    costs: Vec<WalkCost>,
    is_written: bool,
}

impl Walks {
    pub fn measure() -> Result<Self> {
        let mut memory = MmapMut::map_anon(MEMORY_BYTES)
            .context("--tlb cannot get the 64 MiB with which it measures page walks")?;
        // A kernel without huge pages refuses this, and has no need of it.
        let _ = memory.advise(Advice::NoHugePage);
        let page_bytes = rustix::param::page_size();
        // A page that was only read would be the kernel's one page of zeros.
        for page in scattered(MEMORY_BYTES / page_bytes) {
            *black_box(&mut memory[page * page_bytes]) = 0;
        }

        let lines_per_page = page_bytes / LINE_BYTES;
        let sizes = std::iter::successors(Some(FEWEST_PAGES), |pages| Some(pages * 2));
        let measure = |pages| WalkCost {
            pages: pages as i64,
            packed_ps: read_ps(&memory, pages, |line| line * LINE_BYTES),
            spread_ps: read_ps(&memory, pages, |line| {
                line * page_bytes + (line & (lines_per_page - 1)) * LINE_BYTES
            }),
            dense_ps: read_ps(&memory, pages * lines_per_page, |line| line * LINE_BYTES),
        };
        let costs = sizes.take_while(|pages| pages * page_bytes <= MEMORY_BYTES).map(measure);
        Ok(Self { costs: costs.collect(), is_written: false })
    }
}

/// Each of so many pages once, with neighbours far apart. `pages` is a power of two.
///
/// Pages that are first touched in order often lie in order in physical memory. If that run happens to
/// be aligned, an AMD CPU holds several in one entry of its TLB, and walks seem to cost next to nothing.
fn scattered(pages: usize) -> impl Iterator<Item = usize> {
    (0..pages).map(move |turn| turn * STRIDE % pages)
}

/// The time of one read of a random line, when each read waits for the one before.
fn read_ps(memory: &[u8], lines: usize, offset: impl Fn(usize) -> usize) -> i64 {
    let warming: usize = (0..2 * lines).map(|line| usize::from(memory[offset(line % lines)])).sum();
    let (mut zero, mut random, mut offsets) = (warming, 1u64, vec![0; READS]);
    let mut rounds = [0; ROUNDS].map(|_| {
        offsets.fill_with(|| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            offset((random >> 33) as usize % lines)
        });
        let start_ns = clock::now_ns();
        for at in &offsets {
            zero = memory[at + zero].into();
        }
        black_box(zero);
        (clock::now_ns() - start_ns) * 1000 / READS as i64
    });
    rounds.sort_unstable();
    rounds[ROUNDS / 2]
}

impl Source for Walks {
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        if !std::mem::replace(&mut self.is_written, true) {
            sink.rows.of().extend(self.costs.iter().cloned());
        }
        Ok(())
    }

    fn new_file(&mut self) {
        self.is_written = false;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_page_is_touched_once_and_long_after_its_neighbours() {
        for pages in [MEMORY_BYTES >> 12, MEMORY_BYTES >> 16] {
            let mut turns = vec![None; pages];
            scattered(pages).enumerate().for_each(|(turn, page)| turns[page] = Some(turn));
            let turns: Vec<_> = turns.into_iter().map(Option::unwrap).collect();
            assert!(turns.windows(2).all(|pair| pair[0].abs_diff(pair[1]) >= 64));
            let colours: HashSet<_> = turns[..16].iter().map(|turn| turn % 16).collect();
            assert_eq!(colours.len(), 16);
        }
    }
}
