//! Where a recording goes. We run as root, so no symbolic link is followed and nothing is replaced
//! unasked.

use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, AtFlags, CWD, OFlags};

use super::rotation::{self, Rotation};
use super::target::{self, Target};
use crate::cli;

pub enum Destination {
    Stdout,
    /// A named pipe or a device, with its descriptor once it is connected.
    Stream {
        path: PathBuf,
        file: Option<File>,
    },
    File {
        path: PathBuf,
        replace: bool,
    },
    Rotating(Rotation),
}

impl Destination {
    /// Finds what would stop us from writing, and changes nothing.
    pub fn check(args: &cli::Output, now_unix_ns: i64) -> Result<Self> {
        let rotating = args.rotate_time.is_some() || args.rotate_size.is_some();
        let path = match &args.path {
            Some(path) if path.as_os_str() == "-" => {
                ensure!(!rotating, "standard output cannot be rotated; give -o a file name");
                ensure!(
                    !io::stdout().is_terminal(),
                    "standard output is a terminal; pipe it, or give -o a file name"
                );
                return Ok(Self::Stdout);
            }
            Some(path) => path.clone(),
            None if rotating => "brr.brr".into(),
            None => format!("brr-{}.brr", rotation::timestamp(now_unix_ns)).into(),
        };
        let shown = path.display();
        let existing = path.symlink_metadata().map(|metadata| metadata.file_type());
        let replace = existing.is_ok();
        match existing {
            _ if path.as_os_str().as_encoded_bytes().ends_with(b"/")
                || path.file_name().is_none() =>
            {
                bail!("{shown} names a folder; give -o a file name")
            }
            Ok(kind) if kind.is_dir() => bail!("{shown} is a folder; give -o a file name"),
            _ if rotating => {}
            Ok(kind) if kind.is_symlink() => {
                bail!(
                    "{shown} is a symbolic link, which is never followed; name the file itself, or - for standard output"
                )
            }
            Ok(kind) if is_stream(kind) => return Ok(Self::Stream { path, file: None }),
            Ok(kind) => {
                ensure!(kind.is_file(), "{shown} exists and is not a regular file");
                ensure!(
                    args.force,
                    "{shown} already exists; choose another name, or replace it with --force"
                );
                ensure!(
                    !matches!(target::open_unless_in_use(&path), Ok(None)),
                    "another recorder is writing {shown}; stop it, or choose another name"
                );
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(format!("cannot write {shown}")),
        }
        rustix::fs::accessat(CWD, target::folder(&path), Access::WRITE_OK, AtFlags::EACCESS)
            .with_context(|| format!("cannot write {shown} in its folder"))?;
        Ok(if rotating {
            Self::Rotating(Rotation::new(path, args))
        } else {
            Self::File { path, replace }
        })
    }

    /// Opens a named pipe or a device. Returns the path of a pipe that nothing reads yet.
    pub fn connect(&mut self) -> Result<Option<&Path>> {
        let Self::Stream { path, file } = self else { return Ok(None) };
        let is_pipe = || path.symlink_metadata().is_ok_and(|found| found.file_type().is_fifo());
        match open_stream(path) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_pipe() => Ok(Some(path)),
            opened => {
                *file = Some(opened.with_context(|| format!("cannot open {}", path.display()))?);
                Ok(None)
            }
        }
    }

    /// Opens the next file.
    pub fn open(&mut self, start_unix_ns: i64) -> Result<Target> {
        match self {
            Self::Stdout => {
                let file = io::stdout().as_fd().try_clone_to_owned()?.into();
                Ok(Target::stream(file, "standard output".into()))
            }
            Self::Stream { path, file } => {
                let name = path.display().to_string();
                Ok(Target::stream(
                    file.take().with_context(|| format!("{name} is not open"))?,
                    name,
                ))
            }
            Self::File { path, replace } => {
                let create = if *replace { Target::create_beside } else { Target::create };
                create(path).with_context(|| format!("cannot create {}", path.display()))
            }
            Self::Rotating(rotation) => rotation.create_next(start_unix_ns),
        }
    }
}

fn is_stream(kind: std::fs::FileType) -> bool {
    kind.is_fifo() || kind.is_char_device()
}

/// Fails where opening would wait. Writing does wait.
fn open_stream(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NOCTTY | libc::O_NONBLOCK;
    let file = OpenOptions::new().write(true).custom_flags(flags).open(path)?;
    // It may have been swapped for a file since we looked.
    if !is_stream(file.metadata()?.file_type()) {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    Ok(file)
}
