//! From what the user calls a binary to the file, as its processes see it.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use super::image::{Arch, Image};
use crate::kernel::procfs;

#[derive(Clone, Debug)]
pub struct Location {
    /// The file, as the recorder can open it.
    pub path: PathBuf,
    /// The file, as its processes name it.
    pub name: PathBuf,
    pub view: View,
}

/// The file system as a process sees it, and the files that it runs.
#[derive(Clone, Debug)]
pub struct View {
    root: PathBuf,
    mapped: Vec<Mapped>,
}

#[derive(Clone, Debug)]
struct Mapped {
    /// As the process names it.
    name: PathBuf,
    /// As the recorder does, which differs for a process in a chroot.
    outer_name: PathBuf,
    /// The kernel's own link to it, which outlives the name.
    link: PathBuf,
    /// Whether the name now leads the process to another file, or to none.
    out_of_reach: bool,
}

/// The file that `binary` means to each of `pids`, or to the recorder if there are none.
pub fn binary(binary: &str, pids: &[u32]) -> Result<Vec<Location>> {
    if binary.is_empty() {
        bail!("no binary is named: write BINARY:FUNCTION, as in ./server:handle or libc:malloc");
    }
    let mut found = Vec::new();
    if let Some((pid, inner)) = through_proc(binary) {
        found.extend(View::of(pid)?.find(inner));
    } else {
        for &pid in pids {
            found.extend(View::of(pid)?.find(binary));
        }
        if found.is_empty() {
            found.extend(View { root: "/".into(), mapped: Vec::new() }.find(binary));
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    if binary.contains('/') {
        fs::metadata(binary).with_context(|| format!("cannot open {binary}"))?;
    }
    let advice = if pids.is_empty() { ", or -p PID for a process in a container" } else { "" };
    bail!("there is no file, command or library called {binary}; give its path{advice}")
}

/// Splits `/proc/PID/root/path`.
fn through_proc(path: &str) -> Option<(u32, &str)> {
    let (pid, rest) = path.strip_prefix("/proc/")?.split_once('/')?;
    Some((pid.parse().ok()?, rest.strip_prefix("root").filter(|inner| inner.starts_with('/'))?))
}

impl View {
    fn of(pid: u32) -> Result<Self> {
        let folder = PathBuf::from(format!("/proc/{}", procfs::live_thread(pid)));
        let maps = fs::read(folder.join("maps"))
            .with_context(|| format!("cannot look into process {pid}"))?;
        let chroot = fs::read_link(folder.join("root")).unwrap_or_else(|_| "/".into());
        let mapped = |line: &str| {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let [start, end] = [start, end].map(|hex| hex.trim_start_matches('0'));
            let name = &rest[rest.find('/')?..];
            let gone = name.strip_suffix(" (deleted)");
            let outer_name = Path::new(gone.unwrap_or(name));
            let within = outer_name.strip_prefix(&chroot).ok();
            (rest.as_bytes().get(2) == Some(&b'x')).then(|| Mapped {
                name: Path::new("/").join(within.unwrap_or(outer_name)),
                outer_name: outer_name.into(),
                link: folder.join(format!("map_files/{start}-{end}")),
                out_of_reach: gone.is_some() || within.is_none(),
            })
        };
        let mapped = String::from_utf8_lossy(&maps).lines().filter_map(mapped).collect();
        Ok(Self { root: folder.join("root"), mapped })
    }

    fn find(&self, binary: &str) -> Option<Location> {
        if binary.starts_with('/') {
            return self.file(Path::new(binary));
        }
        let here = || self.file(&env::current_dir().ok()?.join(binary));
        if binary.contains('/') {
            return here();
        }
        let on_path = || {
            env::split_paths(&env::var_os("PATH")?)
                .find_map(|folder| self.file(&folder.join(binary)))
        };
        let is_file = |location: &Location| location.path.is_file();
        (self.running(binary))
            .or_else(|| here().filter(is_file))
            .or_else(on_path)
            .or_else(|| self.library(binary, &[]))
    }

    fn running(&self, name: &str) -> Option<Location> {
        self.mapped.iter().find(|m| is_called(&m.name, name)).and_then(|m| self.file(&m.name))
    }

    /// Searches as the dynamic loader does, with the `runpath` of the file that needs it.
    pub fn library(&self, name: &str, runpath: &[PathBuf]) -> Option<Location> {
        if name.contains('/') {
            return self.find(name);
        }
        let usable = |path: &Path| {
            self.file(path).filter(|l| Image::open(&l.path).is_ok_and(|i| i.arch == Arch::HOST))
        };
        let within = |folder: &Path| {
            let entries = fs::read_dir(self.file(folder)?.path).ok()?;
            let mut paths: Vec<_> = entries.flatten().map(|e| folder.join(e.file_name())).collect();
            paths.sort();
            paths.iter().filter(|path| is_called(path, name)).find_map(|path| usable(path))
        };
        let asked = || {
            let variable = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let folders = env::split_paths(&variable).chain(runpath.iter().cloned());
            folders.filter_map(|f| std::path::absolute(f).ok()).find_map(|folder| within(&folder))
        };
        // The cache's index has had several layouts, but its paths are always C strings.
        let cached = || {
            let cache = fs::read(self.file(Path::new("/etc/ld.so.cache"))?.path).ok()?;
            let texts = cache.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok());
            let paths = texts.map(Path::new).filter(|path| path.is_absolute());
            paths.filter(|path| is_called(path, name)).find_map(usable)
        };
        let standard = || {
            let multiarch = format!("/lib/{}-linux-gnu", env::consts::ARCH);
            [&multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib"]
                .iter()
                .find_map(|folder| within(Path::new(folder)))
        };
        self.running(name).or_else(asked).or_else(cached).or_else(standard)
    }

    /// The file at an absolute path. A process that runs a file since replaced keeps the old one.
    pub fn file(&self, name: &Path) -> Option<Location> {
        let at = |path, name| Some(Location { path, name, view: self.clone() });
        if name.starts_with("/proc") {
            let target = fs::read_link(name).unwrap_or_else(|_| name.into());
            return at(name.into(), target).filter(|_| name.exists());
        }
        let name = self.without_links(name)?;
        let by_outer_name = || self.mapped.iter().find(|mapped| mapped.outer_name == name);
        let mapped = self.mapped.iter().find(|mapped| mapped.name == name).or_else(by_outer_name);
        let name = mapped.map_or(name.clone(), |mapped| mapped.name.clone());
        let path = self.outside(&name);
        match mapped {
            Some(mapped) if mapped.out_of_reach || !path.exists() => at(mapped.link.clone(), name),
            _ if path.exists() => at(path, name),
            _ => None,
        }
    }

    /// Whether this is a process's view, and the process does not run the file.
    pub fn lacks(&self, name: &Path) -> bool {
        let runs = |mapped: &Mapped| mapped.name.file_name() == name.file_name();
        !self.mapped.is_empty() && !self.mapped.iter().any(runs)
    }

    fn outside(&self, name: &Path) -> PathBuf {
        self.root.join(name.strip_prefix("/").unwrap_or(name))
    }

    /// Follows symbolic links by hand: the kernel would take a container's absolute link to mean
    /// a file of the host.
    fn without_links(&self, name: &Path) -> Option<PathBuf> {
        const MOST_LINKS: usize = 40;
        let mut name = name.to_owned();
        'links: for _ in 0..MOST_LINKS {
            let mut done = PathBuf::from("/");
            let mut rest = name.components();
            while let Some(component) = rest.next() {
                match component {
                    Component::ParentDir => drop(done.pop()),
                    Component::Normal(part) => {
                        if let Ok(target) = fs::read_link(self.outside(&done.join(part))) {
                            name = done.join(target).join(rest.as_path());
                            continue 'links;
                        }
                        done.push(part);
                    }
                    _ => {}
                }
            }
            return Some(done);
        }
        None
    }
}

/// `libc.so.6` is also called `libc.so`, `libc` and `c`.
fn is_called(path: &Path, name: &str) -> bool {
    let file = path.file_name().and_then(|file| file.to_str()).unwrap_or_default();
    let is_version = |rest: &str| {
        rest.starts_with(['.', '-'])
            && file.contains(".so")
            && rest[1..].split('.').all(|part| part == "so" || part.parse::<u32>().is_ok())
    };
    let mut stems = [Some(file), file.strip_prefix("lib")].into_iter().flatten();
    file == name || stems.any(|stem| stem.strip_prefix(name).is_some_and(is_version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_goes_by_its_short_names_only() {
        for name in ["libc.so.6", "libc.so", "libc", "c"] {
            assert!(is_called(Path::new("/lib/libc.so.6"), name), "{name}");
        }
        assert!(is_called(Path::new("/lib/libc-2.31.so"), "libc"));
        for file in ["libcrypto.so.3", "libc-client.so", "libc.a", "libc.so.6.debug"] {
            assert!(!is_called(Path::new(file), "libc"), "{file}");
        }
    }
}
