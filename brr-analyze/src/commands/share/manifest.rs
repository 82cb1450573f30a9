//! The manifest of a shared copy.
//!
//! Every struct is built field by field, with no `..`: a field added to the manifest does not
//! compile until someone decides here whether it may be shared.

use anyhow::Result;
use brr_format::manifest::{Event, Host, Options, Unavailable};
use brr_format::{Manifest, Recording};

use super::columns::without_addresses;
use super::key::Key;
use super::names::{Kind, Names};
use super::renaming::Renamed;

/// `note` is the sender's note for the copy. The recorder's was written for other readers.
pub fn redact(
    recording: &Recording,
    names: &Names,
    renamed: &Renamed,
    key: &mut Key,
    note: Option<String>,
) -> Result<Manifest> {
    let manifest @ Manifest { host, options, .. } = recording.manifest();
    let prose = |text: &String| without_addresses(&renamed.in_prose(&names.in_prose(text)));
    let programs = recording.rows()?;
    let patterns = options.programs.iter().map(|glob| renamed.pattern(glob, &programs, key));
    let event = |event: &Event| Event {
        event_id: event.event_id,
        name: event.name.clone(),
        measures: event.measures.clone(),
        encoding: event.encoding.clone(),
        frequency_hz: event.frequency_hz,
        precise: event.precise,
        nmi: event.nmi,
        caveat: event.caveat.as_ref().map(prose),
    };
    let unavailable = |entry: &Unavailable| Unavailable {
        feature: prose(&entry.feature),
        reason: prose(&entry.reason),
    };
    Ok(Manifest {
        format_version: manifest.format_version,
        tool_version: manifest.tool_version.clone(),
        recording_id: manifest.recording_id.clone(),
        run_id: manifest.run_id.clone(),
        start_ns: manifest.start_ns,
        start_unix_ns: manifest.start_unix_ns,
        host: Host {
            name: names.pseudonym(Kind::Host, &host.name).into(),
            kernel: host.kernel.clone(),
            arch: host.arch.clone(),
            cpu_model: host.cpu_model.clone(),
            cpus: host.cpus.clone(),
            page_bytes: host.page_bytes,
            tlb_entries: host.tlb_entries,
            clock_source: host.clock_source.clone(),
            stats_floor_ns: host.stats_floor_ns,
            mitigations: host.mitigations.clone(),
        },
        events: manifest.events.iter().map(event).collect(),
        options: Options {
            command_line: Vec::new(),
            keep_all: options.keep_all,
            stats: options.stats.clone(),
            flush_ns: options.flush_ns,
            programs: patterns.collect(),
            pids: options.pids.clone(),
            cpus: options.cpus.clone(),
        },
        note,
        recorder_pid: manifest.recorder_pid,
        unavailable: manifest.unavailable.iter().map(unavailable).collect(),
        synthetic: manifest.synthetic.as_ref().map(prose),
        redactions: manifest.redactions.iter().map(prose).collect(),
    })
}
