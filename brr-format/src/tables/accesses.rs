//! What the analyzer concluded from `code`, for a copy that leaves the code out.

crate::schema::tables! {
    /// Which native instructions work on which map: a row for each map that an instruction may
    /// use. The recorder leaves this table empty. A shared copy has it, so that its samples keep
    /// their maps when the code is gone.
    accesses: struct Access {
        /// The function.
        function_id: i64 => Keep | rising,
        /// The first byte of the native instructions, from the function's start.
        start_offset: i64 => Keep | rising,
        /// The byte after their last.
        end_offset: i64 => Keep | rising,
        /// The index of the translated instruction within the program.
        instruction: Option<i64> => Keep,
        /// What they do, such as `lookup` or `read`. `unknown` marks a stretch that holds a map
        /// operation whose place in it could not be found.
        operation: String => Keep,
        /// The map. Null stands for one that could not be told, or for memory that is no map's.
        map_id: Option<i64> => Keep,
        /// Whether they work on a map in a slot of that map, and not on the map itself.
        in_slot: bool => Keep,
        /// That slot, when the program fixes it.
        slot: Option<i64> => Keep,
        /// The calls through which the function must have been reached for the row to hold,
        /// innermost first, as `function_id+return_offset` with spaces between. Null for any.
        callers: Option<String> => Keep,
    }

    /// The places in native code, such as the head of a loop, that are reached by a jump and not
    /// from the instruction above. A sample there that is not precise is charged to the jump. Like
    /// `accesses`, only a shared copy has it.
    jumps: struct Jump {
        /// The function.
        function_id: i64 => Keep | rising,
        /// The place, from the function's start.
        target_offset: i64 => Keep | rising,
        /// Where the jump starts.
        byte_offset: i64 => Keep,
    }
}
