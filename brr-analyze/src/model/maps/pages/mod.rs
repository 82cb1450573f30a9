//! The table `page_use`: how many of a map's pages are in use, and what walking to them costs.

mod advice;
mod layout;
mod sightings;
mod usage;
mod walks;

use std::collections::BTreeMap;

use anyhow::Result;
use brr_format::Row;
use brr_format::tables::{Map, PageSample};
use rustc_hash::FxHashMap;

use self::layout::Part;
use self::usage::{Memory, Touch, Usage};
use self::walks::{SURELY_HELD_PAGES, Walks};
use super::class;
use crate::model::{Cost, Model, Slice, derived};

/// With fewer sampled pages, nothing is estimated.
const FEWEST_SAMPLES: usize = 20;
/// An estimate that may be off by more than this factor is not shown.
const MOST_DOUBT: f64 = 4.0;

derived! {
    /// The pages that each user of a map touches.
    page_use: struct PageUse from rows {
        /// The map.
        map_id: i64,
        /// `program`, `programs` (all the chosen ones together) or `calls` (of `bpf()`).
        used_by: &'static str,
        /// The program, for `program`.
        prog_id: Option<i64>,
        /// The sampled pages behind the row.
        page_samples: i64,
        /// The pages in use; of per-CPU values, one CPU's. Null where the bounds are too wide.
        pages_in_use: Option<i64>,
        /// The low end of its 95% confidence interval.
        pages_low: Option<i64>,
        /// The high end.
        pages_high: Option<i64>,
        /// The low end for the pages that take a TLB entry each.
        small_pages_low: Option<i64>,
        /// The share, from 0 to 1, of the time in searching and accessing the map that goes to
        /// page walks. Null without the recorder's measurement of them.
        walk_share: Option<f64>,
        /// The change that would save most walks: `pack`, `shrink` or `no_prealloc`.
        change: Option<&'static str>,
        /// The share of the walks' time that it would save.
        saving_share: Option<f64>,
        /// The most entries that the map was seen to hold.
        most_entries: Option<i64>,
    }
}

/// Who uses a map. Rows come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum User {
    Program(i64),
    Programs,
    Calls,
}

impl User {
    fn all_of(cost: &Cost) -> Vec<Self> {
        match (cost.category, cost.prog_id) {
            _ if !cost.chosen => Vec::new(),
            ("program", Some(prog_id)) => vec![Self::Program(prog_id), Self::Programs],
            ("bpf_syscall", _) if cost.operation.is_some() => vec![Self::Calls],
            _ => Vec::new(),
        }
    }
}

fn rows(model: &Model) -> Result<Vec<PageUse>> {
    let (recording, host) = (model.recording(), &model.recording().manifest().host);
    let memory = Memory {
        page_bytes: (host.page_bytes as f64).max(4096.0),
        // arm64 maps all memory with base pages by default, so that it can protect any of them.
        slab_has_large_pages: host.arch == "x86_64",
    };
    let maps: FxHashMap<_, _> =
        recording.rows::<Map>()?.into_iter().map(|map| (map.map_id, map)).collect();
    let usage = |((user, map_id), touches): ((User, i64), Vec<Touch>)| {
        let map = maps.get(&map_id)?;
        Some((user, map, Usage::new(map, &touches, memory)))
    };
    let usages: Vec<_> = touches(model, &maps)?.into_iter().filter_map(usage).collect();
    let walks = Walks::new(recording.rows()?, host.tlb_entries, memory.page_bytes);
    let fullness = &model.stack_maps()?.fullness;
    // Without the measurement, a change is judged by the misses of a TLB that evicts at random.
    let walk = |pages: f64| match &walks {
        Some(walks) => walks.walk_ps(pages),
        None => (1.0 - host.tlb_entries.unwrap_or(0) as f64 / pages).max(0.0),
    };

    let mut rows = Vec::new();
    for same_user in usages.chunk_by(|one, other| one.0 == other.0) {
        for (user, map, usage) in same_user {
            let mut row = PageUse::new(*user, map.map_id, usage);
            if map.map_type == "array" && layout::pages(map, Part::Data, memory.page_bytes) == 1.0 {
                [row.pages_in_use, row.pages_low, row.pages_high] = [Some(1); 3];
            }
            if let User::Program(_) = user {
                let others = same_user.iter().filter(|other| other.1.map_id != map.map_id);
                let others = others.flat_map(|other| other.2.small_parts());
                let others: Vec<_> = others.map(|part| part.pages.value).collect();
                row.most_entries = fullness.get(&map.map_id).map(|map| map.most_entries);
                if usage.samples >= FEWEST_SAMPLES {
                    row.walk_share = walks.as_ref().map(|walks| usage.walk_share(walks, &others));
                    let advice =
                        advice::advise(map, row.most_entries, usage, &others, memory, walk);
                    (row.change, row.saving_share) = advice.map(|a| (a.change, a.saving)).unzip();
                } else if is_small(map, memory) {
                    row.walk_share = walks.as_ref().map(|_| 0.0);
                }
            }
            rows.push(row);
        }
    }
    Ok(rows)
}

impl PageUse {
    fn new(user: User, map_id: i64, usage: &Usage) -> Self {
        let (used_by, prog_id) = match user {
            User::Program(prog_id) => ("program", Some(prog_id)),
            User::Programs => ("programs", None),
            User::Calls => ("calls", None),
        };
        let pages = usage.pages();
        let whole = |pages: f64| (usage.samples >= FEWEST_SAMPLES).then_some(pages.round() as i64);
        let is_sure = pages.high.max(pages.value.powi(2) / pages.low) <= MOST_DOUBT * pages.value;
        Self {
            map_id,
            used_by,
            prog_id,
            page_samples: usage.samples as i64,
            pages_in_use: whole(pages.value).filter(|_| is_sure),
            pages_low: whole(pages.low),
            pages_high: whole(pages.high),
            small_pages_low: whole(usage.small_parts().map(|part| part.pages.low).sum()),
            ..Self::default()
        }
    }
}

/// Whether the TLB holds the whole map, however it is used.
fn is_small(map: &Map, memory: Memory) -> bool {
    let pages = [Part::Index, Part::Data, Part::PerCpu].map(|part| match part {
        Part::PerCpu if !layout::is_per_cpu(map) => 0.0,
        part => layout::pages(map, part, memory.page_bytes),
    });
    pages.iter().sum::<f64>() <= SURELY_HELD_PAGES
}

/// The sampled places by user and map, with an entry for each map that a user spends time in.
fn touches(model: &Model, maps: &FxHashMap<i64, Map>) -> Result<BTreeMap<(User, i64), Vec<Touch>>> {
    let (mut touches, mut by_stack) = (BTreeMap::<_, Vec<_>>::new(), FxHashMap::default());
    for cost in model.timed_costs()? {
        let users = User::all_of(cost);
        for (&user, map_id) in users.iter().filter_map(|user| Some((user, cost.map_id?))) {
            touches.entry((user, map_id)).or_default();
        }
        if let Some(stack_id) = cost.stack_id.filter(|_| !users.is_empty()) {
            by_stack.insert(stack_id, (cost, users));
        }
    }
    for batch in model.stored(PageSample::TABLE).batches(Slice::WHOLE) {
        for row in PageSample::from_batch(&batch?)? {
            let found = by_stack.get(&row.stack_id).zip(Part::named(&row.part));
            let Some(((cost, users), part)) = found else { continue };
            // Where the address does not tell the map, the operation under way does.
            let fits = |map: &&Map| match part {
                Part::PerCpu => layout::is_per_cpu(map) && cost.class == Some(class::ACCESS),
                _ => map.map_type == "lpm_trie",
            };
            let operated = cost.map_id.and_then(|id| maps.get(&id)).filter(fits);
            let Some(map_id) = row.map_id.or(operated.map(|map| map.map_id)) else { continue };
            let in_access = cost.map_id == Some(map_id)
                && matches!(cost.class, Some(class::ACCESS | class::SEARCH));
            let touch = Touch { part, cpu: row.cpu, page: row.page, line: row.line, in_access };
            for &user in users {
                touches.entry((user, map_id)).and_modify(|touches| touches.push(touch));
            }
        }
    }
    Ok(touches)
}
