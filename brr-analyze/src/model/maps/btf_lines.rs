//! The line information in an object file's `.BTF.ext` section.

use std::collections::HashMap;
use std::ffi::CStr;

/// The magic number and version that both sections start with.
const START: [u8; 3] = [0x9f, 0xeb, 1];
/// Strings are cut here, so that many lines that name one long string take little memory.
const MAX_STRING: usize = 4096;

#[derive(Clone, Debug)]
pub struct BtfLine {
    /// In bytes, from the start of its section of code.
    pub offset: u64,
    pub file: String,
    pub source: String,
    pub line: i64,
    pub col: i64,
}

/// The lines of each section of code, in order. `None` if the data is damaged.
pub fn read(btf: &[u8], ext: &[u8]) -> Option<HashMap<String, Vec<BtfLine>>> {
    let strings = second_part(btf)?;
    let string = |record: &[u8], field| {
        let text =
            CStr::from_bytes_until_nul(strings.get(word(record, field)?..)?).ok()?.to_bytes();
        Some(String::from_utf8_lossy(&text[..text.len().min(MAX_STRING)]).into_owned())
    };
    let lines = second_part(ext)?;
    let record_bytes = word(lines, 0).filter(|bytes| *bytes >= 16)?;
    let mut rest = &lines[4..];
    let mut sections = HashMap::new();
    while !rest.is_empty() {
        let (name, count) = (string(rest, 0)?, word(rest, 1)?);
        let (records, after) = rest[8..].split_at_checked(count.checked_mul(record_bytes)?)?;
        let line = |record| {
            let (offset, place) = (word(record, 0)? as u64, word(record, 3)? as i64);
            let (file, source) = (string(record, 1)?, string(record, 2)?);
            Some(BtfLine { offset, file, source, line: place >> 10, col: place & 0x3ff })
        };
        sections.insert(name, records.chunks(record_bytes).map(line).collect::<Option<_>>()?);
        rest = after;
    }
    Some(sections)
}

/// The two headers have the same layout: the second part is the strings of `.BTF`, and the lines
/// of `.BTF.ext`.
fn second_part(section: &[u8]) -> Option<&[u8]> {
    let body = section.get(word(section, 1)?..).filter(|_| section.starts_with(&START))?;
    body.get(word(section, 4)?..)?.get(..word(section, 5)?)
}

fn word(bytes: &[u8], index: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.as_chunks().0.get(index)?) as usize)
}
