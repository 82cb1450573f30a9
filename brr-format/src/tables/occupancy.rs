//! How full the maps are.

crate::schema::tables! {
    /// The state of each hash, trie, queue, stack and ring buffer at the end of an interval. Other
    /// maps have a fixed size, which is in `maps`. On a host with thousands of maps, some
    /// intervals have no rows, so that reading them stays cheap.
    map_occupancy: struct MapOccupancy {
        /// The interval.
        interval_id: i64 => Keep | rising,
        /// The map.
        map_id: i64 => Keep | rising,
        /// The time since the previous reading, which is what the row's changes are measured over.
        elapsed_ns: i64 => Keep,
        /// The entries that it holds. Null for a ring buffer, and where the kernel keeps no exact
        /// count, as for most hashes before Linux 6.6.
        entries: Option<i64> => Keep,
        /// How many more entries it holds than at the previous reading. A new map starts from 0.
        entries_change: Option<i64> => Keep,
        /// The memory that it takes, without the allocator's padding or a trie's inner nodes.
        /// Null when that depends on a count that the kernel does not keep.
        bytes: Option<i64> => Keep,
        /// The bytes written to a ring buffer, with the 8-byte header of each record.
        written_bytes: Option<i64> => Keep,
        /// The most unread bytes seen in a ring buffer. A busy ring is looked at up to ten times
        /// a second, so a shorter burst can be missed.
        peak_bytes: Option<i64> => Keep,
    }
}
