//! Puts maps' ids back into translated code whose constants are blinded.
//!
//! In a dump, the kernel replaces each map's address with its id. Under `bpf_jit_harden` it has
//! split those loads up, no longer finds them, and leaves the addresses in.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use brr_format::addresses::{BLINDED_WIDE, is_kernel_address};

use crate::sources::maps::iterator::{self, Reading};

const PSEUDO_MAP: u8 = 1;
const PSEUDO_MAP_VALUE: u8 = 2;
/// The slots that hold the upper and the lower half. The key of each is in the slot after it.
const HALVES: [usize; 2] = [0, 4];

/// Where the maps were at the latest look, by id. A map never moves.
static PLACES: Mutex<Option<HashMap<u32, Reading>>> = Mutex::new(None);

/// Marks each load of one of the maps as the kernel marks a plain one. The maps must be alive.
/// Where the kernel does not say where they are, the loads stay without a map.
pub fn name_maps(code: &mut [u8], map_ids: &[u32]) {
    let slots = code.as_chunks_mut::<8>().0;
    let loads = slots.windows(BLINDED_WIDE.len()).enumerate();
    let loads: Vec<_> = loads.filter_map(|(at, slots)| Some((at, address(slots)?))).collect();
    if loads.is_empty() {
        return;
    }
    let mut places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    let places = places.get_or_insert_default();
    if map_ids.iter().any(|id| !places.contains_key(id)) {
        let all = iterator::readings().unwrap_or_default();
        *places = all.into_iter().map(|map| (map.id, map)).collect();
    }
    for (at, address) in loads {
        let found = map_ids.iter().filter_map(|id| places.get(id)).find_map(|map| {
            let offset = address.checked_sub(map.data.start).filter(|&at| at < map.data.bytes);
            let value = offset.map(|offset| (PSEUDO_MAP_VALUE, [offset as u32, map.id]));
            (address == map.head.start).then_some((PSEUDO_MAP, [0, map.id])).or(value)
        });
        let Some((mark, halves)) = found else { continue };
        slots[at][1] |= mark << 4;
        for (index, half) in HALVES.into_iter().zip(halves) {
            slots[at + index][4..].copy_from_slice(&half.to_ne_bytes());
            slots[at + index + 1][4..].fill(0);
        }
    }
}

/// The kernel address that these slots load, if they are a blinded 16-byte load of one.
fn address(slots: &[[u8; 8]]) -> Option<u64> {
    slots.iter().map(|slot| slot[0]).eq(BLINDED_WIDE).then_some(())?;
    let immediate = |index: usize| u64::from_le_bytes(slots[index]) >> 32;
    let [upper, lower] = HALVES.map(|index| immediate(index) ^ immediate(index + 1));
    Some(upper << 32 | lower).filter(|&value| is_kernel_address(value))
}
