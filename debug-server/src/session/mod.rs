//! A debug session: one client's requests, carried out on a [`Target`].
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
mod query;
mod registers;
mod stop_reply;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use jitscope_debug_target::arch::Cpu;
use jitscope_debug_target::{
    Address, Error, Lifecycle, Log, Pid, Policy, Result, Signal, Stop, System, Target, ThreadId,
    Threads,
};
use jitscope_jit_proxy::{ClientConfig, JitProxy};

use awaited::Awaited;
pub use client::DisabledPacket;
pub(crate) use debuggee::Debuggee;

use crate::host::{Console, Host};
use crate::protocol::{Dialect, Link, Reply, Request, unescape};
use crate::run_control::RunControl;

#[derive(Default)]
pub(crate) struct SessionOptions {
    /// Whether the client started this server.
    pub(crate) serves_parent: bool,
    /// Whether the client can fetch files through a platform connection.
    pub(crate) has_platform: bool,
    /// Whether this is a second debugger, on a target that came of the first one's.
    pub(crate) is_secondary: bool,
    pub(crate) disabled: Vec<DisabledPacket>,
}

pub(crate) struct Session {
    pub(crate) target: JitProxy,
    run_control: RunControl,
    policy: Policy,
    host: Host,
    console: Console,
    options: SessionOptions,
    log: Rc<Log>,

    dialect: &'static Dialect,
    features: client::Features,
    /// The thread that requests for registers and memory are about.
    selected: Threads,
    /// The threads that the old, one-letter resume packets are about.
    resumed: Threads,
    awaited: Option<Awaited>,
    /// Stops to announce once the client has taken the present round of them.
    second_round: Vec<Stop>,
    /// Whether the threads are as the server found them, before any client came.
    is_untouched: bool,
    /// The signals that the last resume passed.
    passed: Vec<(Threads, Signal)>,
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
    pub(crate) fn new(debuggee: Debuggee, config: ClientConfig, options: SessionOptions) -> Self {
        let Debuggee { mut target, mut launcher, console, is_untouched } = debuggee;
        let dialect = Dialect::of(config.client);
        let log = Rc::clone(&config.log);
        launcher.shares_environment = !(options.serves_parent && dialect.sends_environment);
        let policy = Policy {
            quiet_clones_are_threads: dialect.quiet_clones_are_threads,
            steps_end_at_handlers: dialect.steps_end_at_handlers,
            ..Policy::attended()
        };
        target.serve(config);
        target.set_policy(&policy);
        Self {
            target,
            run_control: RunControl::new(dialect.has_lldb_stops),
            policy,
            host: Host::new(launcher),
            console,
            options,
            log,
            dialect,
            features: client::Features::default(),
            selected: Threads::default(),
            resumed: Threads::default(),
            awaited: None,
            second_round: Vec::new(),
            is_untouched,
            passed: Vec::new(),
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
        self.target.disconnect();
        let Self { target, host, console, .. } = self;
        Debuggee { target, launcher: host.launcher, console, is_untouched: false }
    }

    /// A second debugger has nothing to stay for once its target has gone.
    pub(crate) fn is_dismissed(&self) -> bool {
        self.dismissed || self.is_secondary() && self.target.retained().is_empty()
    }

    pub(crate) fn is_secondary(&self) -> bool {
        self.options.is_secondary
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
        if self.options.disabled.iter().any(|disabled| disabled.covers(&request)) {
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
                let packet =
                    unescape(packet).ok_or(Error::Refused("the packet ends in an escape"))?;
                match self.target.packet(selected, &packet) {
                    Some(Ok(text)) => Reply::default().binary(text),
                    Some(Err(text)) => Reply::error().text(';').hex(text),
                    None => Reply::default(),
                }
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
        let mut processes = self.target.processes().into_iter();
        processes.find(|&pid| self.selected.pid.is_none_or(|it| it == pid)).ok_or(Error::NoProcess)
    }

    fn cpu(&self) -> &'static Cpu {
        self.target.cpu(self.selected)
    }

    fn lifecycle(&mut self) -> Result<&mut dyn Lifecycle> {
        self.target.lifecycle().ok_or(debuggee::NO_LIFECYCLE)
    }

    /// For a request that the client can do without.
    fn system(&mut self) -> Result<&mut dyn System> {
        self.target.system().ok_or(Error::Unsupported)
    }

    /// The thread that a packet names, or else the selected one.
    fn thread(&mut self, named: Option<Threads>) -> Result<ThreadId> {
        self.target.find(named.unwrap_or(self.selected))
    }
}
