//! Which maps and pages the samples were in, and what a page walk costs.

crate::schema::tables! {
    /// The maps that the registers pointed at in all samples of a stack. Samples with the same
    /// frames and other maps have another `stack_id`. A register can be left over from earlier
    /// work, so these are not all maps that were being used. The registers are never stored.
    pointed_maps: struct PointedMap {
        /// The stack.
        stack_id: i64 => Keep | rising,
        /// The map.
        map_id: i64 => Keep,
        /// Whether a register pointed at one of its elements or values, and not only at the map
        /// itself or at its buckets.
        in_data: bool => Keep,
    }

    /// A random selection of the places in maps that the registers pointed at, in the samples of
    /// the first event. How often a page comes up again shows how many are in use. Values that
    /// take 4 KiB or less in all are left out.
    page_samples: struct PageSample {
        /// The interval.
        interval_id: i64 => Keep,
        /// The sample's stack.
        stack_id: i64 => Keep,
        /// The map. Null where the address does not tell: for a per-CPU value or a trie's node.
        map_id: Option<i64> => Keep,
        /// `index` (buckets, pointers to per-CPU values, a ring's positions), `data` (elements or
        /// values allocated together), `slab` (elements allocated one by one) or `per_cpu`.
        part: std::borrow::Cow<'static, str> => Keep,
        /// For `per_cpu` and `index`, the CPU.
        cpu: Option<i64> => Keep,
        /// A number that stands for the page within that part. It is a hash with a key that is
        /// not stored, so it gives away neither an address nor an array's index.
        page: i64 => Keep | rising,
        /// A number that stands for the 64-byte cache line within the page.
        line: i64 => Keep,
    }

    /// How long one read at a random place takes on the host, when each read waits for the one
    /// before. `--tlb` measures it where the CPU cannot count TLB misses.
    walk_costs: struct WalkCost {
        /// The size of the test, in base pages.
        pages: i64 => Keep,
        /// Picoseconds for a read of one of that many cache lines that lie next to each other.
        packed_ps: i64 => Keep,
        /// The same with each line on a page of its own. The difference is the page walk's cost.
        spread_ps: i64 => Keep,
        /// The same for all lines of that many pages.
        dense_ps: i64 => Keep,
    }
}
