//! The addresses at which calls of a function begin.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::catalog::{Entry, Instance};
use super::code::{Body, Flow};
use super::file::Binary;
use super::listed;
use super::names::Language;
use super::plan::Plan;
use super::symbols::Kind;

pub fn starts(
    binary: &Binary,
    name: &str,
    entry: &Entry,
    plan: &mut Plan,
) -> Result<BTreeSet<u64>> {
    let has_whole = entry.callable().any(|instance| !instance.name.is_part());
    let is_rewritten =
        |i: &Instance| [".constprop", ".isra"].iter().any(|s| i.name.suffix.contains(s));
    ensure!(
        !plan.keeps_arguments || !entry.callable().any(is_rewritten),
        "the compiler changed its parameters, so they cannot be read"
    );
    let mut starts = BTreeSet::new();
    for instance in entry.callable() {
        let start = instance.symbol.addresses.start;
        if instance.symbol.kind == Kind::Resolver {
            starts.extend(implementations(binary, start)?);
            plan.note(format!(
                "{name} is chosen at load time (an IFUNC), so all its implementations in {} are \
                 probed. Calls of other functions that share one are counted too, and calls that \
                 go to the vDSO are not.",
                binary.short_name()
            ));
        } else if instance.name.is_part() && !has_whole {
            starts.insert(start);
            plan.note(format!(
                "The compiler inlined the first lines of {name}: calls that return from those are \
                 not counted."
            ));
        } else if instance.name.is_part() {
            plan.note(format!(
                "The compiler split {name} to inline its first lines: calls from where it did so \
                 are not counted."
            ));
        } else if !is_forwarding_variant(binary, instance, entry) {
            starts.insert(start);
        }
    }
    // C's aliases are meant, but equal code in the other languages is merged without asking.
    let twins = binary.symbols.iter().filter(|s| starts.contains(&s.addresses.start));
    let twins = twins.map(|symbol| symbol.name()).filter(|twin| twin.language != Language::C);
    let twins: BTreeSet<_> = twins.map(|twin| twin.plain).filter(|twin| twin != name).collect();
    if !twins.is_empty() {
        plan.note(format!(
            "{name} shares its code with {}, whose calls are counted too.",
            listed(twins)
        ));
    }
    Ok(starts)
}

/// A C++ constructor or destructor has variants, of which one may call another.
fn is_forwarding_variant(binary: &Binary, instance: &Instance, entry: &Entry) -> bool {
    let start = instance.symbol.addresses.start;
    let is_variant = |other: &&Instance| {
        other.name == instance.name && other.symbol.text != instance.symbol.text
    };
    let variants: Vec<_> = entry.callable().filter(is_variant).collect();
    let calls_one = |body: Body| {
        let is_called = |v: &&Instance| {
            body.code.iter().any(|i| i.flow == Flow::Call(Some(v.symbol.addresses.start)))
        };
        variants.iter().any(is_called)
    };
    instance.name.language == Language::Cpp
        && !variants.is_empty()
        && Body::at(binary, start).is_ok_and(calls_one)
}

/// The functions whose addresses a resolver takes. Running it would tell which one it returns
/// here, but the recorder runs no code of its target's, and an unused probe costs nothing.
fn implementations(binary: &Binary, resolver: u64) -> Result<Vec<u64>> {
    let body = Body::at(binary, resolver).context("it is an IFUNC")?;
    let is_function = |at: &u64| binary.extent(*at).is_some_and(|extent| extent.start == *at);
    let found: Vec<_> = body.code.iter().filter_map(|i| i.reference).filter(is_function).collect();
    ensure!(
        !found.is_empty(),
        "it is an IFUNC whose implementations cannot be found; name one of them"
    );
    Ok(found)
}
