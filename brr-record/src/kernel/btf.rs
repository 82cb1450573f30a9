//! Names and source text from the BTF that the kernel holds.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr::NonNull;

use libbpf_rs::libbpf_sys as sys;

/// The kernel keeps this many characters of a map's name.
const SHORT_NAME_BYTES: usize = 15;

pub struct Btf(NonNull<sys::btf>);

/// The BTF objects read so far. One object serves many programs and the kernel's own is
/// megabytes, so a cache lasts for one scan and no longer.
#[derive(Default)]
pub struct BtfCache {
    by_id: HashMap<u32, Option<Btf>>,
    /// Declared last, and so dropped after the modules' BTF that is built on it.
    vmlinux: Option<Option<Btf>>,
}

impl BtfCache {
    /// The BTF of a program or a map.
    pub fn get(&mut self, id: u32) -> Option<&Btf> {
        // SAFETY: it takes no pointers.
        let load = || Btf::new(unsafe { sys::btf__load_from_kernel_by_id(id) });
        self.by_id.entry(id).or_insert_with(|| (id != 0).then(load).flatten()).as_ref()
    }

    /// The name of a type of the kernel or of a module.
    pub fn kernel_type_name(&mut self, object_id: u32, type_id: u32) -> Option<String> {
        self.kernel(object_id, type_id)?.type_name(type_id)
    }

    /// The kernel's own BTF if it has this type, else that of the module `object_id`.
    pub fn kernel(&mut self, object_id: u32, type_id: u32) -> Option<&Btf> {
        // SAFETY: it takes no arguments.
        let load = || Btf::new(unsafe { sys::btf__load_vmlinux_btf() });
        let vmlinux = self.vmlinux.get_or_insert_with(load).as_ref()?;
        if vmlinux.type_of(type_id).is_some() {
            return Some(vmlinux);
        }
        let base = vmlinux.0.as_ptr();
        // SAFETY: `base` outlives the result; see the order of the fields.
        let load = || Btf::new(unsafe { sys::btf__load_from_kernel_by_id_split(object_id, base) });
        self.by_id.entry(object_id).or_insert_with(load).as_ref()
    }
}

impl Btf {
    fn new(pointer: *mut sys::btf) -> Option<Self> {
        NonNull::new(pointer).map(Self)
    }

    pub fn string(&self, offset: u32) -> Option<String> {
        // SAFETY: libbpf checks the offset, and returns null or a C string that `self` owns.
        let text =
            unsafe { CStr::from_ptr(sys::btf__str_by_offset(self.0.as_ptr(), offset).as_ref()?) };
        Some(text.to_string_lossy().into_owned())
    }

    fn type_of(&self, id: u32) -> Option<&sys::btf_type> {
        // SAFETY: libbpf checks the id, and returns null or a type that `self` owns.
        unsafe { sys::btf__type_by_id(self.0.as_ptr(), id).as_ref() }
    }

    pub fn type_name(&self, id: u32) -> Option<String> {
        self.string(self.type_of(id)?.name_off).filter(|name| !name.is_empty())
    }

    /// The three-word entries that follow a type of a `kind` that has them: the members of a
    /// struct, the variables of a section, or the one description of an array.
    fn entries(&self, id: u32, kind: u32) -> &[[u32; 3]] {
        let Some(head) = self.type_of(id).filter(|head| head.info >> 24 & 0x1f == kind) else {
            return &[];
        };
        let count = if kind == sys::BTF_KIND_ARRAY { 1 } else { head.info as usize & 0xffff };
        // SAFETY: libbpf checked that the entries of each type lie within the data.
        unsafe {
            std::slice::from_raw_parts(
                sys::btf__type_by_id(self.0.as_ptr(), id).add(1).cast(),
                count,
            )
        }
    }

    /// The name, type and byte offset of each member of a struct.
    pub fn members(&self, id: u32) -> impl Iterator<Item = (String, u32, usize)> {
        // The top byte of an offset can be the width of a bit field.
        self.entries(id, sys::BTF_KIND_STRUCT).iter().map(|&[name, type_id, offset]| {
            (self.string(name).unwrap_or_default(), type_id, (offset & 0xff_ffff) as usize / 8)
        })
    }

    /// Whether a type is a pointer, under whatever name.
    pub fn is_pointer(&self, id: u32) -> bool {
        // SAFETY: libbpf checks the id.
        let resolved = unsafe { sys::btf__resolve_type(self.0.as_ptr(), id) };
        let head = u32::try_from(resolved).ok().and_then(|id| self.type_of(id));
        head.is_some_and(|head| head.info >> 24 & 0x1f == sys::BTF_KIND_PTR)
    }

    /// What a variable or a pointer refers to.
    fn referent(&self, id: u32) -> Option<u32> {
        // SAFETY: both fields of the union are `u32`.
        Some(unsafe { self.type_of(id)?.__bindgen_anon_1.type_ })
    }

    /// The full name of a map whose name the kernel cut, if just one declaration in `.maps` fits.
    pub fn map_name(&self, short_name: &str, info: &sys::bpf_map_info) -> Option<String> {
        if short_name.len() < SHORT_NAME_BYTES {
            return None;
        }
        // SAFETY: the name is a C string.
        let section = unsafe {
            sys::btf__find_by_name_kind(self.0.as_ptr(), c".maps".as_ptr(), sys::BTF_KIND_DATASEC)
        };
        let variables = self.entries(section.try_into().ok()?, sys::BTF_KIND_DATASEC).iter();
        let mut candidates: Vec<(u32, String)> = variables
            .filter_map(|&[id, ..]| Some((id, self.type_name(id)?)))
            .filter(|(_, name)| name.starts_with(short_name))
            .collect();
        if candidates.len() > 1 {
            candidates.retain(|&(id, _)| self.declares(id, info));
        }
        candidates.pop().filter(|_| candidates.is_empty()).map(|(_, name)| name)
    }

    /// Whether nothing in a map's declaration contradicts `info`.
    fn declares(&self, variable: u32, info: &sys::bpf_map_info) -> bool {
        let members = self.entries(self.referent(variable).unwrap_or(0), sys::BTF_KIND_STRUCT);
        members.iter().all(|&[name, pointer, _]| {
            // A number is declared as a pointer to an array of that length.
            let target = self.referent(pointer).unwrap_or(0);
            let number = self.entries(target, sys::BTF_KIND_ARRAY).first().map(|array| array[2]);
            match self.string(name).as_deref() {
                Some("type") => number == Some(info.type_),
                Some("max_entries") => number == Some(info.max_entries),
                Some("key") => [0, target].contains(&info.btf_key_type_id),
                Some("value") => [0, target].contains(&info.btf_value_type_id),
                _ => true,
            }
        })
    }
}

impl Drop for Btf {
    fn drop(&mut self) {
        // SAFETY: we own it, and nothing borrowed from it outlives `self`.
        unsafe { sys::btf__free(self.0.as_ptr()) }
    }
}
