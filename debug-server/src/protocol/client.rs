//! Which debugger is at the other end, and every way in which the two speak differently.

use jitscope_debug_target::{Client, Signal};

use super::request::{Request, Setup};
use super::signals::Numbering;

/// Tells them apart by the first request. lldb offers to read the registers of four CPUs, and gdb
/// only those of one.
pub(crate) fn identify_client(first: &[u8]) -> Client {
    let is_lldb = match Request::parse(first) {
        Some(Request::Setup(Setup::Supported(features))) => {
            features.iter().any(|it| it.starts_with("xmlRegisters=") && it.contains(",arm,mips"))
        }
        _ => first == b"QThreadSuffixSupported" || first == b"QListThreadsInStopReply",
    };
    if is_lldb { Client::Lldb } else { Client::Gdb }
}

/// What a client expects, where the protocol gives it no way to say so.
pub(crate) struct Dialect {
    /// For the reply to `qSupported`.
    pub(crate) features: &'static str,
    pub(crate) numbering: Numbering,
    pub(crate) signal_for_start: Signal,
    pub(crate) signal_for_interrupt: Signal,
    /// The reply to `qfThreadInfo` when there is no thread. lldb takes `l` for one nameless thread.
    pub(crate) no_threads: &'static str,
    /// Whether a stop reply has lldb's fields in place of gdb's, and speaks for every thread.
    pub(crate) has_lldb_stops: bool,
    /// Whether an interrupt is only for the resume that is under way. gdb may be between two
    /// resumes of one command, and then still wants it.
    pub(crate) interrupt_lapses: bool,
    /// Whether `k` is answered.
    pub(crate) awaits_kill: bool,
    /// Whether it takes an error in answer to a resume for a lost connection.
    pub(crate) resume_must_stop: bool,
    /// Whether it may pass a signal again, if the next stop comes before it has noted the resume.
    pub(crate) repeats_signals: bool,
    /// Whether programs get a terminal whose output it is sent, and start with no shell.
    pub(crate) launches_on_terminal: bool,
    /// Whether it sends all of a program's environment, and not only what the user has changed.
    pub(crate) sends_environment: bool,
    /// Whether binary data starts with `b`. Otherwise an empty read asks whether `x` works.
    pub(crate) marks_binary_data: bool,
    /// Whether it watches any access and sorts them out, if told that reads cannot be watched.
    pub(crate) emulates_read_watchpoints: bool,
    /// Whether it understands `xx` for a register's value. Otherwise it would make one up.
    pub(crate) knows_unavailable: bool,
    /// Whether it keeps a system call from being restarted when it moves a thread.
    pub(crate) cancels_syscalls: bool,
    /// Whether a `clone` that sends its parent no SIGCHLD makes a thread, even if it shares no memory.
    pub(crate) quiet_clones_are_threads: bool,
    /// Whether its own server ends a step into a signal handler before the first instruction there.
    pub(crate) steps_end_at_handlers: bool,
    /// Whether it keeps the architecture that the user chose, if it gets no description.
    pub(crate) waits_for_description: bool,
    /// Whether it understands `main-lm`, and asks again after an empty list of libraries.
    pub(crate) has_gdb_library_list: bool,
    /// Whether it has the server write cores.
    pub(crate) asks_for_cores: bool,
}

impl Dialect {
    pub(crate) fn of(client: Client) -> &'static Self {
        match client {
            Client::Gdb => &GDB,
            Client::Lldb => &LLDB,
        }
    }
}

const GDB: Dialect = Dialect {
    features: "QProgramSignals+;QCatchSyscalls+;QThreadEvents+;QStartupWithShell+;\
        QEnvironmentHexEncoded+;QEnvironmentReset+;QEnvironmentUnset+;QSetWorkingDir+;\
        QDisableRandomization+;qXfer:siginfo:write+;qXfer:threads:read+;qXfer:exec-file:read+;\
        qXfer:osdata:read+;augmented-libraries-svr4-read+;ConditionalBreakpoints+;\
        BreakpointCommands+;vContSupported+;swbreak+;hwbreak+;binary-upload+",
    numbering: Numbering::Gdb,
    signal_for_start: Signal::TRAP,
    signal_for_interrupt: Signal::INT,
    no_threads: "l",
    has_lldb_stops: false,
    interrupt_lapses: false,
    awaits_kill: false,
    resume_must_stop: false,
    repeats_signals: false,
    launches_on_terminal: false,
    sends_environment: false,
    marks_binary_data: true,
    emulates_read_watchpoints: true,
    knows_unavailable: true,
    cancels_syscalls: true,
    quiet_clones_are_threads: true,
    steps_end_at_handlers: true,
    waits_for_description: true,
    has_gdb_library_list: true,
    asks_for_cores: false,
};

const LLDB: Dialect = Dialect {
    features: "native-signals+;qEcho+;QThreadSuffixSupported+;QListThreadsInStopReply+",
    numbering: Numbering::Linux,
    signal_for_start: Signal::STOP,
    signal_for_interrupt: Signal::STOP,
    no_threads: "OK",
    has_lldb_stops: true,
    interrupt_lapses: true,
    awaits_kill: true,
    resume_must_stop: true,
    repeats_signals: true,
    launches_on_terminal: true,
    sends_environment: true,
    marks_binary_data: false,
    emulates_read_watchpoints: false,
    knows_unavailable: false,
    cancels_syscalls: false,
    quiet_clones_are_threads: false,
    steps_end_at_handlers: false,
    waits_for_description: false,
    has_gdb_library_list: false,
    asks_for_cores: true,
};
