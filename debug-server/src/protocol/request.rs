//! Every request that the server understands. The comments give the packets' names.

use std::ffi::OsString;
use std::path::PathBuf;

use jitscope_debug_target::{
    Actions, Address, Breakpoint, Motion, Pid, Syscalls, ThreadOptions, Threads,
};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Request<'a> {
    Setup(Setup<'a>),
    Control(Control),
    Memory(Memory),
    /// With the thread, if the packet names one.
    Registers(Registers, Option<Threads>),
    Query(Query<'a>),
    Launch(LaunchSetting),
    File(File),
    Host(HostQuery),
    Platform(Platform),
    Unknown,
}

/// Agreeing on how the session works.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Setup<'a> {
    /// `qSupported`, with the client's features.
    Supported(Vec<&'a str>),
    /// `!`
    Extended,
    /// `vCont?`
    ResumeActions,
    NonStop(bool),
    ThreadEvents(bool),
    /// Each thread takes the last of these that names it.
    ThreadOptions(Vec<(Threads, ThreadOptions)>),
    PassSignals(Vec<u8>),
    ProgramSignals(Vec<u8>),
    CatchSyscalls(Syscalls),
    /// `Hg`
    SelectThread(Threads),
    /// `Hc`
    SelectResumed(Threads),
    /// `QEnableErrorStrings`
    ErrorStrings,
    /// A packet that needs only an `OK`: an offer of something that is always on, or never needed.
    Courtesy,
}

/// Starting, stopping and ending programs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// `?`
    StopReason,
    /// `vCont`
    Resume(Vec<(Threads, Resume)>),
    /// `c`, `C`, `s`, `S`
    ResumeSelected {
        motion: Motion,
        signal: u8,
        from: Option<Address>,
    },
    /// The byte 3.
    Break,
    /// `vCtrlC`
    Interrupt,
    /// `vStopped`
    NextStop,
    /// `vRun`
    Run(Vec<OsString>),
    /// `A`
    Arguments(Vec<OsString>),
    /// `qLaunchSuccess`
    LaunchSuccess,
    /// `R`
    Restart,
    Attach(Pid),
    /// `vAttachName`, `vAttachWait`, `vAttachOrWait`
    AttachByName(OsString, AttachTo),
    Detach(Option<Pid>),
    /// `vKill`
    Kill(Pid),
    /// `k`
    KillAll,
    /// `I`
    Input(Vec<u8>),
    /// `qRcmd`
    Monitor(String),
}

/// Which process of a name to attach to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AttachTo {
    Running,
    Next,
    RunningOrNext,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Resume {
    /// With a signal in the client's numbering, or zero.
    Run(Motion, u8),
    Pause,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    /// `m`, `x`
    Read { address: Address, length: u64, binary: bool },
    /// `M`, `X`
    Write(Address, Vec<u8>),
    /// `qCRC`
    Checksum(Address, u64),
    /// `qSearch:memory`
    Search { address: Address, length: u64, pattern: Vec<u8> },
    /// `qMemoryRegionInfo`
    Region(Address),
    /// `_M`, with a set of `PROT_*`.
    Allocate { size: u64, protection: i32 },
    /// `_m`
    Free(Address),
    /// `Z`
    Insert(Breakpoint, Actions),
    /// `z`
    Remove(Breakpoint),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Registers {
    /// `g`
    ReadAll,
    /// `G`
    WriteAll(Vec<u8>),
    /// `p`
    Read(usize),
    /// `P`
    Write(usize, Vec<u8>),
    /// `QSaveRegisterState`
    Save,
    /// `QRestoreRegisterState`
    Restore(u32),
}

/// Questions about the inferiors.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Query<'a> {
    /// `qC`
    CurrentThread,
    /// `qfThreadInfo`
    FirstThreads,
    /// `qsThreadInfo`
    MoreThreads,
    /// `T`
    IsAlive(Threads),
    /// `qThreadStopInfo`
    ThreadStop(Threads),
    /// `jThreadsInfo`
    AllThreadStops,
    Attached(Option<Pid>),
    /// `qProcessInfo`
    Process,
    /// `qExecAndArgs`
    Command,
    /// `qSaveCore`, with where the client would like the file.
    SaveCore(Option<PathBuf>),
    /// `qGetTLSAddr`
    ThreadLocal {
        thread: Threads,
        offset: u64,
        link_map: Address,
    },
    /// `qShlibInfoAddr`
    DebugPointer,
    /// `qWatchpointSupportInfo`
    WatchpointCount,
    /// `qXfer:OBJECT:read`
    Read {
        object: &'a str,
        annex: &'a str,
        offset: u64,
        length: u64,
    },
    /// `qXfer:siginfo:write`
    WriteSignalInfo {
        offset: usize,
        bytes: Vec<u8>,
    },
}

/// How the next program is to be launched.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LaunchSetting {
    SetVariable(OsString, OsString),
    UnsetVariable(OsString),
    ResetVariables,
    /// Empty for the default.
    Directory(PathBuf),
    Shell(bool),
    FixedAddresses(bool),
    /// The file for standard input (0), output (1) or error (2).
    Stream(usize, PathBuf),
    TerminalSize {
        columns: u16,
        rows: u16,
    },
}

/// `vFile`, and lldb's two additions to it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum File {
    /// Whose view of the file system to take. `None` for the server's.
    ViewOf(Option<Pid>),
    Open {
        path: PathBuf,
        flags: u32,
        mode: u32,
    },
    Close(u32),
    Read {
        file: u32,
        length: usize,
        offset: u64,
    },
    Write {
        file: u32,
        offset: u64,
        bytes: Vec<u8>,
    },
    StatusOfOpen(u32),
    Status {
        path: PathBuf,
        follow_links: bool,
    },
    Size(PathBuf),
    Mode(PathBuf),
    Exists(PathBuf),
    ReadLink(PathBuf),
    Symlink {
        target: PathBuf,
        link: PathBuf,
    },
    Unlink(PathBuf),
    MakeDirectory(PathBuf, u32),
    SetMode(PathBuf, u32),
}

/// lldb's questions about the machine, which it asks on either kind of connection.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum HostQuery {
    /// `qHostInfo`
    Info,
    /// `qEcho`, which is answered with itself.
    Echo(u64),
    /// `qGetWorkingDir`
    Directory,
    /// `qProcessInfoPID`
    Process(Pid),
    /// `qfProcessInfo`, with its `name:value` filters.
    FirstProcess(Vec<(String, String)>),
    /// `qsProcessInfo`
    NextProcess,
    UserName(u32),
    GroupName(u32),
    /// `qModuleInfo`
    Module(PathBuf),
    /// `qPathComplete`
    Complete {
        start: PathBuf,
        only_directories: bool,
    },
}

/// What only lldb's platform connection asks.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    /// `qLaunchGDBServer`
    OpenSession,
    /// `qQueryGDBServer`
    WaitingSessions,
    /// `qKillSpawnedProcess`
    Kill(Pid),
    /// `qPlatform_shell`
    Shell { command: OsString, seconds: u32, directory: PathBuf },
}
