//! Programs that are named after the user's binary or function that they probe.
//!
//! bpftrace calls the program of `uprobe:/srv/pay:charge` either `uprobe__srv_pay_charge_1` or
//! `charge`, by its version, and people name their handlers after the function too.

use std::collections::HashSet;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Function, Line, Link, Program};

use super::key::Key;
use super::names::TELLING_LENGTH;
use super::renaming::Renamed;

/// The probes of bpftrace that take a path, with their short forms.
const USER_PROBES: [&str; 8] =
    ["uprobe", "uretprobe", "usdt", "watchpoint", "asyncwatchpoint", "u", "ur", "U"];
/// The kernel keeps this much of a name.
const SHORT_NAME: usize = 15;

/// Gives them pseudonyms, and says how many there were. The `others` have theirs already.
pub fn hide(
    recording: &mut Recording,
    others: &HashSet<i64>,
    key: &mut Key,
    renamed: &mut Renamed,
) -> Result<usize> {
    let lines = recording.rows::<Line>()?.into_iter().filter(|line| line.source.is_some());
    let written: HashSet<_> = lines.map(|line| line.function_id).collect();
    let functions = recording.rows::<Function>()?.into_iter();
    let written = functions.filter(|function| written.contains(&function.function_id));
    let written: HashSet<_> = written.filter_map(|function| function.prog_id).collect();
    let mut links = recording.rows::<Link>()?;
    links.sort_by_key(|link| link.prog_id);

    let mut programs = recording.rows::<Program>()?;
    programs.retain(|program| {
        let id = program.prog_id;
        let from = links.partition_point(|link| link.prog_id < id);
        let own = &links[from..links.partition_point(|link| link.prog_id <= id)];
        !program.recorder && !others.contains(&id) && tells(program, own, written.contains(&id))
    });
    let ids = programs.iter().map(|program| program.prog_id).collect();
    renamed.rename(recording, &ids, "program", key)?;
    Ok(programs.len())
}

/// Whether the name may give away a path or a symbol. `has_source` is false for generated code.
fn tells(program: &Program, links: &[Link], has_source: bool) -> bool {
    let probes_user = |link: &Link| link.binary_path.is_some() || link.hook_type.starts_with('u');
    // A uprobe's program has the type `kprobe`. One that went away unread has none.
    let may_probe_user = links.iter().any(probes_user)
        || links.is_empty() && program.prog_type.as_deref().is_none_or(|kind| kind == "kprobe");
    let name = letters(&program.name);
    let is_in_name = |secret: &str| {
        let secret = letters(secret);
        secret.len() >= TELLING_LENGTH && name.contains(&secret)
            || program.name.len() == SHORT_NAME && secret.starts_with(&name)
    };
    let secrets = links.iter().flat_map(|link| {
        let file = link.binary_path.as_deref().and_then(|path| path.rsplit('/').next());
        [link.symbol.as_deref(), file, file.and_then(|file| file.split('.').next())]
    });
    !name.is_empty()
        && (may_probe_user && !has_source
            || is_from_bpftrace(&program.name)
            || secrets.flatten().any(is_in_name))
}

/// A probe's type, the rest of the probe with `_` for each sign, and a number.
fn is_from_bpftrace(name: &str) -> bool {
    name.split_once('_').is_some_and(|(probe, rest)| {
        let numbered = rest.rsplit_once('_').is_some_and(|(_, n)| n.parse::<u32>().is_ok());
        USER_PROBES.contains(&probe) && (numbered || rest.starts_with('_'))
    })
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(name: &str, prog_type: &str) -> Program {
        Program { name: name.into(), prog_type: Some(prog_type.into()), ..Program::default() }
    }

    #[test]
    fn a_name_made_from_a_probe_tells_and_a_neutral_one_does_not() {
        let uprobe = [Link {
            hook_type: "uprobe".into(),
            binary_path: Some("/srv/acme/libbilling.so.2".into()),
            symbol: Some("acme::Ledger::charge_card".into()),
            ..Link::default()
        }];
        for name in ["on_acme_Ledger_charge_card", "acme__Ledger__c", "trace_libbilling"] {
            assert!(tells(&program(name, "kprobe"), &uprobe, true), "{name}");
        }
        for name in ["uprobe__srv_acme_pay_main_1", "uretprobe_libacme_f_2", "usdt__srv_acme_"] {
            assert!(tells(&program(name, "kprobe"), &[], true), "{name}");
        }
        assert!(tells(&program("refund", "kprobe"), &uprobe, false));
        assert!(tells(&program("refund", "kprobe"), &[], false));

        let kprobe = [Link { hook_type: "kprobe".into(), ..Link::default() }];
        assert!(!tells(&program("vfs_read", "kprobe"), &kprobe, false));
        assert!(!tells(&program("filter", "xdp"), &[], false));
        assert!(!tells(&program("uprobe_enter", "kprobe"), &uprobe, true));
    }
}
