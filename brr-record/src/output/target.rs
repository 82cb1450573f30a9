//! One open output, and what it takes for its data to outlast a crash.
//!
//! A recorder holds a lock on the file that it writes, which tells others to leave that file alone.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub struct Target {
    pub file: File,
    /// For messages.
    pub name: String,
    /// `None` for a pipe, a device or standard output, whose names are not ours.
    place: Option<Place>,
    has_commit: bool,
}

struct Place {
    path: PathBuf,
    /// The name that the file has for as long as `path` is that of the file which it replaces.
    stand_in: Option<TempPath>,
    is_durable: bool,
}

pub fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Opens a file unless a recorder is writing it. None can start to while it stays open.
pub fn open_unless_in_use(path: &Path) -> io::Result<Option<File>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    Ok((!matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))).then_some(file))
}

/// Pipes, devices and some filesystems have nothing to sync, and say so with `EINVAL`.
fn unless_unsupported(synced: io::Result<()>) -> io::Result<()> {
    synced.or_else(|error| match error.raw_os_error() {
        Some(libc::EINVAL) => Ok(()),
        _ => Err(error),
    })
}

impl Target {
    pub fn stream(file: File, name: String) -> Self {
        Self { file, name, place: None, has_commit: false }
    }

    /// A file that must not exist yet.
    pub fn create(path: &Path) -> io::Result<Self> {
        loop {
            let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
            adopt(&file);
            // Another recorder's retention may have got at it before we locked it.
            if file.metadata()?.nlink() > 0 {
                return Ok(Self::at(path, file, None));
            }
        }
    }

    /// A file that takes the place of `path` at [`Target::replace`], and is deleted otherwise.
    /// Writing into the old file would keep its mode, and change its other hard links.
    pub fn create_beside(path: &Path) -> io::Result<Self> {
        let (file, stand_in) =
            tempfile::Builder::new().prefix(".brr-").tempfile_in(folder(path))?.into_parts();
        adopt(&file);
        Ok(Self::at(path, file, Some(stand_in)))
    }

    fn at(path: &Path, file: File, stand_in: Option<TempPath>) -> Self {
        let place = Some(Place { path: path.into(), stand_in, is_durable: false });
        Self { file, name: path.display().to_string(), place, has_commit: false }
    }

    pub fn replace(&mut self) -> io::Result<()> {
        if let Some(place) = &mut self.place
            && let Some(stand_in) = place.stand_in.take()
        {
            stand_in.persist(&place.path)?;
        }
        self.sync_name()
    }

    /// Puts what was written, which ends with a commit, on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.has_commit = true;
        unless_unsupported(self.file.sync_data())?;
        self.sync_name()
    }

    fn sync_name(&mut self) -> io::Result<()> {
        let Some(place) = &mut self.place else { return Ok(()) };
        if place.stand_in.is_some() || std::mem::replace(&mut place.is_durable, true) {
            return Ok(());
        }
        // A folder that takes files but cannot be read cannot be synced either.
        let folder = File::open(folder(&place.path));
        folder.map_or(Ok(()), |folder| unless_unsupported(folder.sync_all()))
    }

    /// Whether it has no name left, so that its data will be gone when it is closed.
    pub fn was_removed(&self) -> bool {
        self.place.is_some() && self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// What the user has, if writing ends here.
    pub fn remains(&self) -> &'static str {
        match &self.place {
            Some(Place { stand_in: Some(_), .. }) => "the old file is unchanged",
            _ if self.has_commit => "it holds all but the last flush",
            _ => "nothing was recorded in it",
        }
    }
}

impl Drop for Target {
    /// A file without a commit is no recording.
    fn drop(&mut self) {
        let id = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        if let Some(Place { path, .. }) = self.place.as_ref().filter(|_| !self.has_commit)
            && let (Ok(named), Ok(ours)) = (path.symlink_metadata(), self.file.metadata())
            && id(named) == id(ours)
        {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Locks a new file, and gives it to the user who ran sudo. Some filesystems have no locks or no
/// owners, and the file is still good.
fn adopt(file: &File) {
    let _ = file.lock();
    let sudo = |name| std::env::var(name).ok()?.parse().ok();
    if let Some(uid) = sudo("SUDO_UID") {
        let _ = std::os::unix::fs::fchown(file, Some(uid), sudo("SUDO_GID"));
    }
}
