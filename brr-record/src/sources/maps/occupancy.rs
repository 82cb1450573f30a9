//! Turns readings of the maps into rows of `map_occupancy`.

use brr_format::tables::MapOccupancy;

use super::iterator::{Reading, shape};

/// The kernel's allocator puts a pointer before each element of a hash.
const ELEMENT_HEADER_BYTES: u64 = 8;

/// What a map was like when its last row was written, and what has been seen of it since.
struct Earlier {
    id: u32,
    entries: i64,
    written: u64,
    peak_bytes: i64,
}

#[derive(Default)]
pub struct Occupancy {
    /// In order of id.
    earlier: Vec<Earlier>,
    earlier_ns: i64,
    /// The CPUs that a per-CPU map has values for.
    cpus: u64,
    /// Whether some ring got enough since its last row to be worth watching.
    pub has_busy_ring: bool,
}

impl Occupancy {
    pub fn new(cpus: u64) -> Self {
        Self { cpus, ..Self::default() }
    }

    /// Changes count from these readings.
    pub fn start(&mut self, readings: &[Reading], now_ns: i64) {
        self.earlier.clear();
        self.earlier.extend(readings.iter().filter(|map| can_fill(map)).map(|map| Earlier {
            id: map.id,
            entries: map.entries,
            written: map.written,
            peak_bytes: 0,
        }));
        self.earlier_ns = now_ns;
    }

    /// Notes how full the rings are between two rows.
    pub fn glance(&mut self, readings: &[Reading]) {
        for ring in readings.iter().filter(|map| map.shape == shape::RING) {
            let at = self.earlier.binary_search_by_key(&ring.id, |earlier| earlier.id);
            let at = at.unwrap_or_else(|at| {
                self.earlier.insert(at, Earlier::new(ring.id));
                at
            });
            self.earlier[at].peak_bytes = self.earlier[at].peak_bytes.max(ring.entries);
        }
    }

    pub fn add_rows(
        &mut self,
        readings: &[Reading],
        interval_id: i64,
        now_ns: i64,
        rows: &mut Vec<MapOccupancy>,
    ) {
        self.has_busy_ring = false;
        let mut all_earlier = self.earlier.iter().peekable();
        for map in readings.iter().filter(|map| can_fill(map)) {
            while all_earlier.next_if(|earlier| earlier.id < map.id).is_some() {}
            let new = Earlier::new(map.id);
            let earlier = all_earlier.next_if(|earlier| earlier.id == map.id).unwrap_or(&new);
            let count = (map.entries >= 0).then_some(map.entries);
            let mut row = MapOccupancy {
                interval_id,
                map_id: map.id.into(),
                elapsed_ns: now_ns - self.earlier_ns,
                bytes: bytes(map, self.cpus).map(|bytes| bytes as i64),
                ..MapOccupancy::default()
            };
            if map.shape == shape::RING {
                let (written, size) = (map.written.wrapping_sub(earlier.written), map.data.bytes);
                row.written_bytes = Some(written as i64);
                // The reader sets its own position, to anything that it likes.
                row.peak_bytes = count.map(|now| now.max(earlier.peak_bytes).min(size as i64));
                self.has_busy_ring |= written >= size / 4;
            } else {
                row.entries = count;
                row.entries_change =
                    count.filter(|_| earlier.entries >= 0).map(|now| now - earlier.entries);
            }
            rows.push(row);
        }
        self.start(readings, now_ns);
    }
}

impl Earlier {
    /// A map that did not exist yet.
    fn new(id: u32) -> Self {
        Self { id, entries: 0, written: 0, peak_bytes: 0 }
    }
}

fn can_fill(map: &Reading) -> bool {
    matches!(map.shape, shape::HASH | shape::TRIE | shape::QUEUE | shape::RING)
}

/// The sum that recent kernels show as `memlock`. Asking them takes four system calls a map, and
/// older ones answer with the declared size.
fn bytes(map: &Reading, cpus: u64) -> Option<u64> {
    let fixed = map.head.bytes + map.index.bytes + map.data.bytes;
    let per_cpu = u64::from(map.per_cpu_bytes) * cpus;
    if map.entry_bytes == 0 {
        return Some(fixed + per_cpu * u64::from(map.max_entries));
    }
    let headers = match (map.shape, per_cpu) {
        (shape::TRIE, _) => 0,
        (_, 0) => ELEMENT_HEADER_BYTES,
        // A second allocation holds the pointer to the values.
        _ => 3 * ELEMENT_HEADER_BYTES,
    };
    let entries = u64::try_from(map.entries).ok()?;
    Some(fixed + entries * (u64::from(map.entry_bytes) + headers + per_cpu))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(id: u32, entries: i64) -> Reading {
        Reading { id, shape: shape::HASH, entries, entry_bytes: 56, ..Reading::default() }
    }

    fn ring(written: u64, unread: i64) -> Reading {
        let data = brr_bpf::maps::range { start: 0, bytes: 4096 };
        Reading { id: 1, shape: shape::RING, entries: unread, written, data, ..Reading::default() }
    }

    #[test]
    fn changes_count_from_the_last_reading_and_a_new_map_from_nothing() {
        let (mut occupancy, mut rows) = (Occupancy::new(1), Vec::new());
        occupancy.start(&[hash(1, 5), hash(2, 10), hash(3, -1)], 100);
        occupancy.add_rows(&[hash(2, 7), hash(3, -1), hash(4, 2)], 0, 150, &mut rows);
        let found: Vec<_> = rows
            .iter()
            .map(|row| (row.map_id, row.entries, row.entries_change, row.bytes))
            .collect();
        let expected = [
            (2, Some(7), Some(-3), Some(7 * 64)),
            (3, None, None, None),
            (4, Some(2), Some(2), Some(2 * 64)),
        ];
        assert_eq!(found, expected);
        assert!(rows.iter().all(|row| row.elapsed_ns == 50));
    }

    #[test]
    fn a_ring_has_the_peak_of_its_own_interval() {
        let (mut occupancy, mut rows) = (Occupancy::new(1), Vec::new());
        occupancy.start(&[ring(1000, 0)], 0);
        occupancy.glance(&[ring(4000, 3000)]);
        occupancy.add_rows(&[ring(5000, 16)], 0, 1, &mut rows);
        assert!(occupancy.has_busy_ring);
        occupancy.add_rows(&[ring(5008, 8)], 1, 2, &mut rows);
        assert!(!occupancy.has_busy_ring);
        let found: Vec<_> = rows.iter().map(|row| (row.written_bytes, row.peak_bytes)).collect();
        assert_eq!(found, [(Some(4000), Some(3000)), (Some(8), Some(8))]);
    }
}
