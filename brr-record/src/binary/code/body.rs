//! One function's instructions, checked well enough to write breakpoints into them.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{Effect, Flow, Instruction, decode};
use crate::binary::Stack;
use crate::binary::file::Binary;
use crate::binary::unwind::Depth;

/// A breakpoint inside an instruction, or in data, corrupts the program. So a body holds only
/// what is known to be code: either every byte of the function decodes and every jump lands
/// between instructions, or there is no way to reach the bytes that were left out.
pub struct Body {
    pub addresses: Range<u64>,
    /// By address. Every `Computed` jump among them leaves the function.
    pub code: Vec<Instruction>,
}

impl Body {
    /// The function, or the piece of one, that has an instruction at `address`.
    pub fn at(binary: &Binary, address: u64) -> Result<Self> {
        let addresses = binary.extent(address).context("nothing tells where its code ends")?;
        let length = (addresses.end - addresses.start) as usize;
        let bytes = (binary.image.bytes_from(addresses.start))
            .and_then(|bytes| bytes.get(..length))
            .filter(|_| binary.image.is_code(address))
            .context("the file does not hold its code; if it is a debug file, name the binary")?;
        let code = decode(binary.image.arch, bytes, addresses.start);
        let mut body = Self { addresses, code };
        let reached = body.reach(address)?;
        let is_go = binary.stack_at(address) == Stack::Goroutine;
        let has_handlers = is_go || binary.unwind.entry(address).is_some_and(|e| e.has_handlers);
        let mut instructions = body.code.iter().zip(&reached);
        let has_hidden = instructions.any(|(i, reached)| !reached && i.effect != Effect::Nothing);
        body.find_switches(binary, has_hidden, has_handlers, is_go);
        // A cold piece is entered in many places, and only from elsewhere.
        let is_piece = address != body.addresses.start
            || binary.unwind.depth(&binary.image, address) != Depth::Bytes(0)
                && binary.symbol_at(address).is_none()
            || binary.symbol_at(address).is_some_and(|symbol| symbol.name().is_cold());
        let mut live = body.code.iter().zip(&reached).filter(|(_, reached)| **reached);
        if has_handlers || is_piece || live.any(|(i, _)| i.flow == Flow::Switch) {
            body.check_whole()?;
        } else {
            let mut reached = reached.iter();
            body.code.retain(|_| reached.next() == Some(&true));
        }
        Ok(body)
    }

    pub fn index(&self, address: u64) -> Option<usize> {
        self.code.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    fn boundary(&self, address: u64) -> Result<usize> {
        self.index(address).with_context(|| {
            format!(
                "its code cannot be decoded with certainty at {address:#x}, and a probe inside an \
                 instruction would corrupt it"
            )
        })
    }

    /// Which instructions direct jumps lead to, from the start and from `entry`.
    fn reach(&self, entry: u64) -> Result<Vec<bool>> {
        let mut reached = vec![false; self.code.len()];
        let mut pending = vec![self.addresses.start, entry];
        while let Some(address) = pending.pop() {
            let index = self.boundary(address)?;
            if !std::mem::replace(&mut reached[index], true) {
                let next = self.code[index].successors();
                pending.extend(next.filter(|next| self.addresses.contains(next)));
            }
        }
        Ok(reached)
    }

    /// Marks the computed jumps that stay inside. In doubt a jump does: a missed exit shows as
    /// an unmatched call, where a false one would show as a wrong time.
    fn find_switches(
        &mut self,
        binary: &Binary,
        has_hidden: bool,
        has_handlers: bool,
        is_go: bool,
    ) {
        let is_switch = |flow| matches!(flow, Flow::Switch | Flow::Computed { indexed: true });
        let explained = has_handlers || self.code.iter().any(|i| is_switch(i.flow));
        for instruction in &mut self.code {
            let Flow::Computed { indexed } = instruction.flow else { continue };
            let depth = binary.unwind.depth(&binary.image, instruction.address);
            let has_frame = !matches!(depth, Depth::Bytes(0) | Depth::Unknown);
            if has_frame || is_go || has_hidden && (indexed || !explained) {
                instruction.flow = Flow::Switch;
            }
        }
    }

    fn check_whole(&self) -> Result<()> {
        let end = self.code.last().map_or(self.addresses.start, |last| last.end);
        ensure!(end == self.addresses.end, "it holds data or an unknown instruction at {end:#x}");
        let targets = self.code.iter().filter_map(Instruction::target);
        let mut inner = targets.filter(|target| self.addresses.contains(target));
        inner.try_for_each(|target| self.boundary(target).map(drop))
    }
}
