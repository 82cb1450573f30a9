//! Code that no compiler here produces, or that no kernel would load. Real programs are tested end
//! to end.

use std::collections::BTreeSet;

use super::native::{Arch, Mark, Shape};
use super::program::{Function, Program, Target};
use super::{bpf, exercise, flow, helpers, place};

type Slots = Vec<[u8; 8]>;

fn slot(code: u8, dst: u8, src: u8, offset: i16, imm: i32) -> Slots {
    let ([o0, o1], [i0, i1, i2, i3]) = (offset.to_le_bytes(), imm.to_le_bytes());
    vec![[code, src << 4 | dst, o0, o1, i0, i1, i2, i3]]
}

fn map(dst: u8, map_id: i32) -> Slots {
    [slot(0x18, dst, 1, 0, map_id), slot(0, 0, 0, 0, 0)].concat()
}

fn mov(dst: u8, src: u8) -> Slots {
    slot(0xbf, dst, src, 0, 0)
}

fn add(dst: u8, imm: i32) -> Slots {
    slot(0x07, dst, 0, 0, imm)
}

fn load(dst: u8, base: u8, offset: i16) -> Slots {
    slot(0x79, dst, base, offset, 0)
}

fn store(base: u8, offset: i16, src: u8) -> Slots {
    slot(0x7b, base, src, offset, 0)
}

fn branch(jump: i16) -> Slots {
    slot(0x15, 9, 0, jump, 0)
}

const HELPERS: [&str; 5] = [
    "bpf_map_lookup_elem",
    "bpf_probe_read_kernel",
    "bpf_ringbuf_reserve_dynptr",
    "bpf_ringbuf_submit_dynptr",
    "arch_bpf_timed_may_goto",
];

fn helper(name: &str) -> Slots {
    slot(0x85, 0, 0, 0, HELPERS.iter().position(|known| known.contains(name)).unwrap() as i32)
}

fn call(function: i32) -> Slots {
    slot(0x85, 0, 1, 0, function)
}

/// Each function gets an `exit`. Map 9 is an array of maps.
fn program(functions: &[&[Slots]]) -> Program {
    let function = |(function_id, parts): (i64, &&[Slots])| {
        let slots = [parts.concat(), slot(0x95, 0, 0, 0, 0)].concat();
        let target = |slot: &[u8; 8]| match (slot[1], usize::from(slot[4])) {
            (0, index) => {
                let name = HELPERS[index];
                Target { name: name.into(), helper: helpers::map_helper(name), function: None }
            }
            (_, index) => Target { function: Some(index), ..Target::default() },
        };
        let calls = slots.iter().enumerate().filter(|(_, slot)| slot[0] == 0x85);
        Function {
            function_id,
            is_entry: function_id == 0,
            instructions: bpf::decode(slots.as_flattened()),
            targets: calls.map(|(index, slot)| (index, target(slot))).collect(),
            arch: Arch::named("x86_64"),
            ..Function::default()
        }
    };
    let functions = (0..).zip(functions).map(function).collect();
    Program { prog_id: 1, functions, map_types: [(9, "array_of_maps".into())].into() }
}

/// The last use in the entry, as its operation and its maps.
fn last_use(functions: &[&[Slots]]) -> String {
    let findings = flow::analyze(&program(functions));
    let found = findings[0][&Vec::new()].values().next_back().unwrap();
    let name = |origin: &Option<flow::Origin>| match origin {
        Some(origin) if origin.in_slot => format!("{}[{:?}]", origin.map_id, origin.slot),
        Some(origin) => origin.map_id.to_string(),
        None => "?".into(),
    };
    format!("{} {}", found.operation, found.maps.iter().map(name).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_map_that_a_loop_swaps_in_is_a_candidate() {
    let code = [map(6, 1), mov(1, 6), helper("lookup"), map(6, 2), branch(-5)];
    assert_eq!(last_use(&[&code]), "lookup 1 2");
}

#[test]
fn a_pointer_that_may_be_to_other_memory_says_so() {
    let code = [mov(6, 1), map(1, 1), helper("lookup"), branch(1), load(0, 6, 0), load(2, 0, 0)];
    assert_eq!(last_use(&[&code]), "read ? 1");
}

#[test]
fn a_map_spilled_at_a_varying_offset_may_be_in_any_slot() {
    let spill = [map(1, 1), store(10, -8, 1), mov(2, 10), add(2, -8), branch(1), add(2, -8)];
    let code = [spill.concat(), map(1, 2), store(2, 0, 1), load(1, 10, -8), helper("lookup")];
    assert_eq!(last_use(&[&code]), "lookup 1 2");
}

#[test]
fn a_subprogram_can_change_its_callers_stack() {
    let spill = [map(1, 1), store(10, -8, 1), mov(1, 10)].concat();
    let entry = [spill, call(1), load(1, 10, -8), helper("lookup")];
    assert_eq!(last_use(&[&entry, &[map(2, 2), store(1, -8, 2)]]), "lookup 2");
}

#[test]
fn a_key_that_a_helper_may_overwrite_fixes_no_slot() {
    let with = |between: Slots| {
        let outer = [map(1, 9), mov(2, 10), add(2, -4), helper("lookup")].concat();
        last_use(&[&[slot(0x62, 10, 0, -4, 3), between, outer, mov(1, 0), helper("lookup")]])
    };
    assert_eq!(with(helper("probe_read")), "lookup 9[Some(3)]");
    assert_eq!(with([mov(1, 10), add(1, -8), helper("probe_read")].concat()), "lookup 9[None]");
}

#[test]
fn a_dynptr_and_the_verifiers_own_calls_keep_the_map() {
    let reserve = [map(1, 4), mov(4, 10), add(4, -16), helper("may_goto"), helper("reserve")];
    let code = [reserve.concat(), mov(1, 10), add(1, -16), helper("submit")];
    assert_eq!(last_use(&[&code]), "submit 4");
}

#[test]
fn endless_and_exponential_calls_lose_only_what_passes_through_them() {
    let entry = [map(6, 1), call(1), mov(1, 6), helper("lookup")];
    assert_eq!(last_use(&[&entry, &[call(1)]]), "lookup 1");

    let fans: Vec<_> = (2..20).map(|next| vec![call(next); 20]).collect();
    let mut functions = vec![&entry[..]];
    functions.extend(fans.iter().map(Vec::as_slice).chain([&[][..]]));
    assert_eq!(last_use(&functions), "lookup 1");
    let passed = [map(1, 1), call(1), mov(1, 0), helper("lookup")];
    functions[0] = &passed;
    assert_eq!(last_use(&functions), "lookup ?");
}

#[test]
fn a_call_that_could_be_either_of_two_is_given_to_neither() {
    let operations = |native_calls| {
        let mut program = program(&[&[map(1, 1), helper("lookup")]]);
        program.functions[0].native = [0xe8, 0, 0, 0, 0].repeat(native_calls);
        let rows = place::accesses(&program).into_iter();
        rows.map(|row| (row.operation, row.map_id, row.end_offset)).collect::<BTreeSet<_>>()
    };
    assert_eq!(operations(1), [("lookup".into(), Some(1), 5)].into());
    assert_eq!(operations(2), [("unknown".into(), None, 10)].into());
}

#[test]
fn random_code_is_survived() {
    const CODES: [u8; 14] =
        [0x18, 0xbf, 0x07, 0x0f, 0x1f, 0x79, 0x7b, 0x62, 0xdb, 0x85, 0x85, 0x15, 0x05, 0x95];
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as u8
    };
    for _ in 0..200 {
        let mut bytes: Vec<u8> = (0..2 + 8 * 100).map(|_| random()).collect();
        // Plausible opcodes and near jumps get further than noise does.
        for slot in bytes[2..].chunks_exact_mut(8).take(60).filter(|slot| slot[0] > 16) {
            let offset = i16::from(slot[2].cast_signed() / 8).to_le_bytes();
            let (code, registers) = (CODES[usize::from(slot[0]) % CODES.len()], slot[1] & 0x33);
            slot.copy_from_slice(&[code, registers, offset[0], offset[1], slot[4] % 10, 0, 0, 0]);
        }
        exercise(&bytes);
    }
}

fn shapes(arch: &str, code: &[u8]) -> Vec<(Shape, Option<Mark>)> {
    let natives = Arch::named(arch).unwrap().decode(code);
    natives.into_iter().map(|native| (native.shape, native.mark)).collect()
}

#[test]
fn restoring_rax_is_no_tail_call() {
    // A branch to the end; push rax; push rdx; the work; pop rdx; pop rax; a call; ret.
    let with = |work: &[u8]| {
        let start = [0x74, work.len() as u8 + 9, 0x50, 0x52];
        shapes("x86_64", &[&start, work, &[0x5a, 0x58, 0xe8, 0, 0, 0, 0, 0xc3]].concat())
    };
    let (div, mul, mov) = ([0x49, 0xf7, 0xf3], [0x49, 0xf7, 0xe3], [0x48, 0x89, 0xc7]);
    for work in [[div, mov].concat(), [div, mov, mov].concat(), [mul, mov].concat()] {
        let found: Vec<_> = with(&work).into_iter().map(|native| native.0).collect();
        assert!(found.contains(&Shape::Call) && !found.contains(&Shape::TailCall), "{found:?}");
    }
    // push rax, as a prologue does; a check; pop rax; jmp rcx; ret.
    let tail_call = shapes("x86_64", &[0x50, 0x74, 3, 0x58, 0xff, 0xe1, 0xc3]);
    assert_eq!(tail_call[2].0, Shape::TailCall);
}

#[test]
fn an_arm64_access_is_in_the_arena_after_its_start_is_added() {
    // add x11, x0, x28; ldr x7, [x11]; ldr x7, [x0]
    let code = [0x8b1c_000b_u32, 0xf940_0167, 0xf940_0007].map(u32::to_le_bytes).concat();
    let marks: Vec<_> = shapes("aarch64", &code).into_iter().map(|native| native.1).collect();
    assert_eq!(marks, [None, Some(Mark::InArena), None]);
}
