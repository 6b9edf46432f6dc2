//! Starting a program that waits, before it executes, until the server has taken hold of it.
//!
//! `std::process::Command` returns only after `execve`, which is too late for `PTRACE_SEIZE`. The
//! pause has a second use. A child inherits every open file, and Linux refuses to execute a file
//! that anyone has open for writing (`ETXTBSY`). [`Spawn::fork`] returns only when the child has
//! closed what it inherited, so a file is never held by a child that another client started.

use std::ffi::{CString, c_char};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};

use rustix::net::{RecvFlags, SendFlags};

use super::{checked, signals};
use crate::ids::Pid;

/// A program and its surroundings.
pub struct Spawn {
    pub path: CString,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    pub directory: Option<CString>,
    /// Standard input, output and error. A missing one is inherited.
    pub streams: [Option<Stream>; 3],
    /// Whether to start a session whose terminal is standard input, not only a process group.
    pub own_terminal: bool,
    pub fixed_addresses: bool,
}

pub enum Stream {
    Open(OwnedFd),
    /// Opening it waits for its other end, so that is left to the child.
    Fifo(CString),
}

/// A forked child. It exits if this is dropped before [`Child::release`].
pub struct Child {
    pub pid: Pid,
    channel: UnixStream,
}

impl Child {
    /// Lets the child execute its program.
    pub fn release(&self) -> io::Result<()> {
        Ok(rustix::net::send(&self.channel, &[0], SendFlags::NOSIGNAL).map(drop)?)
    }

    /// Why a child that has exited never reached its program.
    pub fn failure(&self) -> Option<io::Error> {
        let mut errno = [0; 4];
        let (length, _) = rustix::net::recv(&self.channel, &mut errno, RecvFlags::DONTWAIT).ok()?;
        (length == errno.len()).then(|| io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
    }

    /// Waits for a released child to execute its program, or to fail.
    pub fn await_exec(&self) -> io::Result<()> {
        rustix::net::recv(&self.channel, &mut [0], RecvFlags::PEEK)?;
        self.failure().map_or(Ok(()), Err)
    }
}

impl Spawn {
    pub fn fork(&self) -> io::Result<Child> {
        let pointers = |strings: &[CString]| -> Vec<*const c_char> {
            strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
        };
        let (arguments, environment) = (pointers(&self.arguments), pointers(&self.environment));
        let (mut channel, theirs) = UnixStream::pair()?;
        // SAFETY: the child runs only `become_program`.
        let pid = checked(unsafe { libc::fork() })?;
        if pid == 0 {
            // SAFETY: this is the child, and both lists end with a null pointer.
            unsafe { self.become_program(theirs.as_raw_fd(), &arguments, &environment) }
        }
        drop(theirs);
        channel.read_exact(&mut [0])?;
        Ok(Child { pid: Pid(pid), channel })
    }

    /// # Safety
    ///
    /// Only for a child just forked. The lists hold C strings and end with a null pointer.
    unsafe fn become_program(
        &self,
        mut channel: RawFd,
        arguments: &[*const c_char],
        environment: &[*const c_char],
    ) -> ! {
        // SAFETY: each call is async-signal-safe and nothing allocates. The descriptors that are
        // closed under their owners are never used again, because this function does not return.
        unsafe {
            for (stream, number) in self.streams.iter().zip(0..) {
                if let Some(Stream::Open(stream)) = stream {
                    libc::dup2(stream.as_raw_fd(), number);
                }
            }
            libc::dup3(channel, 3, libc::O_CLOEXEC);
            libc::syscall(libc::SYS_close_range, 4, u32::MAX, 0);
            channel = 3;
            if self.own_terminal {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
            } else {
                libc::setpgid(0, 0);
            }
            let mut byte = 0u8;
            libc::write(channel, (&raw const byte).cast(), 1);
            if libc::read(channel, (&raw mut byte).cast(), 1) != 1 {
                libc::_exit(127);
            }
            if self.fixed_addresses {
                let current = libc::personality(0xffff_ffff);
                libc::personality((current | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
            }
            // Rust ignores SIGPIPE and the server blocks signals; a program would inherit both.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &signals::set_of([]), null_mut());
            let opens = |(stream, number): (&Option<Stream>, RawFd)| {
                let Some(Stream::Fifo(path)) = stream else { return true };
                let access = if number == 0 { libc::O_RDONLY } else { libc::O_WRONLY };
                let fifo = libc::open(path.as_ptr(), access | libc::O_CLOEXEC);
                fifo >= 0 && libc::dup2(fifo, number) == number
            };
            if self.streams.iter().zip(0..).all(opens)
                && self.directory.as_ref().is_none_or(|path| libc::chdir(path.as_ptr()) == 0)
            {
                libc::execve(self.path.as_ptr(), arguments.as_ptr(), environment.as_ptr());
            }
            libc::write(channel, libc::__errno_location().cast(), 4);
            libc::_exit(127)
        }
    }
}
