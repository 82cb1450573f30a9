//! A real terminal of 80 by 24, in a tmux server of its own.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use brr_tests::{Folder, binary, find_program};

const PATIENCE: Duration = Duration::from_secs(240);

pub struct Tmux<'a>(&'a Folder);

impl<'a> Tmux<'a> {
    /// Runs `brr-analyze tui` with these words of the shell. Its process id goes to the file
    /// `pid`, and the terminal's settings before and after it to `before` and `after`.
    pub fn start(folder: &'a Folder, environment: &str, words: &str) -> Result<Self> {
        let analyzer = binary("brr-analyze")?;
        let script = format!(
            "stty -g >before; echo the shell; unset NO_COLOR\n\
             {environment} sh -c 'echo $$ >pid; exec \"$0\" tui {words}' '{}'\n\
             status=$?; stty -g >after; echo \"exit $status.\"; sleep 600",
            analyzer.display()
        );
        fs::write(folder.path("pane.sh"), script)?;
        let tmux = Self(folder);
        tmux.run(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "pane.sh"])?;
        Ok(tmux)
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        let mut tmux = Command::new(find_program("tmux")?);
        tmux.args(["-u", "-f", "/dev/null", "-S", "tmux.socket"]).args(args);
        let output = tmux.current_dir(self.0.dir()).env("LC_ALL", "C.UTF-8").output()?;
        ensure!(output.status.success(), "tmux {args:?}: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Presses keys, by tmux's names for them, and waits for the text.
    pub fn press(&self, keys: &[&str], text: &str) -> Result<String> {
        self.run(&[&["send-keys", "--"], keys].concat())?;
        self.shows(text)
    }

    pub fn shows(&self, text: &str) -> Result<String> {
        self.until(text, |screen| screen.contains(text))
    }

    /// The screen, once it passes a test and awaits no answer.
    pub fn until(&self, what: &str, test: impl Fn(&str) -> bool) -> Result<String> {
        let (deadline, mut last) = (Instant::now() + PATIENCE, String::new());
        loop {
            let screen = self.run(&["capture-pane", "-p"])?;
            // A frame can be caught half drawn.
            if screen == last && !screen.contains("working…") && test(&screen) {
                return Ok(screen);
            }
            let ended = screen == last && screen.contains("\nexit ");
            ensure!(!ended && Instant::now() < deadline, "no `{what}` on the screen:\n{screen}");
            last = screen;
            sleep(Duration::from_millis(50));
        }
    }

    /// Waits for the exit, after which the terminal must be as it was.
    pub fn ends_restored(&self, status: i32) -> Result<()> {
        let screen = self.shows(&format!("exit {status}."))?;
        assert!(screen.contains("the shell") && !screen.contains("Programs"), "{screen}");
        assert_eq!(self.0.text("before")?, self.0.text("after")?);
        assert_eq!(self.run(&["display", "-p", "#{alternate_on} #{cursor_flag}"])?, "0 1\n");
        Ok(())
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.run(&["kill-server"]);
    }
}

/// The words of the first line that has the text.
#[track_caller]
pub fn words_of<'a>(screen: &'a str, text: &str) -> Vec<&'a str> {
    match screen.lines().find(|line| line.contains(text)) {
        Some(line) => line.split_whitespace().collect(),
        None => panic!("no `{text}` on the screen:\n{screen}"),
    }
}

/// The synthetic programs in the table, from the top.
pub fn programs(screen: &str) -> Vec<&str> {
    let rows = screen.lines().filter(|line| line.starts_with("  program_"));
    rows.filter_map(|line| line.split_whitespace().next()).collect()
}
