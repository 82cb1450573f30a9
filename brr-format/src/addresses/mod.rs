//! Takes the kernel's addresses out of a program's code.
//!
//! The recorder does this before it writes the code, and the analyzer does it again to what it
//! reads, since older recordings have the addresses. Doing it twice changes nothing.

mod arm64;
#[cfg(test)]
mod tests;
mod translated;
mod x86;

pub use self::translated::BLINDED_WIDE;
use crate::tables::Code;

/// Zeroes every kernel address, and every distance to a kernel function, in both forms of the
/// code. Each instruction keeps its place. A constant that looks like an address goes too, and so
/// does native code of an architecture that cannot be decoded.
pub fn scrub(arch: &str, code: &mut Code) {
    code.address = None;
    if let Some(code) = &mut code.translated {
        translated::scrub(code);
    }
    match (arch, &mut code.native) {
        ("x86_64", Some(native)) => x86::scrub(native),
        ("aarch64", Some(native)) => arm64::scrub(native),
        (_, native) => *native = None,
    }
}

/// Both architectures keep the kernel at the top of the address space, below the small negative
/// numbers. On arm64 the top byte may be a tag, whose upper half is all ones.
pub fn is_kernel_address(value: u64) -> bool {
    (0xf000_0000_0000_0000..0xffff_ffff_ff00_0000).contains(&value)
}

/// A compiler subtracts an address by adding its negation. These are the negations of where
/// x86-64 puts the kernel's image and its modules, the only addresses that fit in an immediate.
fn is_negated_address(added: u64) -> bool {
    (0x3c00_0000..0x8000_0000).contains(&added)
}
