//! From a place in native code to its source line.

use brr_format::tables::Line;

/// By function and native offset.
#[derive(Default)]
pub struct Lines(Vec<Line>);

impl Lines {
    pub(super) fn new(mut lines: Vec<Line>) -> Self {
        lines.sort_by_key(|line| (line.function_id, line.byte_offset, line.instruction));
        Self(lines)
    }

    pub fn rows(&self) -> &[Line] {
        &self.0
    }

    /// The entry that covers the byte. Its line may be 0, where the compiler gave none.
    pub fn at(&self, function_id: i64, byte_offset: i64) -> Option<&Line> {
        let place = (function_id, Some(byte_offset));
        let after = self.0.partition_point(|line| (line.function_id, line.byte_offset) <= place);
        // The prologue may come before the first entry.
        let mut around = self.0.iter().skip(after.saturating_sub(1)).take(2);
        around.find(|line| line.function_id == function_id && line.byte_offset.is_some())
    }
}
