//! The signals that end or suspend a recording, and the end of our child.
//!
//! A thread of its own takes them, so that a second request to stop ends the process whatever the
//! other threads are waiting for. The file is only ever appended to, so it opens all the same.

use std::io;
use std::mem::zeroed;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, c_int};

use crate::kernel::clock::{self, MILLISECOND};
use crate::kernel::waiter::Waiter;

/// `timeout` and other wrappers signal a process and then its group. That is one request.
const ECHO_NS: i64 = 50 * MILLISECOND;
/// After a second request, the last flush has this long to reach the file.
const GRACE: Duration = Duration::from_millis(500);

pub struct Signals {
    stops: Receiver<Stop>,
    suspension: Arc<AtomicBool>,
    waiter: Arc<Waiter>,
}

#[derive(Clone, Copy)]
pub struct Stop {
    pub signal: c_int,
    /// The terminal signals its whole foreground group, so our child has it too.
    pub from_terminal: bool,
}

impl Signals {
    /// Call it before starting any thread, so that all of them inherit the mask. `waiter` is woken
    /// for each signal.
    pub fn catch(waiter: Arc<Waiter>) -> io::Result<Self> {
        let (set, (outbox, stops), suspension) = (block(), mpsc::channel(), Arc::default());
        let signals = Self { stops, suspension: Arc::clone(&suspension), waiter: waiter.clone() };
        let work = move || listen(&set, &outbox, &suspension, &waiter);
        std::thread::Builder::new().name("brr-signals".into()).spawn(work)?;
        Ok(signals)
    }

    /// The next request to stop, if one has come.
    pub fn take(&self) -> Option<Stop> {
        self.stops.try_recv().ok()
    }

    /// Whether Ctrl-Z was pressed.
    pub fn wants_suspension(&self) -> bool {
        self.suspension.load(SeqCst)
    }

    /// Stops the process until it is continued, if that is still wanted.
    pub fn suspend(&self) {
        if self.suspension.swap(false, SeqCst) {
            // SAFETY: it takes no pointers.
            unsafe { libc::raise(libc::SIGSTOP) };
        }
    }

    /// Waits as [`Waiter::wait_until`] does. Nothing may be armed, since it obeys Ctrl-Z at once.
    pub fn idle_for(&self, most_ns: i64) {
        self.suspend();
        self.waiter.wait_until(clock::now_ns() + most_ns);
    }
}

fn block() -> libc::sigset_t {
    // SAFETY: these read and write only the plain structs given to them, for which zeros are valid.
    unsafe {
        let is_heeded = |&signal: &c_int| {
            let mut action = zeroed::<libc::sigaction>();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction != libc::SIG_IGN
        };
        // `nohup` ignores the first of these, and a shell without job control the others.
        let optional = [SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU].into_iter().filter(is_heeded);
        let mut set = zeroed();
        for signal in optional.chain([SIGINT, SIGTERM, SIGCHLD, SIGCONT]) {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        // Ignored, this would lose us the child's status.
        libc::signal(SIGCHLD, libc::SIG_DFL);
        // A limit on file sizes then shows as a write error.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        set
    }
}

fn listen(set: &libc::sigset_t, stops: &Sender<Stop>, suspension: &AtomicBool, session: &Waiter) {
    let mut first_ns = None;
    loop {
        // SAFETY: zeros are a valid `siginfo_t`, which is all that the call writes.
        let (signal, info) = unsafe {
            let mut info = zeroed::<libc::siginfo_t>();
            (libc::sigwaitinfo(set, &mut info), info)
        };
        match signal {
            SIGTSTP | SIGTTIN | SIGTTOU | SIGCONT => suspension.store(signal != SIGCONT, SeqCst),
            SIGINT | SIGTERM | SIGHUP => {
                let stop = Stop { signal, from_terminal: info.si_code == libc::SI_KERNEL };
                let Some(first_ns) = first_ns else {
                    first_ns = Some(clock::now_ns());
                    let _ = stops.send(stop);
                    session.wake();
                    continue;
                };
                // A terminal that closes hangs up more than once.
                if signal != SIGHUP && (stop.from_terminal || clock::now_ns() > first_ns + ECHO_NS)
                {
                    let _ = stops.send(stop);
                    session.wake();
                    std::thread::sleep(GRACE);
                    give_up();
                }
            }
            _ => {}
        }
        session.wake();
    }
}

fn give_up() -> ! {
    // Standard error may be what is stuck.
    let message = || say!("error: stopped by a second signal; the last flush may be missing");
    let _ = std::thread::Builder::new().spawn(message);
    std::thread::sleep(GRACE / 10);
    // SAFETY: it ends the process without running anything of the other threads'.
    unsafe { libc::_exit(2) }
}
