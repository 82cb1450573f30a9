//! A scratch folder, and the analyzer run in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use crate::process::{is_root, succeed};
use crate::verdict::missing;
use crate::{Output, Rows, Workload, binary, output};

const NOBODY: u32 = 65534;

/// A folder that any user may write to. It is removed when dropped, unless a test that used it
/// failed or `BRR_KEEP` is set.
pub struct Folder {
    /// Holds `work`, beside whatever the harness needs.
    outer: PathBuf,
    work: PathBuf,
    keep: AtomicBool,
}

impl Folder {
    /// An empty folder.
    pub fn new() -> Result<Self> {
        let outer = tempfile::Builder::new().prefix("brr-test-").tempdir()?.keep();
        let work = outer.join("work");
        fs::create_dir(&work)?;
        fs::set_permissions(&outer, fs::Permissions::from_mode(0o755))?;
        fs::set_permissions(&work, fs::Permissions::from_mode(0o777))?;
        Ok(Self { outer, work, keep: AtomicBool::new(false) })
    }

    /// The folder itself.
    pub fn dir(&self) -> &Path {
        &self.work
    }

    /// A file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.work.join(name)
    }

    /// The text of a file in it.
    pub fn text(&self, name: &str) -> Result<String> {
        let bytes = fs::read(self.path(name)).with_context(|| format!("reading {name}"))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// What a script's `capture NAME`, or its `record NAME` and `stop NAME`, saved.
    pub fn captured(&self, name: &str) -> Result<Output> {
        Ok(Output {
            status: self.text(&format!("{name}.status"))?.trim().parse()?,
            stdout: self.text(&format!("{name}.out"))?,
            stderr: self.text(&format!("{name}.err"))?,
        })
    }

    /// What the `brr-workload` whose stdout is in `NAME.out` did.
    pub fn workload(&self, name: &str) -> Result<Workload> {
        Workload::parse(&self.text(&format!("{name}.out"))?)
    }

    /// Runs a shell command in the folder, on this machine, and gives its stdout.
    pub fn shell(&self, script: &str) -> Result<String> {
        let mut shell = Command::new("sh");
        succeed(shell.args(["-euc", script]).current_dir(&self.work))
    }

    /// Runs `brr-analyze` in the folder, whatever comes of it.
    pub fn analyze(&self, args: &[&str]) -> Result<Output> {
        output(Command::new(binary("brr-analyze")?).args(args).current_dir(&self.work))
    }

    /// Runs `brr-analyze` in the folder with no privileges and an empty environment.
    pub fn analyze_as_user(&self, args: &[&str]) -> Result<Output> {
        // Another user may not be able to reach the target folder.
        let program = self.outer.join("brr-analyze");
        install(&binary("brr-analyze")?, &program)?;
        let mut command = Command::new(program);
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        output(command.args(args).env_clear().current_dir(&self.work))
    }

    /// The rows of a report that must succeed: `report(&["top", "a.brr"])`.
    pub fn report(&self, args: &[&str]) -> Result<Rows> {
        let json = self.analyze(&[args, &["--format", "json"]].concat())?.success();
        Rows::parse(&json.with_context(|| format!("brr-analyze {args:?}"))?)
    }

    /// The rows of a query on a recording.
    pub fn sql(&self, recording: &str, query: &str) -> Result<Rows> {
        self.report(&["sql", recording, "-q", query])
    }

    /// The rows of DuckDB's answer to statements run in the folder, or a skip if it is missing.
    pub fn duckdb(&self, statements: &str) -> Result<Rows> {
        const PRINT: &str = "import duckdb, json, sys; answer = duckdb.sql(sys.argv[1]); \
            rows = [dict(zip(answer.columns, row)) for row in answer.fetchall()]; \
            print(json.dumps(rows, default=float))";
        self.python("duckdb", PRINT, &[statements])
    }

    /// The JSON rows that a Python program prints in the folder, or a skip if its package is missing.
    pub fn python(&self, package: &str, program: &str, args: &[&str]) -> Result<Rows> {
        let python = || Command::new(crate::python());
        let find = format!("import importlib.util as u; exit(not u.find_spec('{package}'))");
        if !python().args(["-c", &find]).status().is_ok_and(|status| status.success()) {
            return missing(package);
        }
        Rows::parse(
            &output(python().args(["-c", program]).args(args).current_dir(&self.work))?
                .success()?,
        )
    }

    pub(crate) fn outer(&self) -> &Path {
        &self.outer
    }

    pub(crate) fn keep(&self) {
        self.keep.store(true, Ordering::Relaxed);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::env::var_os("BRR_KEEP").is_some() {
            eprintln!("kept {}", self.work.display());
        } else if !*self.keep.get_mut() {
            let _ = fs::remove_dir_all(&self.outer);
        }
    }
}

/// Puts a file at a second path, whose folders are made as needed.
pub(crate) fn install(from: &Path, to: &Path) -> Result<()> {
    let link = || {
        let from = fs::canonicalize(from)?;
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        if !to.exists() && fs::hard_link(&from, to).is_err() {
            fs::copy(&from, to)?;
        }
        std::io::Result::Ok(())
    };
    link().with_context(|| format!("copying {}", from.display()))
}
