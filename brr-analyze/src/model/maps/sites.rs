//! From a place in native code, and the calls that led there, to an operation and its maps.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Access, Map, MapSlot};

use crate::code::{self, helpers::UNKNOWN};

/// A stretch of unknown places can hold shorter accesses, but no more than this are passed over.
const MAX_NESTED: usize = 32;
/// Candidates beyond these are counted, and not named.
const MAX_NAMED: usize = 6;

/// A calling function, and the offset that its call returns to.
pub type Caller = (i64, i64);
/// An access, and the callers under which it holds.
type Entry = (Vec<Caller>, Access);

pub struct Sites {
    /// By function and first byte.
    accesses: BTreeMap<(i64, i64), Vec<Entry>>,
    /// The first byte of each, by function and translated instruction.
    starts: HashMap<(i64, i64), i64>,
    names: HashMap<i64, String>,
    /// For each map of maps, every slot and inner map that it was seen to have.
    slots: HashMap<i64, BTreeSet<(i64, i64)>>,
}

/// A call or an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub function_id: i64,
    pub instruction: i64,
    pub byte_offset: i64,
}

/// An operation, and the maps that it may be on.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub operation: String,
    pub place: Option<Place>,
    pub map_ids: BTreeSet<i64>,
    /// It may also be on something other than those.
    pub open: bool,
    pub outer_map_ids: BTreeSet<i64>,
}

impl Sites {
    pub fn new(recording: &Recording, wanted: impl Fn(i64) -> bool) -> Result<Self> {
        Ok(Self::from_rows(
            code::accesses_of(recording, wanted)?,
            recording.rows()?,
            recording.rows()?,
        ))
    }

    fn from_rows(rows: Vec<Access>, maps: Vec<Map>, slot_rows: Vec<MapSlot>) -> Self {
        let mut accesses = BTreeMap::<_, Vec<_>>::new();
        let mut starts = HashMap::new();
        for row in rows {
            starts
                .extend(row.instruction.map(|index| ((row.function_id, index), row.start_offset)));
            let frames = row.callers.iter().flat_map(|text| text.split(' '));
            let callers = frames.map_while(parse_caller).collect();
            accesses.entry((row.function_id, row.start_offset)).or_default().push((callers, row));
        }
        let mut slots = HashMap::<_, BTreeSet<_>>::new();
        for row in slot_rows {
            slots.entry(row.map_id).or_default().extend(row.inner_map_id.map(|id| (row.slot, id)));
        }
        let named = maps.into_iter().filter(|map| !map.name.is_empty());
        Self { accesses, starts, names: named.map(|map| (map.map_id, map.name)).collect(), slots }
    }

    /// The operation at a byte of a function. `callers` are innermost first, and may stop short.
    pub fn at(&self, function_id: i64, offset: i64, callers: &[Caller]) -> Option<Site> {
        let before = self.accesses.range((function_id, i64::MIN)..=(function_id, offset));
        let covers = |row: &Access| offset < row.end_offset;
        let mut groups = before.rev().take(MAX_NESTED).map(|entry| entry.1);
        let group = groups.find(|group| group.iter().any(|(_, row)| covers(row)))?;
        self.merge(group.iter().filter(|(_, row)| covers(row)), callers)
    }

    /// The operation at one of these translated instructions, if all have one.
    pub fn among(&self, instructions: &[(i64, i64)], callers: &[Caller]) -> Option<Site> {
        let group = |place: &(i64, i64)| self.accesses.get(&(place.0, *self.starts.get(place)?));
        let groups = instructions.iter().map(group).collect::<Option<Vec<_>>>()?;
        self.merge(groups.into_iter().flatten(), callers)
    }

    fn merge<'a>(&self, rows: impl Iterator<Item = &'a Entry>, callers: &[Caller]) -> Option<Site> {
        let agrees = |chain: &[Caller]| chain.iter().zip(callers).all(|(one, other)| one == other);
        let mut site = None;
        for (_, row) in rows.filter(|(chain, _)| agrees(chain)) {
            self.add(site.get_or_insert_with(|| Site::of(row)), row);
        }
        site
    }

    fn add(&self, site: &mut Site, row: &Access) {
        if site.operation != row.operation {
            site.operation = UNKNOWN.into();
        }
        site.place = site.place.filter(|place| Some(*place) == Place::of(row));
        match row.map_id {
            None => site.open = true,
            Some(outer) if row.in_slot => {
                let seen = self.slots.get(&outer).into_iter().flatten();
                let mut inner =
                    seen.filter(|seen| row.slot.is_none_or(|slot| slot == seen.0)).peekable();
                site.open |= inner.peek().is_none();
                site.map_ids.extend(inner.map(|seen| seen.1));
                site.outer_map_ids.insert(outer);
            }
            Some(map_id) => _ = site.map_ids.insert(map_id),
        }
    }

    pub fn name(&self, map_id: i64) -> String {
        self.names.get(&map_id).cloned().unwrap_or_else(|| format!("map#{map_id}"))
    }

    /// A name, the candidates' names with `|` between them, or `unknown`.
    pub fn label(&self, site: &Site) -> String {
        let mut names: Vec<_> =
            site.map_ids.iter().take(MAX_NAMED).map(|id| self.name(*id)).collect();
        if site.map_ids.len() > MAX_NAMED {
            names.push(format!("{} more", site.map_ids.len() - MAX_NAMED));
        }
        names.extend(site.open.then(|| UNKNOWN.into()));
        names.join(" | ")
    }
}

impl Place {
    fn of(row: &Access) -> Option<Self> {
        let (function_id, byte_offset) = (row.function_id, row.start_offset);
        Some(Self { function_id, instruction: row.instruction?, byte_offset })
    }
}

impl Site {
    /// An operation whose map and place nothing tells.
    pub fn unknown(operation: &str) -> Self {
        Self { operation: operation.into(), open: true, ..Self::default() }
    }

    fn of(row: &Access) -> Self {
        Self { operation: row.operation.clone(), place: Place::of(row), ..Self::default() }
    }

    /// The map, when no other is possible.
    pub fn map_id(&self) -> Option<i64> {
        only(&self.map_ids).filter(|_| !self.open)
    }

    pub fn outer_map_id(&self) -> Option<i64> {
        only(&self.outer_map_ids)
    }

    pub fn resolution(&self) -> &'static str {
        match self.map_id() {
            Some(_) => "one",
            None if self.map_ids.is_empty() => UNKNOWN,
            None => "candidates",
        }
    }
}

fn only(ids: &BTreeSet<i64>) -> Option<i64> {
    ids.first().copied().filter(|_| ids.len() == 1)
}

fn parse_caller(text: &str) -> Option<Caller> {
    let (function_id, offset) = text.split_once('+')?;
    Some((function_id.parse().ok()?, offset.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(map_id: i64, callers: Option<&str>) -> Access {
        let (map_id, callers) = (Some(map_id), callers.map(Into::into));
        Access { start_offset: 10, end_offset: 15, map_id, callers, ..Access::default() }
    }

    #[test]
    fn a_stack_that_stops_short_leaves_candidates() {
        let rows = vec![lookup(1, Some("5+20 6+30")), lookup(2, Some("5+20 6+40"))];
        let sites = Sites::from_rows(rows, Vec::new(), Vec::new());
        let label = |offset, callers| sites.at(0, offset, callers).map(|site| sites.label(&site));
        assert_eq!(label(14, &[(5, 20), (6, 40)]).as_deref(), Some("map#2"));
        assert_eq!(label(10, &[(5, 20)]).as_deref(), Some("map#1 | map#2"));
        assert_eq!(label(9, &[]), None);
        assert_eq!(label(15, &[]), None);
    }

    #[test]
    fn one_of_several_calls_has_their_maps_and_no_place() {
        let call =
            |at, map_id| Access { start_offset: at, instruction: Some(at), ..lookup(map_id, None) };
        let sites =
            Sites::from_rows(vec![call(1, 7), call(2, 7), call(3, 8)], Vec::new(), Vec::new());
        let among = |calls: &[_]| {
            sites.among(calls, &[]).map(|site| (sites.label(&site), site.place.is_some()))
        };
        assert_eq!(among(&[(0, 1)]), Some(("map#7".into(), true)));
        assert_eq!(among(&[(0, 1), (0, 2)]), Some(("map#7".into(), false)));
        assert_eq!(among(&[(0, 1), (0, 3)]), Some(("map#7 | map#8".into(), false)));
        assert_eq!(among(&[(0, 1), (0, 4)]), None);
    }

    #[test]
    fn an_inner_map_is_any_that_its_slot_ever_held() {
        let held = [(0, 7), (1, 8), (1, 9)];
        let slots = held.map(|(slot, id)| MapSlot {
            map_id: 1,
            slot,
            inner_map_id: Some(id),
            ..MapSlot::default()
        });
        for (slot, expected) in [(0, "map#7"), (1, "map#8 | map#9"), (2, "unknown")] {
            let row = Access { in_slot: true, slot: Some(slot), ..lookup(1, None) };
            let sites = Sites::from_rows(vec![row], Vec::new(), slots.to_vec());
            assert_eq!(sites.label(&sites.at(0, 10, &[]).unwrap()), expected);
        }
    }
}
