//! The commands of the `bpf()` system call.

pub const TEST_RUN: i64 = 10;

/// The kernel's `enum bpf_cmd`, in lower case and without `BPF_`.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "map_create", "map_lookup_elem", "map_update_elem", "map_delete_elem", "map_get_next_key",
    "prog_load", "obj_pin", "obj_get", "prog_attach", "prog_detach", "prog_test_run",
    "prog_get_next_id", "map_get_next_id", "prog_get_fd_by_id", "map_get_fd_by_id",
    "obj_get_info_by_fd", "prog_query", "raw_tracepoint_open", "btf_load", "btf_get_fd_by_id",
    "task_fd_query", "map_lookup_and_delete_elem", "map_freeze", "btf_get_next_id",
    "map_lookup_batch", "map_lookup_and_delete_batch", "map_update_batch", "map_delete_batch",
    "link_create", "link_update", "link_get_fd_by_id", "link_get_next_id", "enable_stats",
    "iter_create", "link_detach", "prog_bind_map", "token_create", "prog_stream_read_by_fd",
];

pub fn name(command: i64) -> String {
    let known = usize::try_from(command).ok().and_then(|index| NAMES.get(index));
    known.map_or_else(|| format!("command {command}"), ToString::to_string)
}

/// Whether the command of this name works on a map's contents, and not just on its id.
pub fn is_map_operation(name: &str) -> bool {
    name.starts_with("map_") && !name.ends_with("_id")
}
