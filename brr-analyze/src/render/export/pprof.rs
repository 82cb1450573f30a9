//! pprof's `profile.proto`, gzipped. Only the fields that we set are declared.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::{Interner, Path};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_ids: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// `comments` are the warnings about the data, which pprof shows with its reports.
pub fn write(
    out: &mut dyn Write,
    paths: &[Path],
    start_unix_ns: i64,
    duration_ns: i64,
    comments: &[String],
) -> io::Result<()> {
    let (mut strings, mut frames) = (Interner::new(), Interner::new());
    let mut string = |text: &str| strings.id(crate::render::plain(text).into_owned());
    let mut profile =
        Profile { time_nanos: start_unix_ns, duration_nanos: duration_ns, ..Profile::default() };
    for (kind, unit) in [("samples", "count"), ("cpu", "nanoseconds")] {
        profile.sample_types.push(ValueType { kind: string(kind), unit: string(unit) });
    }
    for path in paths {
        let location_ids = path.frames.iter().rev().map(|frame| frames.id(frame)).collect();
        profile.samples.push(Sample { location_ids, values: vec![path.samples, path.cpu_ns] });
    }
    for (id, frame) in frames.into_items() {
        let (file, line) =
            frame.place.as_ref().map_or((0, 0), |(file, line)| (string(file), *line));
        profile.functions.push(Function { id, name: string(&frame.name), file });
        profile.locations.push(Location { id, lines: vec![Line { function_id: id, line }] });
    }
    profile.comments = comments.iter().map(|comment| string(comment)).collect();
    // String 0 is the empty one.
    profile.strings =
        std::iter::once(String::new()).chain(strings.into_items().map(|item| item.1)).collect();
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.finish().map(drop)
}
