//! Runs all of this module on arbitrary bytes, for the tests and the fuzzer.

use brr_format::addresses::scrub;
use brr_format::tables::{Call, Code, Function, Line, Map, ProgramMap};

use super::{Tables, listing, place};

const TARGETS: [&str; 10] = [
    "__htab_map_lookup_elem",
    "bpf_map_lookup_elem",
    "htab_map_update_elem",
    "bpf_for_each_map_elem",
    "bpf_ringbuf_reserve_dynptr",
    "bpf_ringbuf_submit_dynptr",
    "bpf_timer_set_callback",
    "bpf_tail_call",
    "bpf_spin_lock",
    "bpf_get_current_task",
];

/// The first byte picks the architecture, and the second how much of the rest is translated code.
/// That is cut into two functions, whose calls take their targets from their immediates.
pub fn exercise(bytes: &[u8]) {
    let [arch, split, rest @ ..] = bytes else { return };
    let (translated, native) = rest.split_at((rest.len() / 8) * usize::from(*split) / 255 * 8);
    let arch = if arch & 1 == 0 { "x86_64" } else { "aarch64" };
    let mut tables = Tables { arch: arch.into(), ..Tables::default() };
    let halves = translated.split_at(translated.len() / 16 * 8);
    for (function_id, translated) in (0..).zip(<[&[u8]; 2]>::from(halves)) {
        let (prog_id, subprogram) = (Some(1), Some(function_id));
        tables.functions.push(Function { function_id, prog_id, subprogram, ..Function::default() });
        for (instruction, slot) in (0..).zip(translated.chunks_exact(8)) {
            let target = TARGETS[usize::from(slot[4]) % TARGETS.len()].into();
            let target_function_id = (slot[1] >> 4 != 0).then_some(i64::from(slot[4] & 1));
            let (instruction, byte_offset) = (Some(instruction), None);
            tables.calls.push(Call {
                function_id,
                instruction,
                byte_offset,
                target,
                target_function_id,
            });
            if let Some(instruction) = instruction.filter(|_| slot[7] == 1) {
                let byte_offset = Some(slot[6].into());
                tables.lines.push(Line {
                    function_id,
                    instruction,
                    byte_offset,
                    ..Line::default()
                });
            }
        }
        let (translated, native) = (Some(translated.into()), Some(native.into()));
        let mut code = Code { function_id, translated, native, ..Code::default() };
        scrub(arch, &mut code);
        tables.code.push(code);
    }
    for (map_id, map_type) in (0..).zip(["hash", "array_of_maps", "hash_of_maps", "arena"]) {
        tables.maps.push(Map { map_id, map_type: map_type.into(), ..Map::default() });
        tables.program_maps.push(ProgramMap { prog_id: 1, map_id });
    }
    for program in tables.programs(|_| true) {
        assert!(place::accesses(&program).iter().all(|row| row.start_offset < row.end_offset));
        for function in &program.functions {
            let listed = listing(function, &|id| id.to_string());
            let covered: usize =
                listed.iter().filter_map(|row| Some(row.bytes.as_ref()?.len())).sum();
            assert_eq!(covered, native.len());
        }
    }
}
