//! A guest's initial RAM disk.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Guest;
use crate::folder::install;
use crate::process::succeed;
use crate::{Folder, Kernel, find_program, output, repository, skip};

/// Writes a cpio with a shell and busybox, the programs and modules asked for, and under `/test`
/// the script, its binaries and its folder.
pub(super) fn build(
    guest: &Guest,
    folder: &Folder,
    programs: &[PathBuf],
    modules: &[String],
    initrd: &Path,
) -> Result<()> {
    let staging = tempfile::tempdir()?;
    let root = staging.path();
    copy_tree(folder.outer(), &root.join("test"))?;
    install(&repository().join("tests/src/guest/init"), &root.join("init"))?;
    if guest.kernel == Kernel::Arm64 {
        if let Some(program) = programs.first() {
            return skip(format!("{} is not built for arm64", program.display()));
        }
        copy_tree(&guest.files.join("root"), root)?;
    } else {
        // Busybox's own shell would prefer its applets to the programs asked for.
        let basics = ["busybox", "dash", "setpriv"].map(find_program);
        for program in basics.into_iter().chain(programs.iter().cloned().map(Ok)) {
            let program = program?;
            let name = program.file_name().context("a program has no name")?;
            install(&program, &root.join("usr/bin").join(name))?;
        }
        add_libraries(root)?;
    }
    let mut order = Vec::new();
    for module in modules {
        add_module(guest, root, module, &mut order)?;
    }
    let lines: Vec<_> = order.iter().map(|file| format!("{file}\n")).collect();
    fs::write(root.join("modules"), lines.concat())?;

    let pack = r#"chmod 755 . && find . | cpio --quiet -o -H newc -R 0:0 >"$0""#;
    succeed(Command::new("sh").args(["-c", pack]).arg(initrd).current_dir(root))?;
    Ok(())
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    succeed(Command::new("cp").arg("-aT").args([from, to])).map(drop)
}

fn find_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = succeed(Command::new("find").arg(folder).args(["-type", "f", "-print0"]))?;
    Ok(list.split_terminator('\0').map(PathBuf::from).collect())
}

/// Adds this machine's libraries for every ELF file under `root`, at their own paths.
fn add_libraries(root: &Path) -> Result<()> {
    let is_elf = |path: &PathBuf| {
        let mut magic = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && &magic == b"\x7fELF"
    };
    // ldd fails if any file is static or a BPF object, and still lists the others.
    let mut ldd = Command::new("ldd");
    ldd.env_remove("LD_LIBRARY_PATH").args(find_files(root)?.into_iter().filter(is_elf));
    for word in output(&mut ldd)?.stdout.split_whitespace() {
        match word.strip_prefix('/') {
            Some(path) if !Path::new(word).starts_with(root) && Path::new(word).is_file() => {
                install(Path::new(word), &root.join(path))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Adds a module, after those that it depends on.
fn add_module(guest: &Guest, root: &Path, name: &str, order: &mut Vec<String>) -> Result<()> {
    let file = format!("{name}.ko");
    if order.contains(&file) {
        return Ok(());
    }
    let files = find_files(&guest.files.join("modules"))?;
    let names = [format!("/{file}"), format!("/{file}.xz")];
    let found = files.iter().find(|path| names.iter().any(|n| path.to_string_lossy().ends_with(n)));
    let found = found.with_context(|| format!("{} has no module {name}", guest.kernel.name()))?;
    let mut unpack = Command::new("sh");
    succeed(unpack.args(["-c", r#"xz -dcf "$0" >"$1""#]).arg(found).arg(root.join(&file)))?;

    let module = fs::read(root.join(&file))?;
    let needs = module.split(|&byte| byte == 0).find_map(|text| text.strip_prefix(b"depends="));
    for need in String::from_utf8_lossy(needs.unwrap_or_default()).split_terminator(',') {
        add_module(guest, root, need, order)?;
    }
    order.push(file);
    Ok(())
}
