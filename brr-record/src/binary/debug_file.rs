//! Finds the files that hold a binary's symbols and DWARF when it has been stripped of them.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::image::Image;
use super::locate::Location;

const SYSTEM: &str = "/usr/lib/debug";

/// What the search for a separate debug file found.
#[derive(Default)]
pub struct Search {
    pub found: Option<(PathBuf, Image)>,
    /// A file with the right name that belongs to another build.
    pub stale: Option<PathBuf>,
}

pub fn separate(location: &Location, image: &Image) -> Search {
    let mut search = Search::default();
    let Ok(elf) = image.elf() else { return search };
    let id = build_id(image);
    let link = elf.gnu_debuglink().ok().flatten();
    let mut names = id.as_deref().map(by_build_id).unwrap_or_default();
    if let Some((file, _)) = link {
        let folder = location.name.parent().unwrap_or(Path::new("/"));
        let mirrored = Path::new(SYSTEM).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), mirrored];
        names.extend(folders.map(|folder| folder.join(OsStr::from_bytes(file))));
    }
    names.push(location.name.with_added_extension("debug"));
    for (name, candidate) in open(location, names).filter(|(_, other)| other.id != image.id) {
        let same_build = match (&id, link) {
            (Some(_), _) => build_id(&candidate) == id,
            (None, Some((_, crc))) => crc32fast::hash(candidate.data()) == crc,
            (None, None) => continue,
        };
        if same_build {
            return Search { found: Some((name, candidate)), stale: None };
        }
        search.stale = Some(name);
    }
    search
}

/// The file into which `dwz` moved what the DWARF of `image`, at `name`, shares with others.
pub fn supplement(location: &Location, name: &Path, image: &Image) -> Option<Image> {
    let (file, id) = image.elf().ok()?.gnu_debugaltlink().ok()??;
    let id = hex(id);
    let mut names = by_build_id(&id);
    names.push(name.parent()?.join(OsStr::from_bytes(file)));
    open(location, names).map(|(_, image)| image).find(|i| build_id(i).as_ref() == Some(&id))
}

/// A container's debug files may be inside it or on the host.
fn open(location: &Location, names: Vec<PathBuf>) -> impl Iterator<Item = (PathBuf, Image)> {
    names.into_iter().flat_map(|name| {
        let inside = location.view.file(&name).map(|found| (found.name, found.path));
        let paths = inside.into_iter().chain([(name.clone(), name)]);
        paths.filter_map(|(name, path)| Some((name, Image::open_any(&path).ok()?)))
    })
}

pub fn build_id(image: &Image) -> Option<String> {
    image.elf().ok()?.build_id().ok()?.map(hex)
}

fn by_build_id(id: &str) -> Vec<PathBuf> {
    let Some((head, tail)) = id.split_at_checked(2) else { return Vec::new() };
    let mut names = vec![format!("{SYSTEM}/.build-id/{head}/{tail}.debug").into()];
    let cache = env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache/debuginfod_client")));
    names.extend(cache.map(|cache| cache.join(id).join("debuginfo")));
    names
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
