//! What the client and the server have agreed on.

use jitscope_debug_target::{Result, Signal, SignalSet, Target, ThreadId, ThreadOptions, Threads};

use super::Session;
use crate::protocol::{Control, PACKET_SIZE, Query, Reply, Request, Setup};

/// A part of the protocol to go without, for testing how a client copes with an older server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DisabledPacket {
    /// `vCont`.
    Resume,
    /// The `T` form of a stop reply.
    DetailedStop,
    /// The thread's id in a stop reply.
    ThreadInStop,
    /// `qC`.
    CurrentThread,
    /// `qfThreadInfo`.
    ThreadList,
}

impl DisabledPacket {
    pub(super) fn covers(self, request: &Request<'_>) -> bool {
        match request {
            Request::Control(Control::Resume(_)) | Request::Setup(Setup::ResumeActions) => {
                self == Self::Resume
            }
            Request::Query(Query::CurrentThread) => self == Self::CurrentThread,
            Request::Query(Query::FirstThreads | Query::MoreThreads) => self == Self::ThreadList,
            _ => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Features {
    pub(super) extended: bool,
    pub(super) multiprocess: bool,
    pub(super) swbreak: bool,
    pub(super) hwbreak: bool,
    pub(super) exec_events: bool,
    /// Whether replies are compressed. It is not negotiated, so only gdb itself is trusted to cope.
    pub(super) run_lengths: bool,
    /// Whether it says that it understands XML. A gdb that does not may fetch the description anyway.
    pub(super) reads_xml: bool,
    /// Whether it has the registers from the target description.
    pub(super) knows_registers: bool,
    /// Whether a program's arguments come as one line for the shell.
    pub(super) argument_line: bool,
    /// lldb's way to take the text of an error.
    pub(super) error_strings: bool,
    /// gdb's way.
    pub(super) error_messages: bool,
}

const FOR_BOTH: &str = "QStartNoAckMode+;QPassSignals+;QNonStop+;multiprocess+;\
    qXfer:features:read+;qXfer:auxv:read+;qXfer:siginfo:read+;qXfer:libraries-svr4:read+";

impl Session {
    pub(super) fn setup(&mut self, request: Setup<'_>) -> Result<Reply> {
        match request {
            Setup::Supported(offered) => return Ok(self.negotiate(&offered)),
            Setup::ResumeActions => return Ok(Reply::new("vCont;c;C;s;S;t;r")),
            Setup::Extended => self.features.extended = true,
            Setup::NonStop(on) => {
                self.policy.non_stop = on;
                self.run_control.set_non_stop(on);
            }
            Setup::ThreadEvents(on) => self.policy.thread_events = on,
            Setup::ThreadOptions(options) => {
                if let Some(system) = self.target.system() {
                    system.set_thread_options(&options);
                }
            }
            Setup::PassSignals(numbers) => {
                // glibc's threads signal each other with these, and gdb leaves them to its server.
                let glibc = SignalSet::from_iter([Signal(32), Signal(33)]);
                self.policy.passed = SignalSet(self.signals(&numbers).0 | glibc.0);
            }
            Setup::ProgramSignals(numbers) => self.policy.kept_on_detach = self.signals(&numbers),
            Setup::CatchSyscalls(syscalls) => {
                let pid = self.process()?;
                if let Some(system) = self.target.system() {
                    system.catch_syscalls(pid, syscalls)?;
                }
            }
            Setup::SelectThread(which) if which == Threads::default() => {
                // "Any thread" keeps to the process that is selected, while that lasts.
                let pid = self.selected.pid.and(self.process().ok());
                self.selected = Threads { pid, tid: None };
            }
            Setup::SelectThread(which) => self.selected = self.target.find(which)?.into(),
            Setup::SelectResumed(which) => self.resumed = which,
            Setup::ErrorStrings => self.features.error_strings = true,
            Setup::Courtesy => {}
        }
        self.target.set_policy(&self.policy);
        Ok(Reply::ok())
    }

    fn negotiate(&mut self, offered: &[&str]) -> Reply {
        let dialect = self.dialect;
        let (features, policy) = (&mut self.features, &mut self.policy);
        features.multiprocess = offered.contains(&"multiprocess+");
        features.run_lengths = offered.contains(&"qRelocInsn+");
        features.swbreak = offered.contains(&"swbreak+");
        features.hwbreak = offered.contains(&"hwbreak+");
        features.reads_xml = offered.iter().any(|it| it.starts_with("xmlRegisters="));
        policy.thread_options = offered.contains(&"QThreadOptions+");
        policy.own_breakpoints = !dialect.has_lldb_stops && features.swbreak;
        let mut reply = Reply::new(format_args!("PacketSize={PACKET_SIZE:x};{FOR_BOTH};"))
            .text(dialect.features);
        if self.target.has_accelerator_plugins() {
            reply = reply.text(";accelerator-plugins+");
        }
        if policy.thread_options {
            reply = reply.text(format_args!(";QThreadOptions={:x}", ThreadOptions::ALL_BITS));
        }
        // An lldb on this machine has no need of it, and saves what its user asks for.
        if dialect.asks_for_cores && !self.options.serves_parent {
            reply = reply.text(";qSaveCore+");
        }
        for (name, agreed) in [
            ("fork-events+", &mut policy.forks),
            ("vfork-events+", &mut policy.vforks),
            ("exec-events+", &mut features.exec_events),
            ("no-resumed+", &mut self.run_control.knows_none_running),
            ("error-message+", &mut features.error_messages),
            ("single-inf-arg+", &mut features.argument_line),
        ] {
            *agreed = offered.contains(&name);
            if *agreed {
                reply = reply.text(';').text(name);
            }
        }
        self.target.set_policy(&self.policy);
        reply
    }

    fn signals(&self, numbers: &[u8]) -> SignalSet {
        numbers.iter().filter_map(|&number| self.dialect.numbering.decode(number)).collect()
    }

    /// A thread's id, as this client writes one.
    pub(super) fn name_of(&self, thread: ThreadId) -> String {
        let ThreadId { pid, tid } = thread;
        if self.features.multiprocess {
            format!("p{:x}.{:x}", pid.0, tid.0)
        } else {
            format!("{:x}", tid.0)
        }
    }
}
