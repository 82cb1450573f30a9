//! The programs that stand in for the functions of a kernel struct, as those of a congestion
//! control or a scheduler do. A map holds the struct, and a link, if there is one, names the map.

use std::collections::BTreeMap;

use libbpf_rs::libbpf_sys as sys;

use super::Attachment;
use crate::kernel::bpf;
use crate::kernel::btf::BtfCache;

/// Every such map's value starts with a count of references, and then its state.
const STATE_OFFSET: usize = 4;
const IN_USE: u32 = 1;
/// No longer offered, but still running for those who chose it.
const TO_BE_FREED: u32 = 2;

/// By map. A struct cannot change once it is in use, and naming it takes the kernel's BTF.
#[derive(Default)]
pub struct StructOps(BTreeMap<u32, Vec<Attachment>>);

impl StructOps {
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.0.values().flatten()
    }

    /// `link_of` gives the link that names a map. The state of such a map does not tell.
    pub fn ask(&mut self, maps: impl Iterator<Item = u32>, link_of: impl Fn(u32) -> Option<u32>) {
        let (mut known, mut btf) = (std::mem::take(&mut self.0), BtfCache::default());
        for id in maps {
            let Ok((map, info)) = bpf::map(id) else { continue };
            let (Some(value), link) = (map.struct_ops(&info), link_of(id)) else { continue };
            if link.is_some() || matches!(word(&value, STATE_OFFSET), Some(IN_USE | TO_BE_FREED)) {
                let found = known.remove(&id).or_else(|| members(&info, &value, &mut btf));
                let mut found = found.unwrap_or_default();
                found.iter_mut().for_each(|member| member.row.link_id = link.map(Into::into));
                self.0.insert(id, found);
            }
        }
    }
}

fn word(value: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*value.get(at..)?.first_chunk()?))
}

/// The kernel leaves every pointer of the struct null, but for a program's id in place of each
/// function.
fn members(info: &sys::bpf_map_info, value: &[u8], btf: &mut BtfCache) -> Option<Vec<Attachment>> {
    let btf = btf.kernel(info.btf_vmlinux_id, info.btf_vmlinux_value_type_id)?;
    let (_, ops, start) = btf.members(info.btf_vmlinux_value_type_id).last()?;
    let name = btf.type_name(ops)?;
    let pointers = btf.members(ops).filter(|&(_, type_id, _)| btf.is_pointer(type_id));
    let describe = |(member, _, offset): (String, u32, usize)| {
        let prog_id = word(value, start + offset).filter(|&id| id != 0)?;
        Some(
            Attachment::new(prog_id, "struct_ops").at(format!("{name}.{member}")).with_map(info.id),
        )
    };
    Some(pointers.filter_map(describe).collect())
}
