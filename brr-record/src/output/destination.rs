//! Where a recording goes. We run as root, so no symbolic link is followed and nothing is replaced
//! unasked.

use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, AtFlags, CWD};

use super::rotation::{self, Rotation};
use crate::cli;

pub enum Destination {
    Stdout,
    File { path: PathBuf, replace: bool },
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
            Ok(kind) if is_stream(kind) => return Ok(Self::File { path, replace: false }),
            Ok(kind) => {
                ensure!(kind.is_file(), "{shown} exists and is not a regular file");
                ensure!(
                    args.force,
                    "{shown} already exists; choose another name, or replace it with --force"
                );
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(format!("cannot write {shown}")),
        }
        rustix::fs::accessat(CWD, rotation::folder(&path), Access::WRITE_OK, AtFlags::EACCESS)
            .with_context(|| format!("cannot write {shown} in its folder"))?;
        Ok(if rotating {
            Self::Rotating(Rotation::new(path, args))
        } else {
            Self::File { path, replace: args.force }
        })
    }

    /// Opens the next file, and returns it with its name for messages.
    pub fn open(&mut self, start_unix_ns: i64) -> Result<(File, String)> {
        let (path, replace) = match self {
            Self::Stdout => {
                return Ok((
                    io::stdout().as_fd().try_clone_to_owned()?.into(),
                    "standard output".into(),
                ));
            }
            Self::File { path, replace } => (path.clone(), *replace),
            Self::Rotating(rotation) => (rotation.next_path(start_unix_ns), false),
        };
        let file =
            create(&path, replace).with_context(|| format!("cannot create {}", path.display()))?;
        Ok((file, path.display().to_string()))
    }
}

fn is_stream(kind: std::fs::FileType) -> bool {
    kind.is_fifo() || kind.is_char_device()
}

fn create(path: &Path, replace: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NOCTTY);
    match path.symlink_metadata() {
        Ok(metadata) if is_stream(metadata.file_type()) => {
            let file = options.open(path)?;
            // It may have been swapped for a file since we looked.
            return if is_stream(file.metadata()?.file_type()) {
                Ok(file)
            } else {
                Err(io::ErrorKind::AlreadyExists.into())
            };
        }
        // Writing into the old file would keep its mode, and change its other hard links.
        Ok(metadata) if replace && metadata.is_file() => std::fs::remove_file(path)?,
        _ => {}
    }
    let file = options.create_new(true).mode(0o600).open(path)?;
    let sudo = |name| std::env::var(name).ok()?.parse().ok();
    if let Some(uid) = sudo("SUDO_UID") {
        // Some filesystems have no owners, and the file is still good.
        let _ = std::os::unix::fs::fchown(&file, Some(uid), sudo("SUDO_GID"));
    }
    Ok(file)
}
