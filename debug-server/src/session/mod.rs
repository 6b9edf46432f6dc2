//! A debug session: one client's requests, carried out on a [`Backend`].
//!
//! Most requests are answered at once. One that has to wait for a process leaves an [`Awaited`],
//! and [`Session::advance`] answers it when the time comes.

mod awaited;
mod client;
mod control;
mod debuggee;
mod documents;
mod lldb_stops;
mod memory;
mod monitor;
mod parent;
mod query;
mod registers;
mod stop_reply;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use awaited::Awaited;
pub use client::DisabledPacket;
pub(crate) use debuggee::Debuggee;
use parent::ParentGdb;

use crate::backend::{Backend, Error, Result, Visit};
use crate::event::Stop;
use crate::host::{Console, Host};
use crate::ids::{Address, Pid, ThreadId, Threads};
use crate::log::Log;
use crate::protocol::{Client, Link, Reply, Request};

pub(crate) struct Session {
    pub(crate) backend: Box<dyn Backend>,
    host: Host,
    console: Console,
    parent: Option<ParentGdb>,
    serves_parent: bool,
    has_platform: bool,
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
    /// Whether the threads are as the server found them, before any client came.
    is_untouched: bool,
    /// Whether the last stop was a step, and the client has asked for no register since.
    is_only_stepping: bool,
    /// Whether the client has asked the server to exit.
    dismissed: bool,
    /// Whether the user has left thread-local variables on.
    finds_thread_storage: bool,

    /// The document that the client is reading in pieces, and its name.
    document: Option<(String, Vec<u8>)>,
    saved_registers: BTreeMap<u32, Vec<Vec<u8>>>,
    allocations: HashMap<(Pid, Address), u64>,
}

/// What a handler gives back: `None` if the reply comes later, or never.
type Answer = Result<Option<Reply>>;

impl Session {
    pub(crate) fn new(
        debuggee: Debuggee,
        visit: Visit,
        disabled: Vec<DisabledPacket>,
        log: Rc<Log>,
    ) -> Self {
        let Debuggee { mut backend, mut launcher, console, is_untouched } = debuggee;
        let Visit { client, is_parent, has_platform, .. } = visit;
        let parent =
            (is_parent && client == Client::Gdb).then(|| ParentGdb::new(visit.script.clone()));
        launcher.keeps_descriptors = parent.is_some();
        launcher.shares_environment = !is_parent || client == Client::Gdb;
        backend.attend(visit);
        Self {
            backend,
            host: Host::new(launcher),
            console,
            parent,
            serves_parent: is_parent,
            has_platform,
            log,
            client,
            features: client::Features::default(),
            disabled,
            selected: Threads::default(),
            resumed: Threads::default(),
            awaited: None,
            second_round: Vec::new(),
            is_untouched,
            is_only_stepping: false,
            dismissed: false,
            finds_thread_storage: true,
            document: None,
            saved_registers: BTreeMap::new(),
            allocations: HashMap::new(),
        }
    }

    /// Ends the session, and leaves nothing of the client's in the inferiors.
    pub(crate) fn end(mut self) -> Debuggee {
        self.backend.abandon();
        let Self { backend, host, console, .. } = self;
        Debuggee { backend, launcher: host.launcher, console, is_untouched: false }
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
                let selected = self.process().ok();
                self.backend.packet(selected, packet).unwrap_or_default()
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
        if matches!(error, Error::Unsupported) {
            Reply::default()
        } else if self.features.error_strings {
            Reply::error().text(';').hex(error.to_string())
        } else if self.features.error_messages {
            // gdb does not undo escapes here.
            Reply::new("E.").text(error.to_string().replace(['#', '$', '*', '}'], "?"))
        } else {
            Reply::error()
        }
    }

    /// The selected process. The selected thread may have ended, and its process still be there.
    fn process(&mut self) -> Result<Pid> {
        let mut processes = self.backend.processes().into_iter();
        processes.find(|&pid| self.selected.pid.is_none_or(|it| it == pid)).ok_or(Error::NoProcess)
    }

    /// The thread that a packet names, or else the selected one.
    fn thread(&mut self, named: Option<Threads>) -> Result<ThreadId> {
        self.backend.find(named.unwrap_or(self.selected))
    }
}
