//! Which map, and which operation on it, is behind each stack.
//!
//! `code` says which instructions use which maps. Here that meets the stacks: `sites` picks the
//! maps by a stack's callers, `class` reads its kernel frames, and `places` finds the source.
//! `pointed` and `pages` use what the samples' registers pointed at.

mod btf_lines;
pub mod class;
mod fullness;
mod instructions;
mod object;
mod pages;
mod places;
pub mod pointed;
mod sites;
mod skipped;
mod stacks;

pub use self::instructions::Instruction;
pub use self::pages::PageUse;
pub use self::stacks::{StackMap, StackMaps};
