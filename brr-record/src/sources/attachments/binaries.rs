//! Which file and function a uprobe is on. The kernel keeps the path as the attaching process
//! typed it: inside its container, relative to its folder, or as `/proc/self/exe`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use brr_format::tables::Link;
use rustc_hash::FxHashMap;

use super::Deadline;

/// A program, the path as typed, and an offset.
type Site = (i64, String, i64);

/// The path and the symbol of each site, as first found: its holder may not last.
#[derive(Default)]
pub struct Binaries(FxHashMap<Site, (String, Option<String>)>);

/// How we can open a file that `holder` named.
fn reach(path: &str, holder: Option<u32>) -> Option<PathBuf> {
    let own =
        ["/proc/self/", "/proc/thread-self/"].iter().find_map(|prefix| path.strip_prefix(prefix));
    let reachable = match (holder, own) {
        (Some(pid), Some(rest)) => format!("/proc/{pid}/{rest}"),
        (Some(pid), None) if path.starts_with('/') => format!("/proc/{pid}/root{path}"),
        (Some(pid), None) => format!("/proc/{pid}/cwd/{path}"),
        (None, None) if path.starts_with('/') => path.into(),
        (None, _) => return None,
    };
    Some(reachable.into())
}

impl Binaries {
    /// `holder` gives a thread of a process that holds a program. The links of a file that there is
    /// no time for stay as they are.
    pub fn name(
        &mut self,
        links: &mut [Link],
        deadline: Deadline,
        holder: impl Fn(i64) -> Option<u32>,
    ) {
        let site = |link: &Link| Some((link.prog_id, link.binary_path.clone()?, link.file_offset?));
        let mut known = std::mem::take(&mut self.0);
        let mut wanted: BTreeMap<PathBuf, Vec<Site>> = BTreeMap::new();
        for site in links.iter().filter_map(site).filter(|site| !known.contains_key(site)) {
            if let Some(file) = reach(&site.1, holder(site.0)) {
                wanted.entry(file).or_default().push(site);
            }
        }
        for (file, sites) in deadline.limit(wanted) {
            let offsets: Vec<u64> = sites.iter().map(|site| site.2 as u64).collect();
            for (site, symbol) in sites.into_iter().zip(crate::binary::symbols_at(&file, &offsets))
            {
                let real = site.1.starts_with("/proc/").then(|| file.read_link().ok()).flatten();
                let path =
                    real.map_or_else(|| site.1.clone(), |path| path.to_string_lossy().into());
                known.insert(site, (path, symbol));
            }
        }
        for link in links {
            if let Some((site, found)) = site(link).and_then(|site| known.get_key_value(&site)) {
                (link.binary_path, link.symbol) = (Some(found.0.clone()), found.1.clone());
                self.0.insert(site.clone(), found.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_as_its_holder_meant_it_or_not_at_all() {
        let reach = |path, holder| reach(path, holder).map(|path| path.display().to_string());
        assert_eq!(reach("/proc/self/exe", Some(7)).unwrap(), "/proc/7/exe");
        assert_eq!(reach("/lib/libc.so", Some(7)).unwrap(), "/proc/7/root/lib/libc.so");
        assert_eq!(reach("server", Some(7)).unwrap(), "/proc/7/cwd/server");
        assert_eq!((reach("/proc/self/exe", None), reach("server", None)), (None, None));
    }
}
