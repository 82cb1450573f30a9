//! The terminal, which is given back as it was found however the program ends.

use std::io::{self, Read};

use anyhow::{Context, Result};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use ratatui::{DefaultTerminal, Frame};

use crate::render;

pub struct Terminal {
    inner: DefaultTerminal,
    colors: bool,
}

impl Terminal {
    /// Ratatui gives the terminal back on a panic, and `Drop` on a return.
    pub fn take() -> Result<Self> {
        #[cfg(unix)]
        restore_on_signals()?;
        let inner = ratatui::try_init().inspect_err(|_| restore());
        let inner = inner.context("cannot take over the terminal")?;
        Ok(Self { inner, colors: render::is_styled(io::stdout()) })
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        // A signal's handler waits for the frame to end.
        let _whole = io::stdout().lock();
        self.inner.draw(|frame| {
            paint(frame);
            if !self.colors {
                for cell in &mut frame.buffer_mut().content {
                    cell.set_fg(Color::Reset).set_bg(Color::Reset);
                }
            }
        })?;
        Ok(())
    }

    /// Has the next frame written in full, without the flicker of clearing the screen first.
    pub fn forget_screen(&mut self) {
        for cell in &mut self.inner.current_buffer_mut().content {
            cell.set_char('\u{e000}');
        }
        self.inner.swap_buffers();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// It fails only where the terminal is gone.
fn restore() {
    let _ = ratatui::try_restore();
    let _ = execute!(io::stdout(), cursor::Show);
}

#[cfg(unix)]
fn restore_on_signals() -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let mut no_more_frames = io::stdout().lock();
            restore();
            let _ = io::Write::flush(&mut no_more_frames);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// What is piped to standard input, which from then on is the terminal. Keys would otherwise be
/// read from /dev/tty, which macOS cannot poll.
#[cfg(unix)]
pub fn take_piped_input() -> Result<impl Read + Send + 'static> {
    use std::os::fd::AsFd;

    let pipe = io::stdin().as_fd().try_clone_to_owned()?;
    // SAFETY: these calls take no pointers, and descriptor 0 stays open for `Stdin` throughout.
    unsafe {
        if libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDWR {
            libc::dup2(libc::STDOUT_FILENO, libc::STDIN_FILENO);
        }
    }
    Ok(std::fs::File::from(pipe))
}

#[cfg(not(unix))]
pub fn take_piped_input() -> Result<impl Read + Send + 'static> {
    Ok(io::stdin())
}
