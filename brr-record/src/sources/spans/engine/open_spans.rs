//! Clears away the begins whose end will not come, and counts them as unmatched.

use std::mem::offset_of;

use brr_bpf::spans::{frame, frame_key, frame_state, pairing, slot};
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use rustc_hash::FxHashSet;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{Engine, slots_offset};
use crate::kernel::object::Plain;
use crate::sources::spans::tally::Tally;

impl Engine {
    /// Those of threads and processes that are gone, and the oldest when room runs short.
    pub fn sweep(&self, tallies: &mut [Tally]) {
        let read = |key: Vec<u8>| {
            let value = self.frames.lookup(&key, MapFlags::ANY).ok()??;
            Some((frame_key::from_bytes(&key), frame::from_bytes(&value)))
        };
        let mut open: Vec<_> = keys(&self.frames).into_iter().filter_map(read).collect();
        open.retain(|(_, frame)| frame.state != frame_state::FRAME_FREE.0);
        let mut dropped: Vec<_> =
            open.extract_if(.., |(key, frame)| is_orphan(key, frame)).collect();
        let room = self.frames.max_entries() as usize;
        if open.len() > room / 2 {
            open.sort_unstable_by_key(|(_, frame)| frame.start_ns);
            dropped.extend(open.drain(..open.len() - room / 8));
        }
        dropped.iter().for_each(|(key, _)| self.drop_frame(key.bytes(), tallies));
    }

    /// All of them. The engine must be off.
    pub fn clear(&self, tallies: &mut [Tally]) {
        keys(&self.frames).iter().for_each(|key| self.drop_frame(key, tallies));
        for key in keys(&self.threads) {
            let Ok(Some(thread)) = self.threads.lookup_and_delete(&key) else { continue };
            let slots =
                thread[slots_offset(&self.layout)..].chunks(self.layout.slot_bytes as usize);
            for (slot, tally) in slots.zip(&mut *tallies) {
                count(&slot[offset_of!(slot, frame)..], tally);
            }
        }
    }

    fn drop_frame(&self, key: &[u8], tallies: &mut [Tally]) {
        let tally = tallies.get_mut(frame_key::from_bytes(key).probe as usize);
        if let (Ok(Some(frame)), Some(tally)) = (self.frames.lookup_and_delete(key), tally) {
            count(&frame, tally);
        }
    }
}

/// The kernel starts over when the key last returned is gone, so the walk is capped. A batch would
/// be quicker, but tracepoints are skipped on this CPU for as long as one takes.
fn keys(map: &MapHandle) -> FxHashSet<Vec<u8>> {
    map.keys().take(2 * map.max_entries() as usize).collect()
}

fn is_orphan(key: &frame_key, frame: &frame) -> bool {
    let owner = match key.pairing {
        pairing::PAIR_KEY => return false,
        pairing::PAIR_PROCESS_KEY | pairing::PAIR_GOROUTINE_CALL => frame.pid,
        _ => frame.tid,
    };
    Pid::from_raw(owner as i32).is_some_and(|owner| test_kill_process(owner) == Err(Errno::SRCH))
}

fn count(frame: &[u8], tally: &mut Tally) {
    let frame = frame::from_bytes(frame);
    if [frame_state::FRAME_MEASURED.0, frame_state::FRAME_SKIPPED.0].contains(&frame.state) {
        tally.process(Some(frame.pid)).unmatched_begins += 1;
    }
}
