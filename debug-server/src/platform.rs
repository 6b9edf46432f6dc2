//! lldb's *platform* connection: files, processes and shell commands, but no debugging.
//!
//! To debug, lldb asks the platform for a server and connects again. The answer is always this
//! server's own port. Nothing on the second connection says which platform asked for it, so only
//! one [`Invitation`] is out at a time, and the next debugger to connect takes it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use jitscope_debug_target::linux::Waits;
use jitscope_debug_target::sys::signals::{self, Status};
use jitscope_debug_target::sys::spawn::{Spawn, Stream};
use jitscope_debug_target::{Exit, Pid, ThreadId};
use rustix::io::Errno;

use crate::host::{Host, Launcher};
use crate::protocol::{self, Control, LaunchSetting, Link, Query, Reply, Request, Setup};

/// How long an invitation keeps other platforms waiting. lldb waits ten seconds for its own.
const INVITATION_TIME: Duration = Duration::from_secs(5);
/// What a shell command prints beyond this is dropped.
const MOST_OUTPUT: usize = 16 << 20;

/// A platform's promise that a debugger is about to connect.
pub(crate) struct Invitation {
    pub(crate) launcher: Launcher,
    expiry: Instant,
}

pub(crate) struct Platform {
    host: Host,
    waits: Rc<Waits>,
    /// The reply that tells lldb where to connect, if the server has a listener.
    own_address: Option<Reply>,
    awaited: Option<Awaited>,
    /// The programs launched without a debugger that are still running.
    children: Vec<Pid>,
    /// How the last such launch went.
    launched: Option<io::Result<Pid>>,
}

enum Awaited {
    /// Its turn to invite a debugger.
    Turn,
    Shell(Shell),
}

struct Shell {
    pid: Pid,
    /// `None` once it has been closed.
    pipe: Option<OwnedFd>,
    output: Vec<u8>,
    deadline: Option<Instant>,
}

impl Platform {
    pub(crate) fn new(launcher: Launcher, own_address: Option<Reply>, waits: Rc<Waits>) -> Self {
        let host = Host::new(launcher);
        Self { host, waits, own_address, awaited: None, children: Vec::new(), launched: None }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.awaited.is_some()
    }

    /// A descriptor that calls for [`Self::advance`] when it is readable.
    pub(crate) fn interest(&self) -> Option<BorrowedFd<'_>> {
        let Some(Awaited::Shell(shell)) = &self.awaited else { return None };
        shell.pipe.as_ref().map(AsFd::as_fd)
    }

    /// When to call [`Self::advance`] at the latest.
    pub(crate) fn deadline(&self, invitation: Option<&Invitation>) -> Option<Instant> {
        match self.awaited.as_ref()? {
            Awaited::Turn => Some(invitation.map_or_else(Instant::now, |other| other.expiry)),
            Awaited::Shell(shell) => shell.deadline,
        }
    }

    pub(crate) fn handle(&mut self, packet: &[u8], link: &mut Link) {
        let answer = Request::parse(packet).map_or(Ok(Some(Reply::error())), |it| self.answer(it));
        if let Some(reply) = answer.unwrap_or_else(|_| Some(Reply::error())) {
            link.send(&reply);
        }
    }

    /// `None` if the reply comes later.
    fn answer(&mut self, request: Request<'_>) -> io::Result<Option<Reply>> {
        let directory = self.host.launcher.directory();
        Ok(Some(match request {
            Request::File(request) => self.host.files.answer(request, &directory),
            Request::Host(request) => self.host.answer(request),
            Request::Launch(LaunchSetting::Directory(path)) => {
                let mut moved = self.host.launcher.clone();
                let from_here = if path.starts_with("~") { path } else { directory.join(path) };
                moved.apply(LaunchSetting::Directory(from_here));
                moved.directory().read_dir()?;
                self.host.launcher = moved;
                Reply::ok()
            }
            Request::Launch(setting) => {
                self.host.launcher.apply(setting);
                Reply::ok()
            }
            Request::Setup(Setup::Courtesy) => Reply::ok(),
            Request::Control(Control::Arguments(command)) => {
                let mut launcher = self.host.launcher.clone();
                (launcher.command, launcher.use_shell) = (command, false);
                let launched = launcher.prepare(false).and_then(|launch| self.start(&launch.spawn));
                self.children.extend(launched.as_ref().ok());
                self.launched = Some(launched);
                Reply::ok()
            }
            Request::Control(Control::LaunchSuccess) => match &self.launched {
                Some(Err(error)) => Reply::new('E').binary(error.to_string()),
                _ => Reply::ok(),
            },
            Request::Query(Query::CurrentThread) => match self.launched {
                Some(Ok(pid)) => Reply::new(format_args!("QC{:x}", pid.0)),
                _ => Reply::error(),
            },
            Request::Platform(request) => return self.platform_request(request),
            _ => Reply::default(),
        }))
    }

    fn platform_request(&mut self, request: protocol::Platform) -> io::Result<Option<Reply>> {
        self.awaited = Some(match request {
            protocol::Platform::OpenSession => Awaited::Turn,
            protocol::Platform::WaitingSessions => return Ok(Some(Reply::new("[]"))),
            protocol::Platform::Kill(pid) if self.children.contains(&pid) => {
                signals::kill_group(pid);
                return Ok(Some(Reply::ok()));
            }
            protocol::Platform::Kill(_) => return Err(Errno::SRCH.into()),
            protocol::Platform::Shell { command, seconds, directory } => {
                let mut launcher = self.host.launcher.clone();
                launcher.apply(LaunchSetting::Directory(launcher.directory().join(directory)));
                launcher.fixed_addresses = false;
                let (reader, writer) = io::pipe()?;
                rustix::io::ioctl_fionbio(&reader, true)?;
                let nothing = std::fs::File::open("/dev/null")?;
                let streams = [nothing.into(), writer.try_clone()?.into(), writer.into()]
                    .map(|it| Some(Stream::Open(it)));
                let pid = self
                    .start(&launcher.spawn(&["/bin/sh".into(), "-c".into(), command], streams)?)?;
                let limit = (seconds != u32::MAX && seconds > 0)
                    .then(|| Duration::from_secs(seconds.into()));
                let deadline = limit.map(|limit| Instant::now() + limit);
                Awaited::Shell(Shell {
                    pid,
                    pipe: Some(reader.into()),
                    output: Vec::new(),
                    deadline,
                })
            }
        });
        Ok(None)
    }

    fn start(&self, spawn: &Spawn) -> io::Result<Pid> {
        let child = spawn.fork()?;
        child.release()?;
        child.await_exec()?;
        self.waits.watch(ThreadId::leader_of(child.pid));
        Ok(child.pid)
    }

    pub(crate) fn advance(&mut self, link: &mut Link, invitation: &mut Option<Invitation>) {
        self.children.retain(|&pid| exit_of(&self.waits, pid).is_none());
        let reply = match &mut self.awaited {
            Some(Awaited::Turn) if invitation.as_ref().is_none_or(Invitation::has_expired) => {
                let (launcher, expiry) =
                    (self.host.launcher.clone(), Instant::now() + INVITATION_TIME);
                *invitation = Some(Invitation { launcher, expiry });
                Some(self.own_address.clone().unwrap_or_else(Reply::error))
            }
            Some(Awaited::Shell(shell)) => shell.advance(&self.waits),
            Some(Awaited::Turn) | None => None,
        };
        if let Some(reply) = reply {
            self.awaited = None;
            link.send(&reply);
        }
    }
}

/// Nothing that a client started outlives its connection.
impl Drop for Platform {
    fn drop(&mut self) {
        if let Some(Awaited::Shell(shell)) = &self.awaited {
            self.children.push(shell.pid);
        }
        for &pid in &self.children {
            if exit_of(&self.waits, pid).is_none() {
                signals::kill_group(pid);
                self.waits.forget(pid);
            }
        }
    }
}

impl Invitation {
    fn has_expired(&self) -> bool {
        self.expiry <= Instant::now()
    }
}

impl Shell {
    /// The reply, once the command has ended.
    fn advance(&mut self, waits: &Waits) -> Option<Reply> {
        let exit = exit_of(waits, self.pid);
        // As much as a pipe can hold, so that nothing is left when the command has ended.
        let mut block = vec![0; 1 << 20];
        match self.pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut block)) {
            Some(Ok(0)) => self.pipe = None,
            Some(Ok(length)) if self.output.len() < MOST_OUTPUT => {
                self.output.extend(&block[..length])
            }
            _ => {}
        }
        if exit.is_none() && self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some()
        {
            signals::kill_group(self.pid);
        }
        let (status, signal) = match exit? {
            Exit::Code(code) => (u32::from(code), 0),
            Exit::Signal(signal) | Exit::CoreDump(signal) => {
                (128 + signal.0.cast_unsigned(), signal.0)
            }
        };
        Some(Reply::new(format_args!("F,{status:08x},{signal:08x},")).binary(&self.output))
    }
}

/// How a child that is not traced has ended, if it has. It can be asked only once.
fn exit_of(waits: &Waits, pid: Pid) -> Option<Exit> {
    let (_, Status::Ended(exit)) = waits.take(pid)? else { return None };
    waits.forget(pid);
    Some(exit)
}
