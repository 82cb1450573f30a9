//! Copies all that the kernel knows of one program, quickly: it may be gone in a moment.

use std::io;
use std::os::fd::AsFd;

use brr_format::tables::Map;
use libbpf_rs::libbpf_sys as sys;

use crate::kernel::bpf::{self, TypeOf};
use crate::kernel::btf::{Btf, BtfCache};
use crate::kernel::{clock, procfs};

/// A program, as far as it is known.
#[derive(Clone, Default)]
pub struct Dump {
    pub id: u32,
    pub name: String,
    pub tag: [u8; 8],
    pub load_ns: i64,
    /// The entry, then the subprograms. There is always an entry.
    pub functions: Vec<Subprogram>,
    /// `None` when the program was gone before it could be read.
    pub details: Option<Details>,
}

#[derive(Clone, Default)]
pub struct Subprogram {
    pub name: String,
    /// 0 when the program is interpreted or offloaded.
    pub address: u64,
    pub bytes: u32,
}

#[derive(Clone, Default)]
pub struct Details {
    pub prog_type: u32,
    pub uid: u32,
    pub verified_instructions: u32,
    pub translated: Vec<u8>,
    /// The native code of all functions, back to back.
    pub native: Vec<u8>,
    /// Each function's first instruction; empty without BTF.
    pub starts: Vec<u32>,
    pub lines: Vec<SourceLine>,
    pub maps: Vec<Map>,
}

#[derive(Clone)]
pub struct SourceLine {
    pub instruction: u32,
    pub address: Option<u64>,
    pub file: String,
    pub source: String,
    /// The line above the lowest 10 bits, which are the column.
    pub line_and_column: u32,
}

impl Dump {
    pub fn read(id: u32, btf: &mut BtfCache) -> io::Result<Self> {
        let (program, sizes) = bpf::program(id)?;
        let mut translated = vec![0u8; sizes.xlated_prog_len as usize];
        let mut native = vec![0u8; sizes.jited_prog_len as usize];
        let mut map_ids = vec![0u32; sizes.nr_map_ids as usize];
        let mut addresses = vec![0u64; sizes.nr_jited_ksyms as usize];
        let mut lengths = vec![0u32; sizes.nr_jited_func_lens as usize];
        let mut functions = vec![sys::bpf_func_info::default(); sizes.nr_func_info as usize];
        let mut lines = vec![sys::bpf_line_info::default(); sizes.nr_line_info as usize];
        let mut line_addresses = vec![0u64; sizes.nr_jited_line_info as usize];
        let mut info = sys::bpf_prog_info {
            xlated_prog_insns: translated.as_mut_ptr() as u64,
            jited_prog_insns: native.as_mut_ptr() as u64,
            map_ids: map_ids.as_mut_ptr() as u64,
            jited_ksyms: addresses.as_mut_ptr() as u64,
            jited_func_lens: lengths.as_mut_ptr() as u64,
            func_info: functions.as_mut_ptr() as u64,
            line_info: lines.as_mut_ptr() as u64,
            jited_line_info: line_addresses.as_mut_ptr() as u64,
            func_info_rec_size: size_of::<sys::bpf_func_info>() as u32,
            line_info_rec_size: size_of::<sys::bpf_line_info>() as u32,
            jited_line_info_rec_size: 8,
            nr_prog_tags: 0,
            ..sizes
        };
        // SAFETY: each buffer has the length that `sizes` gives for it.
        unsafe { program.fill(&mut info) }?;
        // The kernel clears the pointer of what it will not show.
        if info.xlated_prog_insns == 0 {
            translated.clear();
        }
        if info.jited_prog_insns == 0 {
            native.clear();
        }
        super::blinded::name_maps(&mut translated, &map_ids);

        let btf = btf.get(info.btf_id);
        let short_name = bpf::short_name(&info.name);
        let subprogram = |index: usize| Subprogram {
            name: functions
                .get(index)
                .and_then(|function| btf?.type_name(function.type_id))
                .unwrap_or_else(|| unnamed(&short_name, index)),
            address: addresses.get(index).copied().unwrap_or(0),
            bytes: lengths.get(index).copied().unwrap_or(0),
        };
        let source_line = |(index, line): (usize, &sys::bpf_line_info)| {
            Some(SourceLine {
                instruction: line.insn_off,
                address: line_addresses.get(index).copied().filter(|&address| address != 0),
                file: btf?.string(line.file_name_off)?,
                source: btf?.string(line.line_off)?,
                line_and_column: line.line_col,
            })
        };
        let count = addresses.len().max(functions.len()).max(1);
        let subprograms: Vec<_> = (0..count).map(subprogram).collect();
        Ok(Self {
            id,
            name: subprograms[0].name.clone(),
            tag: info.tag,
            load_ns: clock::from_boot_time(info.load_time as i64),
            functions: subprograms,
            details: Some(Details {
                prog_type: info.type_,
                uid: info.created_by_uid,
                verified_instructions: info.verified_insns,
                translated,
                native,
                starts: functions.iter().map(|function| function.insn_off).collect(),
                lines: lines.iter().enumerate().filter_map(source_line).collect(),
                maps: map_ids
                    .iter()
                    .filter_map(|&id| Some(map_row(&bpf::map(id).ok()?, btf)))
                    .collect(),
            }),
        })
    }

    /// Roughly, its memory.
    pub fn bytes(&self) -> usize {
        let details = |d: &Details| d.translated.len() + d.native.len() + d.lines.len() * 200;
        512 + self.details.as_ref().map_or(0, details)
    }
}

/// The name of a function that has no BTF.
pub fn unnamed(program: &str, index: usize) -> String {
    if index == 0 { program.into() } else { format!("subprogram_{index}") }
}

/// `btf` is where the map's full name may be.
pub fn map_row((map, info): &(bpf::Object, sys::bpf_map_info), btf: Option<&Btf>) -> Map {
    let short_name = bpf::short_name(&info.name);
    Map {
        map_id: info.id.into(),
        name: btf.and_then(|btf| btf.map_name(&short_name, info)).unwrap_or(short_name),
        map_type: bpf::spell(TypeOf::Map, info.type_),
        key_bytes: info.key_size.into(),
        value_bytes: info.value_size.into(),
        max_entries: info.max_entries.into(),
        flags: info.map_flags.into(),
        memlock_bytes: procfs::own_fd_number(map.as_fd(), "memlock").map(|bytes| bytes as i64),
    }
}
