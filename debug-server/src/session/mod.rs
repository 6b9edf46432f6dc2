//! A debug session: one client's requests, carried out on a [`Target`].
//!
//! Most requests are answered at once. One that has to wait for a process leaves an [`Awaited`],
//! and [`Session::advance`] answers it when the time comes.

mod awaited;
mod client;
mod control;
mod debuggee;
mod documents;
mod memory;
mod monitor;
mod query;
mod registers;
mod stop_reply;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use awaited::Awaited;
pub(crate) use client::Client;
pub use client::DisabledPacket;
pub(crate) use debuggee::Debuggee;

use crate::extension::Extension;
use crate::host::{Console, Host};
use crate::ids::{Address, Pid, ThreadId, Threads};
use crate::log::Log;
use crate::protocol::{Link, Reply, Request};
use crate::target::{Error, Inferior, Result, Stop, Target};
use crate::x86_64::RegisterFile;

pub(crate) struct Session {
    target: Target,
    host: Host,
    console: Console,
    pub(crate) extension: Box<dyn Extension>,
    log: Rc<Log>,

    client: Client,
    features: client::Features,
    disabled: Vec<DisabledPacket>,
    /// The thread that requests for registers and memory are about.
    selected: Threads,
    /// The threads that the old, one-letter resume packets are about.
    resumed: Threads,
    awaited: Option<Awaited>,
    /// Stops to announce once the client has taken the present round of them.
    second_round: Vec<Stop>,
    /// Whether the last stop was a step, and the client has asked for no register since.
    is_only_stepping: bool,
    /// Whether the client has asked the server to exit.
    dismissed: bool,

    /// The document that the client is reading in pieces, and its name.
    document: Option<(String, Vec<u8>)>,
    saved_registers: BTreeMap<u32, RegisterFile>,
    allocations: HashMap<(Pid, Address), u64>,
}

/// What a handler gives back: `None` if the reply comes later, or never.
type Answer = Result<Option<Reply>>;

impl Session {
    pub(crate) fn new(
        debuggee: Debuggee,
        client: Client,
        extension: Box<dyn Extension>,
        disabled: Vec<DisabledPacket>,
        log: Rc<Log>,
    ) -> Self {
        let Debuggee { mut target, launcher, console } = debuggee;
        target.attend();
        target.policy.all_at_once = client == Client::Lldb;
        Self {
            target,
            host: Host::new(launcher),
            console,
            extension,
            log,
            client,
            features: client::Features::default(),
            disabled,
            selected: Threads::default(),
            resumed: Threads::default(),
            awaited: None,
            second_round: Vec::new(),
            is_only_stepping: false,
            dismissed: false,
            document: None,
            saved_registers: BTreeMap::new(),
            allocations: HashMap::new(),
        }
    }

    /// Ends the session, and leaves nothing of the client's in the inferiors.
    pub(crate) fn end(mut self) -> Debuggee {
        self.target.abandon();
        Debuggee { target: self.target, launcher: self.host.launcher, console: self.console }
    }

    pub(crate) fn is_dismissed(&self) -> bool {
        self.dismissed
    }

    /// Whether the client has asked the server to stay after its programs have ended.
    pub(crate) fn is_extended(&self) -> bool {
        self.features.extended
    }

    pub(crate) fn handle(&mut self, packet: &[u8], link: &mut Link) {
        self.log.packet("<-", packet);
        let answer = match Request::parse(packet) {
            Some(request) => self.dispatch(request, packet, link),
            None => Err(Error::Refused("the packet is malformed")),
        };
        if let Some(reply) = answer.unwrap_or_else(|error| Some(self.error_reply(&error))) {
            self.send(link, &reply);
        }
    }

    fn dispatch(&mut self, request: Request<'_>, packet: &[u8], link: &mut Link) -> Answer {
        if self.disabled.iter().any(|disabled| disabled.covers(&request)) {
            return Ok(Some(Reply::default()));
        }
        Ok(Some(match request {
            Request::Control(request) => return self.control(request, link),
            Request::Setup(request) => self.setup(request)?,
            Request::Memory(request) => self.memory(request)?,
            Request::Registers(request, thread) => self.registers(request, thread)?,
            Request::Query(request) => self.query(request)?,
            Request::Launch(setting) => {
                self.host.launcher.apply(setting);
                Reply::ok()
            }
            Request::File(request) => {
                self.host.files.answer(request, &self.host.launcher.directory())
            }
            Request::Host(request) => self.host.answer(request),
            Request::Platform(_) | Request::Unknown => {
                let inferior = selected_inferior(&mut self.target, self.selected).ok();
                self.extension.packet(inferior, packet).unwrap_or_default()
            }
        }))
    }

    fn send(&self, link: &mut Link, reply: &Reply) {
        self.log.packet("->", reply.bytes());
        // On a pipe gdb makes a system call for every byte that it reads.
        if self.features.run_lengths { link.send(&reply.compressed()) } else { link.send(reply) }
    }

    fn error_reply(&self, error: &Error) -> Reply {
        self.log.event(error);
        if self.features.error_strings {
            Reply::error().text(';').hex(error.to_string())
        } else if self.features.error_messages {
            // gdb does not undo escapes here.
            Reply::new("E.").text(error.to_string().replace(['#', '$', '*', '}'], "?"))
        } else {
            Reply::error()
        }
    }

    fn inferior(&mut self) -> Result<&mut Inferior> {
        selected_inferior(&mut self.target, self.selected)
    }

    /// The thread that a packet names, or else the selected one.
    fn thread(&mut self, named: Option<Threads>) -> Result<(&mut Inferior, ThreadId)> {
        let thread = self.target.find(named.unwrap_or(self.selected))?;
        Ok((self.target.inferior(thread.pid)?, thread))
    }
}

/// The selected thread may have ended, and its process still be there.
fn selected_inferior(target: &mut Target, selected: Threads) -> Result<&mut Inferior> {
    match selected.pid {
        Some(pid) => target.inferior(pid),
        None => target.inferiors().next().ok_or(Error::NoProcess),
    }
}
