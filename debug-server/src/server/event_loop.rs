//! The one loop: wait on every descriptor, then let everything move as far as it can.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use jitscope_debug_target::linux::Linux;
use jitscope_debug_target::{Client, Lifecycle, Log, Target};
use jitscope_jit_proxy::burst::poll_in_burst;
use jitscope_jit_proxy::script::Script;
use jitscope_jit_proxy::{ClientConfig, JitMode, JitProxy};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::children::Children;
use super::connection::{Connection, Kind, Role};
use super::fallback::{self, Fallback, Handover};
use super::listener::{MOST_CONNECTIONS, is_out_of_descriptors};
use super::{ListenAddress, Listener, Options};
use crate::host::{Launcher, bytes};
use crate::platform::{Invitation, Platform};
use crate::protocol::{Link, Reply};
use crate::run_control::advance_unattended;
use crate::session::{Debuggee, Session, SessionOptions};

pub(super) struct EventLoop {
    options: Options,
    script: Option<Rc<Script>>,
    listener: Option<Listener>,
    connections: Vec<Connection>,
    /// The server's own programs, while no client has them.
    unclaimed: Option<Debuggee>,
    /// The programs of clients that have left, on their way to being killed or detached.
    closing: Vec<JitProxy>,
    invitation: Option<Invitation>,
    fallback: Fallback,
    /// What each client of a platform starts with.
    launcher: Launcher,
    /// Whether descriptors have run out, so that the listener must wait for something to change.
    is_refusing: bool,
    is_done: bool,
    /// How often a program has stopped since a client last spoke, as at each hidden rendezvous.
    unheard_stops: u64,
    log: Rc<Log>,
    // Last, so that signals stay blocked while the rest is dropped.
    children: Children,
}

impl EventLoop {
    pub(super) fn new(
        mut options: Options,
        debuggee: Debuggee,
        children: Children,
        log: Rc<Log>,
    ) -> Self {
        Self {
            script: options.script.take().map(|socket| Rc::new(Script::new(socket))),
            options,
            listener: None,
            connections: Vec::new(),
            launcher: debuggee.launcher.clone(),
            unclaimed: Some(debuggee),
            closing: Vec::new(),
            invitation: None,
            fallback: Fallback::Unneeded,
            is_refusing: false,
            is_done: false,
            unheard_stops: 0,
            log,
            children,
        }
    }

    pub(super) fn serve(&mut self, links: impl IntoIterator<Item = Link>) -> io::Result<()> {
        self.connections.extend(links.into_iter().map(Connection::new));
        // Only lldb starts a server with its connection already made.
        if self.options.serves_parent {
            let private = self.launcher.private_variables.clone();
            self.fallback = Fallback::Undecided { packets: Vec::new(), private };
        }
        self.run()
    }

    /// If the loop has ended because lldb-server is to go on, what that needs.
    pub(super) fn into_handover(mut self) -> Option<(Handover, OwnedFd)> {
        let Fallback::Needed(handover) = std::mem::replace(&mut self.fallback, Fallback::Unneeded)
        else {
            return None;
        };
        // lldb shows nothing that its server prints.
        self.script.iter().for_each(|script| script.warn(fallback::WARNING));
        Some((handover, self.connections.pop()?.link.into_socket()))
    }

    pub(super) fn listen(&mut self, listener: Listener) -> io::Result<()> {
        // A connection can be reset between the poll and the accept.
        rustix::io::ioctl_fionbio(&listener, true)?;
        self.listener = Some(listener);
        self.run()
    }

    fn run(&mut self) -> io::Result<()> {
        while !self.is_done {
            self.wait()?;
            self.serve_connections();
            self.advance_unattended();
            self.script.iter().for_each(|script| script.acknowledge());
            let has_left = self.script.as_ref().is_some_and(|script| script.is_closed());
            self.is_done |= (self.listener.is_none() || has_left) && self.connections.is_empty();
            self.is_done |= matches!(self.fallback, Fallback::Needed(_));
        }
        Ok(())
    }

    /// Waits for anything to happen, and takes in what has.
    fn wait(&mut self) -> io::Result<()> {
        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut waited = vec![PollFd::new(&self.children.signals, PollFlags::IN)];
        waited.extend(self.connections.iter().map(|connection| connection.link.interest()));
        let arrivals =
            if std::mem::take(&mut self.is_refusing) { PollFlags::empty() } else { PollFlags::IN };
        waited.extend(self.listener.iter().map(|listener| PollFd::new(listener, arrivals)));
        waited.extend(self.connections.iter().filter_map(Connection::other_interest).map(readable));
        waited.extend(self.connections.iter().flat_map(Connection::wakers).map(readable));
        let script = self.script.as_deref().filter(|script| !script.is_closed());
        waited.extend(script.map(|script| PollFd::new(script, PollFlags::IN)));
        let deadlines = self.connections.iter().filter_map(|connection| match &connection.role {
            Role::Platform(platform) => platform.deadline(self.invitation.as_ref()),
            Role::Debugger(session) => session.deadline(),
            Role::Undecided { .. } => None,
        });
        let timeout =
            deadlines.min().map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        poll_in_burst(&mut waited, timeout.as_ref(), self.unheard_stops > 1)?;

        let ready: Vec<bool> = waited.iter().map(|it| !it.revents().is_empty()).collect();
        let has_client_spoken = ready[1..=self.connections.len()].contains(&true);
        self.unheard_stops =
            if has_client_spoken { 0 } else { self.unheard_stops + u64::from(ready[0]) };
        // What the script said came before whatever packet has arrived with it.
        script.filter(|_| ready.last() == Some(&true)).inspect(|script| script.receive());
        let mut ready = ready.into_iter();
        if ready.next() == Some(true) {
            self.is_done |= self.children.collect();
        }
        for (connection, _) in
            self.connections.iter_mut().zip(&mut ready).filter(|(_, ready)| *ready)
        {
            connection.link.exchange();
        }
        if self.listener.is_some() && ready.next() == Some(true) {
            self.accept();
        }
        Ok(())
    }

    fn accept(&mut self) {
        let stream = match self.listener.as_ref().map(Listener::accept) {
            Some(Ok(stream)) => stream,
            Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                return self.log.notice(error);
            }
            Some(Err(error)) => return self.is_refusing = is_out_of_descriptors(&error),
            None => return,
        };
        let is_idle = |it: &Connection| matches!(it.role, Role::Undecided { .. });
        if self.connections.len() >= MOST_CONNECTIONS {
            let Some(oldest) = self.connections.iter().position(is_idle) else { return };
            self.connections.remove(oldest);
        }
        if rustix::io::ioctl_fionbio(&stream, true).is_ok() {
            self.connections.push(Connection::new(Link::new(stream, None)));
        }
    }

    /// Takes them oldest first, so a client that has left is gone before the next one is met, and
    /// an accelerator target sees in the same pass what its native program has loaded.
    fn serve_connections(&mut self) {
        let mut index = 0;
        while let Some(connection) = self.connections.get_mut(index) {
            if let Some(kind) = connection.identify(self.options.platform) {
                let link = self.connections.remove(index).link;
                self.welcome(kind, link)
                    .into_iter()
                    .for_each(|it| self.connections.insert(index, it));
                continue;
            }
            connection.serve(&mut self.invitation, &mut self.fallback);
            if !connection.is_over() {
                index += 1;
            } else if let Role::Debugger(session) = self.connections.remove(index).role {
                self.end_session(*session);
            }
        }
    }

    /// Gives a connection its role. `None` if it has been handed on or turned away.
    fn welcome(&mut self, kind: Kind, link: Link) -> Option<Connection> {
        let waits = &self.children.waits;
        let client = match kind {
            Kind::Debugger(client) => client,
            Kind::Script => {
                let is_next =
                    self.options.once && self.unclaimed.is_some() && self.script.is_none();
                if is_next {
                    self.script = Some(Rc::new(Script::new(link.into_socket().into())));
                }
                return None;
            }
            Kind::Platform => {
                let platform =
                    Platform::new(self.launcher.clone(), self.own_address(), Rc::clone(waits));
                return Some(Connection { link, role: Role::Platform(Box::new(platform)) });
            }
        };
        let invitation = self.invitation.take_if(|_| client == Client::Lldb);
        let mut sessions = self.connections.iter_mut().rev().filter_map(Connection::session);
        let accelerator = match invitation {
            Some(_) => None,
            None => sessions.find_map(|session| session.target.accelerator_target()),
        };
        let is_secondary = accelerator.is_some();
        let debuggee = if let Some(target) = accelerator {
            Debuggee::new(Launcher::default(), target)
        } else if self.options.platform {
            let launcher = invitation.map_or_else(|| self.launcher.clone(), |it| it.launcher);
            Debuggee::new(launcher, Box::new(Linux::new(waits, &self.log)))
        } else if let Some(debuggee) = self.unclaimed.take() {
            debuggee
        } else {
            self.log.notice("Turned a debugger away, because another is connected");
            return None;
        };
        if !is_secondary {
            self.log.notice("Remote debugging started");
        }
        let mode = match self.options {
            Options { merge_jit: true, .. } => JitMode::Merge,
            Options { no_jit_replay: false, .. } => JitMode::Replay,
            _ => JitMode::Off,
        };
        let config = ClientConfig {
            client,
            mode,
            script: self.script.clone(),
            connect_url: self.connect_url(),
            log: Rc::clone(&self.log),
            has_reader: false.into(),
        };
        let options = SessionOptions {
            serves_parent: self.options.serves_parent && !is_secondary,
            has_platform: self.connections.iter().any(|it| matches!(it.role, Role::Platform(_))),
            is_secondary,
            disabled: self.options.disabled.clone(),
        };
        let session = Session::new(debuggee, config, options);
        Some(Connection { link, role: Role::Debugger(Box::new(session)) })
    }

    fn end_session(&mut self, session: Session) {
        if session.is_secondary() {
            return;
        }
        let (dismissed, extended) = (session.is_dismissed(), session.is_extended());
        let mut debuggee = session.end();
        self.log.notice("Remote debugging ended");
        self.is_done |= self.options.once;
        if self.options.platform {
            debuggee.target.lifecycle().into_iter().for_each(Lifecycle::close);
            self.closing.push(debuggee.target);
        } else {
            let is_wanted =
                self.options.multi || extended || !debuggee.target.processes().is_empty();
            self.is_done |= dismissed || !is_wanted;
            self.unclaimed = Some(debuggee);
        }
    }

    fn advance_unattended(&mut self) {
        let unclaimed = self.unclaimed.iter_mut().map(|debuggee| &mut debuggee.target);
        let mut has_ended = false;
        for target in unclaimed.chain(&mut self.closing) {
            has_ended |= advance_unattended(target) && target.retained().is_empty();
        }
        self.closing.retain(|target| !target.retained().is_empty());
        self.is_done |= has_ended && !self.options.multi && !self.options.platform;
    }

    /// How lldb is told to come back to this port.
    fn own_address(&self) -> Option<Reply> {
        Some(match self.listener.as_ref()?.address() {
            ListenAddress::Tcp { port, .. } => Reply::new(format_args!("pid:0;port:{port};")),
            ListenAddress::Unix(path) => {
                Reply::new("pid:0;port:0;").hex_field("socket_name", bytes(path))
            }
            ListenAddress::Stdio => return None,
        })
    }

    fn connect_url(&self) -> Option<String> {
        Some(match self.listener.as_ref()?.address() {
            ListenAddress::Unix(path) => format!("unix-connect://{}", path.display()),
            ListenAddress::Stdio => return None,
            address => format!("connect://{address}"),
        })
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        self.listener = None;
        // The connections close last, so a client that sees them close finds the programs settled.
        let mut links = Vec::new();
        for Connection { link, role } in self.connections.drain(..) {
            links.push(link);
            if let Role::Debugger(session) = role {
                self.closing.push(session.end().target);
            }
        }
        self.closing.extend(self.unclaimed.take().map(|debuggee| debuggee.target));
        self.closing.iter_mut().for_each(|target| self.children.close(target));
    }
}
