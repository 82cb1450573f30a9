//! The signals that end a recording, and the end of our child, as something to wait for.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{offset_of, zeroed};
use std::os::fd::FromRawFd;

use libc::{c_int, signalfd_siginfo};

pub struct Signals(pub File);

#[derive(Clone, Copy)]
pub struct Stop {
    pub signal: c_int,
    /// The terminal signals its whole foreground group, so our child has it too.
    pub from_terminal: bool,
}

impl Signals {
    /// Call it before starting any thread, so that all of them inherit the mask.
    pub fn catch() -> io::Result<Self> {
        // SAFETY: these read and write only the plain structs given to them, for which zeros are
        // valid, and the descriptor is a new one.
        unsafe {
            let (mut set, mut hangup) = (zeroed(), zeroed::<libc::sigaction>());
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut hangup);
            let under_nohup = hangup.sa_sigaction == libc::SIG_IGN;
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGHUP] {
                if signal != libc::SIGHUP || !under_nohup {
                    libc::sigaddset(&mut set, signal);
                }
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            // Ignored, this would lose us the child's status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            // A limit on file sizes then shows as a write error.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(File::from_raw_fd(fd))),
            }
        }
    }

    /// The next request to stop, if one has come.
    pub fn take(&self) -> Option<Stop> {
        let mut info = [0; size_of::<signalfd_siginfo>()];
        while (&self.0).read_exact(&mut info).is_ok() {
            let field = |at: usize| {
                c_int::from_ne_bytes([info[at], info[at + 1], info[at + 2], info[at + 3]])
            };
            let signal = field(offset_of!(signalfd_siginfo, ssi_signo));
            if signal != libc::SIGCHLD {
                return Some(Stop {
                    signal,
                    from_terminal: field(offset_of!(signalfd_siginfo, ssi_code)) == libc::SI_KERNEL,
                });
            }
        }
        None
    }
}
