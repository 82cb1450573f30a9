//! One program at one attach point. A link and the point itself can both tell of it.

use brr_format::tables::Link;

/// A row of `links` in the making.
#[derive(Clone)]
pub struct Attachment {
    pub row: Link,
    pub cgroup_id: u64,
    /// The interface that a link would name, where that is not the row's.
    pub link_ifindex: Option<i64>,
}

impl Attachment {
    pub fn new(prog_id: u32, hook_type: &str) -> Self {
        let row = Link { prog_id: prog_id.into(), hook_type: hook_type.into(), ..Link::default() };
        Self { row, cgroup_id: 0, link_ifindex: None }
    }

    pub fn at(mut self, target: impl Into<String>) -> Self {
        self.row.target = Some(target.into());
        self
    }

    pub fn in_mode(mut self, mode: &str) -> Self {
        self.row.mode = Some(mode.into());
        self
    }

    /// Ids start at 1, so 0 is no map.
    pub fn with_map(mut self, map_id: u32) -> Self {
        self.row.map_id = (map_id != 0).then_some(map_id.into());
        self
    }

    pub fn is_on_interface(&self) -> bool {
        self.row.ifindex.is_some()
    }

    pub fn is_on_cgroup(&self) -> bool {
        self.cgroup_id != 0
    }

    /// Whether this link, by itself, says less than its attach point would.
    pub fn is_vague(&self) -> bool {
        self.row.hook_type == "perf_event" || self.is_on_interface() || self.is_on_cgroup()
    }

    /// Whether this link can be what was `found` at an attach point of the same program.
    pub fn may_be(&self, found: &Self) -> bool {
        let (link, place) = (&self.row, &found.row);
        let numbers = |Self { row, cgroup_id, link_ifindex }: &Self| {
            (link_ifindex.or(row.ifindex), row.file_offset, row.map_id, *cgroup_id)
        };
        link.hook_type == "perf_event"
            || (&link.hook_type, &link.target, numbers(self))
                == (&place.hook_type, &place.target, numbers(found))
                && (link.mode.is_none() || link.mode == place.mode)
    }
}
