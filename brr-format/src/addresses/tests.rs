//! Each builder makes code that holds `secret` in every way that a JIT or the verifier can.

use super::*;

fn slot(code: u8, registers: u8, offset: i16, imm: i32) -> Vec<u8> {
    [&[code, registers][..], &offset.to_le_bytes(), &imm.to_le_bytes()].concat()
}

fn blinded(mov: u8, value: i32) -> Vec<u8> {
    const KEY: i32 = 0x1357_9bdf;
    [slot(mov, 11, 0, value ^ KEY), slot(mov - 0x10, 11, 0, KEY)].concat()
}

fn translated(secret: u16) -> Vec<u8> {
    let (low, in_image) = (i32::from(secret), i32::MIN + 0x0100_0000 + i32::from(secret));
    let (high, this_cpu) = (low - 0x7000, slot(0xbf, 0x11, -1, 0));
    let wide = |high| [slot(0x18, 1, 0, low), slot(0, 0, 0, high)].concat();
    let upper = [blinded(0xb7, high), slot(0x67, 11, 0, 32), slot(0xbf, 0xb1, 0, 0)].concat();
    // A move, a comparison, a test of bits, a sum, a difference and a store.
    let uses = [0xb7, 0x15, 0x45, 0x07, 0x17, 0x7a].map(|code| slot(code, 1, 0, in_image));
    [
        wide(high),
        [wide(0x607f), this_cpu].concat(),
        slot(0x85, 0, 0, low),
        uses.concat(),
        slot(0x07, 1, 0, -in_image),
        [blinded(0xb7, in_image), slot(0x1d, 0xb1, 0, 0)].concat(),
        [blinded(0xb7, -in_image), slot(0x0f, 0xb1, 0, 0)].concat(),
        [upper, blinded(0xb4, low), slot(0x4f, 0xb1, 0, 0)].concat(),
    ]
    .concat()
}

fn x86(secret: u16) -> Vec<u8> {
    let [a, b] = secret.to_le_bytes();
    let parts: [&[u8]; 12] = [
        &[0x48, 0xbf, 0, 0, a, b, 0x80, 0x88, 0xff, 0xff], // mov rdi, imm64
        &[0x48, 0xc7, 0xc0, a, b, 0, 0x83],                // mov rax, imm32
        &[0x48, 0x81, 0xff, a, b, 0, 0x83],                // cmp rdi, imm32
        &[0x48, 0x05, a, b, 0, 0x83],                      // add rax, imm32
        &[0x48, 0x05, a, b, 0, 0x7d],                      // add rax, its negation
        &[0x48, 0x69, 0xff, a, b, 0, 0x83],                // imul rdi, rdi, imm32
        &[0x48, 0xc7, 0x45, 0xf8, a, b, 0, 0x83],          // mov qword [rbp-8], imm32
        &[0x49, 0xb9, 0, 0, a, b, 0x7f, 0x60, 0, 0],       // mov r9, a private stack
        &[0x65, 0x4c, 0x03, 0x0c, 0x25, a, b, 0, 0x83],    // add r9, gs:[address]
        &[0xe8, a, b, 0, 0xc0],                            // call
        &[0xe9, a, b, 0, 0xc0],                            // jmp
        &[0x49, 0x81, 0xf2, a, b, 0, 0],                   // xor r10, imm32
    ];
    parts.concat()
}

fn arm64(secret: u16) -> Vec<u8> {
    let (plain, field) = (u32::from(secret), u32::from(secret) << 5);
    let address = [0x9280_000a | field, 0xf2a0_000a | field, 0xf2c0_000a | field];
    let blinded = [0x5280_000a | field, 0xca0a_0129];
    let private_stack = [0xd280_001b | field, 0xf2c0_001b | field, 0xd538_d08a];
    let outside = [0x9700_0000 | plain, 0x1700_0000 | plain];
    let literal = [0x5800_004a, 0xd61f_0140, plain << 8, 0xffff_8000];
    let words = [&address[..], &blinded, &private_stack, &outside, &literal].concat();
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn scrubbed(arch: &str, translated: Vec<u8>, native: Vec<u8>) -> Code {
    let (translated, native) = (Some(translated), Some(native));
    let mut code = Code { translated, native, address: Some(-1), ..Code::default() };
    scrub(arch, &mut code);
    let once = code.clone();
    scrub(arch, &mut code);
    assert_eq!(code, once, "scrubbing again changes nothing");
    code
}

#[test]
fn scrubbed_code_is_the_same_wherever_the_kernel_was() {
    for (arch, native) in [("x86_64", x86 as fn(u16) -> Vec<u8>), ("aarch64", arm64)] {
        let [one, other] = [0x1234, 0x4321].map(|at| scrubbed(arch, translated(at), native(at)));
        assert_eq!(one, other, "{arch}");
        assert_eq!((one.address, one.native.unwrap().len()), (None, native(0).len()));
    }
    assert_eq!(scrubbed("riscv64", Vec::new(), vec![1]).native, None);
}

#[test]
fn maps_ordinary_constants_and_jumps_within_the_function_stay() {
    let map = [slot(0x18, 0x11, 0, 7), slot(0, 0, 0, 0)].concat();
    let hash = slot(0x24, 1, 0, 0x9e37_79b9_u32.cast_signed());
    let translated = [map, slot(0xb7, 0, 0, -22), slot(0x07, 0, 0, 1_000_000_000), hash].concat();
    // mov rax, -22; cmp edi, 0xc0a80001; jmp to the start
    let x86 = [&[0x48, 0xc7, 0xc0, 0xea, 0xff, 0xff, 0xff][..], &[0x81, 0xff, 1, 0, 0xa8, 0xc0]];
    let x86 = [&x86.concat()[..], &[0xeb, 0xf1]].concat();
    // mov x7, #-22; b to the start
    let arm64 = [0x9280_02a7_u32, 0x17ff_ffff].map(u32::to_le_bytes).concat();
    for (arch, native) in [("x86_64", x86), ("aarch64", arm64)] {
        let code = scrubbed(arch, translated.clone(), native.clone());
        assert_eq!((code.translated.as_ref(), code.native), (Some(&translated), Some(native)));
    }
}

#[test]
fn a_blinded_constant_becomes_plain() {
    let code = scrubbed("x86_64", blinded(0xb7, -8), Vec::new());
    assert_eq!(code.translated.unwrap(), [slot(0xb7, 11, 0, -8), slot(0xa7, 11, 0, 0)].concat());
}
