//! A recording read while it is being written.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use super::flush::{self, Flush};
use super::ledger::Ledger;
use super::member::{INTERVAL_ID, is_measurement};
use super::prune::{self, Future};
use super::zip::{Entry, Header};
use super::{Recording, limits};
use crate::tables::{self, Interval};
use crate::{Error, Row, manifest};

/// Definitions are pruned, and merged into one member a table, once in this many flushes.
const FLUSHES_PER_PRUNING: u64 = 16;
const START_BYTES: usize = Header::BYTES + manifest::MEMBER.len();
const POLL: Duration = Duration::from_millis(100);

/// Yields, at each commit, a [`Recording`] of the latest flushes that cover the window, with the
/// definitions that they need. Its memory does not grow with the length of the recording.
///
/// `next` blocks until there is a commit. It gives `None` after the last, and at the end of a cut
/// stream, whose last recording has no stop reason. A wrapped recording cannot be read piecemeal,
/// and comes whole, once.
pub struct Live {
    input: Box<dyn Read + Send>,
    window_ns: i64,
    state: State,
}

enum State {
    Unread,
    Reading(Box<Window>),
    Done,
}

struct Window {
    ledger: Ledger,
    /// The end of each flush held, and the last of its intervals.
    flushes: VecDeque<(i64, i64)>,
}

impl Live {
    /// Reads a stream, such as standard input.
    pub fn new(input: impl Read + Send + 'static, window: Duration) -> Self {
        let window_ns = window.as_nanos().try_into().unwrap_or(i64::MAX);
        Self { input: Box::new(input), window_ns, state: State::Unread }
    }

    /// Reads a file, and at its end waits for more, as `tail -f` does.
    pub fn follow(path: &Path, window: Duration) -> Result<Self, Error> {
        let file = File::open(path)?;
        let grows = file.metadata()?.is_file();
        Ok(if grows { Self::new(Growing::new(file), window) } else { Self::new(file, window) })
    }

    fn advance(&mut self) -> Result<Option<Recording>, Error> {
        let mut window = match std::mem::replace(&mut self.state, State::Done) {
            State::Done => return Ok(None),
            State::Reading(window) => window,
            State::Unread => {
                let head = read(&mut self.input, START_BYTES)?;
                let plain = is_plain_start(&head);
                let mut input = io::Cursor::new(head).chain(&mut self.input);
                if !plain {
                    return Recording::from_reader(input).map(Some);
                }
                let Next::Entry(manifest) = next_entry(&mut input)? else {
                    return Err(Error::NothingCommitted);
                };
                Box::new(Window { ledger: Ledger::new(&manifest)?, flushes: VecDeque::new() })
            }
        };
        if !window.read_flush(&mut self.input)? {
            return if window.ledger.sequence == 0 {
                Err(Error::NothingCommitted)
            } else {
                Ok(None)
            };
        }
        window.slide(self.window_ns)?;
        let recording = window.ledger.recording.clone();
        if !window.ledger.closed && recording.stop_reason.is_none() {
            self.state = State::Reading(window);
        }
        Ok(Some(recording))
    }
}

impl Iterator for Live {
    type Item = Result<Recording, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

impl Window {
    /// False at the end of the stream.
    fn read_flush(&mut self, input: &mut impl Read) -> Result<bool, Error> {
        let sequence = self.ledger.sequence;
        let mut entries = HashMap::new();
        let mut bytes = 0;
        let flush = loop {
            let entry = match next_entry(input)? {
                Next::Entry(entry) => entry,
                Next::End => return Ok(false),
                Next::Garbage => break Err("the stream has bytes that are no member".into()),
            };
            if flush::root_of_commit(&entry.name).is_some() {
                let flush = Flush::take(sequence, &entry, &mut entries);
                break flush.map_err(|why| format!("{} {why}", flush::commit_name(sequence)));
            }
            bytes += entry.name.len() + entry.data.len();
            entries.insert(entry.name.clone(), entry);
            limits::check_members(entries.len())?;
            limits::check_live_flush(bytes)?;
        };
        match flush {
            Ok(flush) => {
                let flushes = std::slice::from_ref(&flush);
                self.ledger.admit(&flush, flush::check_all(flushes, &flush::budget(flushes))?)?;
            }
            Err(reason) => self.ledger.close(&reason)?,
        }
        Ok(true)
    }

    fn slide(&mut self, window_ns: i64) -> Result<(), Error> {
        let Ledger { recording, defined, sequence, .. } = &mut self.ledger;
        let intervals = recording.members(Interval::TABLE).iter().flat_map(|m| &m.intervals);
        let last = intervals.map(|ids| *ids.end()).max().unwrap_or(i64::MIN);
        self.flushes.push_back((recording.end_ns, last));

        let cutoff_ns = recording.end_ns.saturating_sub(window_ns);
        while self.flushes.len() > 1
            && let Some((end_ns, last)) = self.flushes.pop_front_if(|flush| flush.0 <= cutoff_ns)
        {
            for table in tables::all().filter(|table| is_measurement(table)) {
                let members = recording.members.entry(table.name).or_default();
                members.retain(|m| m.intervals.as_ref().is_some_and(|ids| *ids.end() > last));
            }
            defined.retain(|(column, id)| column != INTERVAL_ID || id > last);
            recording.start_at(end_ns);
        }
        if *sequence % FLUSHES_PER_PRUNING == 0 {
            let gone = prune::prune(recording, Future::Open)?;
            defined.retain(|id| !gone.contains(&id));
        }
        Ok(())
    }
}

enum Next {
    Entry(Entry),
    /// The zip's directory, or a cut.
    End,
    Garbage,
}

fn next_entry(input: &mut impl Read) -> Result<Next, Error> {
    let head = read(input, Header::BYTES)?;
    if head.len() < Header::BYTES || head.starts_with(b"PK\x01\x02") {
        return Ok(Next::End);
    }
    let Some(header) = Header::parse(&head).filter(Header::is_plain) else {
        return Ok(Next::Garbage);
    };
    let size = header.size as usize;
    limits::check_live_flush(size)?;
    let (name, data) = (read(input, header.name_bytes)?, read(input, size)?);
    if name.len() < header.name_bytes || data.len() < size {
        return Ok(Next::End);
    }
    let name = String::from_utf8_lossy(&name).into_owned();
    Ok(Next::Entry(Entry { name, data: data.into(), crc32: Some(header.crc32) }))
}

/// Fewer bytes only at the end of the stream.
fn read(input: &mut impl Read, bytes: usize) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    input.take(bytes as u64).read_to_end(&mut data)?;
    Ok(data)
}

/// Whether these are the first bytes of a file as the recorder writes it.
fn is_plain_start(head: &[u8]) -> bool {
    Header::parse(head).is_some_and(|header| header.is_plain())
        && head[Header::BYTES..].starts_with(manifest::MEMBER.as_bytes())
}

/// A file whose end is waited at, unless its start shows that no recorder is writing it.
struct Growing {
    file: File,
    head: Vec<u8>,
}

impl Growing {
    fn new(file: File) -> Self {
        Self { file, head: Vec::new() }
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.file.read(buffer)?;
            self.head.extend(buffer[..count].iter().take(START_BYTES - self.head.len()));
            let foreign = self.head.len() == START_BYTES && !is_plain_start(&self.head);
            if count > 0 || buffer.is_empty() || foreign {
                return Ok(count);
            }
            std::thread::sleep(POLL);
        }
    }
}
