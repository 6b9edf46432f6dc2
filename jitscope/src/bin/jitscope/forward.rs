//! Passing this command's signals on to a program in another process.
//!
//! `SIGQUIT` is left alone, so that Ctrl-\ ends the command even if the network has gone silent.

use std::ffi::{c_int, c_void};
use std::io::{self, PipeWriter, Read};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{mem, ptr, thread};

use once_cell::sync::OnceCell;

const FORWARDED: [c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];

static CAUGHT: OnceCell<PipeWriter> = OnceCell::new();

/// A bit for each signal that has been caught.
static SEEN: AtomicU32 = AtomicU32::new(0);

/// A signal that was meant for the program.
pub(crate) struct Caught {
    pub(crate) signal: c_int,
    /// If so, the whole foreground process group has had it.
    pub(crate) from_terminal: bool,
}

/// From now on, calls `forward` on another thread for each signal.
pub(crate) fn signals(mut forward: impl FnMut(Caught) + Send + 'static) -> io::Result<()> {
    let (mut caught, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    CAUGHT.get_or_init(|| writer);
    thread::Builder::new().name("jitscope-signals".into()).spawn(move || {
        let mut record = [0; 2];
        while caught.read_exact(&mut record).is_ok() {
            forward(Caught { signal: record[0].into(), from_terminal: record[1] != 0 });
        }
    })?;
    for signal in FORWARDED {
        // SAFETY: zeroes are a valid `sigaction`, and the handler is safe to run at any point.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            // Under `nohup`, the program would not have had it either.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = catch as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
    Ok(())
}

/// Lets signals end this command again, for when there is no program left to have them.
pub(crate) fn stop() {
    for signal in FORWARDED {
        // SAFETY: neither disposition runs any code.
        unsafe {
            if libc::signal(signal, libc::SIG_IGN) != libc::SIG_IGN {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
    }
}

pub(crate) fn has_caught(signal: c_int) -> bool {
    FORWARDED.contains(&signal) && SEEN.load(Ordering::Relaxed) & 1 << signal != 0
}

extern "C" fn catch(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let from_terminal = signal == libc::SIGINT && info.si_code == libc::SI_KERNEL;
    SEEN.fetch_or(1 << signal, Ordering::Relaxed);
    if let Some(caught) = CAUGHT.get() {
        // A full pipe holds this signal many times over. rustix leaves `errno` as it is.
        let _ = rustix::io::write(caught, &[signal as u8, from_terminal.into()]);
    }
}
