//! The terminal of a launched program.
//!
//! Under gdb a program shares the server's, and has the keyboard while it lives. lldb expects the
//! program's input and output to travel through the connection, so there it gets a new one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jitscope_debug_target::Pid;
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};
use rustix::{process, stdio};

/// The server's end of a pseudo-terminal.
pub(crate) struct Terminal {
    master: OwnedFd,
    /// Held so that the terminal stays up however the program opens and closes it.
    _slave: OwnedFd,
}

impl Terminal {
    /// Also returns the program's end.
    pub(super) fn open(size: Option<(u16, u16)>) -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        if let Some((ws_col, ws_row)) = size {
            termios::tcsetwinsize(&master, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 })?;
        }
        let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
        Ok((Self { master, _slave: slave.try_clone()? }, slave))
    }

    /// Some of what the program has written, if there is any.
    pub(crate) fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = [0; 4096];
        let length =
            rustix::io::read(&self.master, &mut bytes).ok().filter(|&length| length > 0)?;
        Some(bytes[..length].to_vec())
    }

    /// Fails if the program has left too much unread.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let written = rustix::io::write(&self.master, bytes)?;
        if written == bytes.len() { Ok(()) } else { Err(Errno::AGAIN.into()) }
    }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}

/// Where the program that was launched last has its input and output.
pub(crate) enum Console {
    /// On the server's streams.
    Inherited,
    /// The same, and it has the keyboard until this is dropped.
    Foreground,
    Forwarded(Terminal),
}

impl Console {
    pub(crate) fn terminal(&self) -> Option<&Terminal> {
        if let Self::Forwarded(terminal) = self { Some(terminal) } else { None }
    }

    /// Gives a program the keyboard, if the server has it.
    pub(crate) fn lend(&mut self, pid: Pid) {
        if termios::tcgetpgrp(stdio::stdin()) == Ok(process::getpgrp())
            && let Some(group) = process::Pid::from_raw(pid.0)
            && termios::tcsetpgrp(stdio::stdin(), group).is_ok()
        {
            *self = Self::Foreground;
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if matches!(self, Self::Foreground) {
            // If the terminal has hung up, there is nothing to take back.
            let _ = termios::tcsetpgrp(stdio::stdin(), process::getpgrp());
        }
    }
}
