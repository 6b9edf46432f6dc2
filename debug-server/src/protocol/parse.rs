//! From a packet to a [`Request`].

use jitscope_debug_target::bytecode::Bytecode;
use jitscope_debug_target::{
    Actions, Breakpoint, Motion, Syscalls, ThreadOptions, Threads, Trigger, Watch,
};

use super::parse_host;
use super::request::*;
use super::scan::Scanner;

impl<'a> Request<'a> {
    /// `None` if the packet has a known name and malformed arguments.
    pub(crate) fn parse(packet: &'a [u8]) -> Option<Self> {
        let mut scan = Scanner(packet);
        let request = match packet.first() {
            Some(b'q' | b'Q' | b'v' | b'j') => named(&mut scan)?,
            Some(_) => lettered(&mut scan)?,
            None => Self::Unknown,
        };
        (request == Self::Unknown || scan.is_empty()).then_some(request)
    }
}

/// The oldest packets have a name of one character.
fn lettered<'a>(scan: &mut Scanner<'a>) -> Option<Request<'a>> {
    use Request as R;
    let letter = scan.byte()?;
    let registers =
        |request, scan: &mut Scanner<'_>| Some(R::Registers(request, scan.thread_suffix()?));
    Some(match letter {
        0x03 => R::Control(Control::Break),
        b'!' => R::Setup(Setup::Extended),
        b'?' => R::Control(Control::StopReason),
        b'A' => R::Control(Control::Arguments(parse_host::arguments(scan)?)),
        b'c' | b'C' | b's' | b'S' => {
            let motion = if letter | 0x20 == b's' { Motion::ONE_STEP } else { Motion::Continue };
            let signal = if letter.is_ascii_uppercase() { scan.number()? } else { 0 };
            scan.skip(";");
            let from = if scan.is_empty() { None } else { Some(scan.address()?) };
            R::Control(Control::ResumeSelected { motion, signal, from })
        }
        b'D' => R::Control(Control::Detach(if scan.skip(";") { Some(scan.pid()?) } else { None })),
        b'g' => registers(Registers::ReadAll, scan)?,
        b'G' => registers(Registers::WriteAll(scan.hex()?), scan)?,
        b'H' if scan.skip("g") => R::Setup(Setup::SelectThread(scan.threads()?)),
        b'H' if scan.skip("c") => R::Setup(Setup::SelectResumed(scan.threads()?)),
        b'I' => R::Control(Control::Input(scan.hex()?)),
        b'k' => R::Control(Control::KillAll),
        b'm' | b'x' => {
            // lldb has been known to write the prefix.
            scan.skip("0x");
            let (address, length) = (scan.address()?, scan.expect(",")?.number()?);
            R::Memory(Memory::Read { address, length, binary: letter == b'x' })
        }
        b'M' | b'X' => {
            let (address, length) = (scan.address()?, scan.expect(",")?.number::<usize>()?);
            scan.expect(":")?;
            let bytes = if letter == b'M' { scan.hex() } else { scan.binary() };
            R::Memory(Memory::Write(address, bytes.filter(|bytes| bytes.len() == length)?))
        }
        b'p' => registers(Registers::Read(scan.number()?), scan)?,
        b'P' => registers(Registers::Write(scan.number()?, scan.expect("=")?.hex()?), scan)?,
        b'R' => scan.flag().map(|_| R::Control(Control::Restart))?,
        b'T' => R::Query(Query::IsAlive(scan.threads()?)),
        b'Z' | b'z' => breakpoint(scan, letter == b'Z')?,
        b'_' if scan.skip("M") => {
            let size = scan.number()?;
            scan.expect(",")?;
            let letters = [("r", libc::PROT_READ), ("w", libc::PROT_WRITE), ("x", libc::PROT_EXEC)];
            let protection =
                letters.iter().filter(|(it, _)| scan.skip(it)).map(|(_, bit)| bit).sum();
            R::Memory(Memory::Allocate { size, protection })
        }
        b'_' if scan.skip("m") => R::Memory(Memory::Free(scan.address()?)),
        _ => R::Unknown,
    })
}

fn named<'a>(scan: &mut Scanner<'a>) -> Option<Request<'a>> {
    use Request as R;
    if scan.skip("qThreadStopInfo") {
        return Some(R::Query(Query::ThreadStop(scan.threads()?)));
    }
    let Some(name) = scan.until(":;,") else { return Some(R::Unknown) };
    if name == "QSaveRegisterState" {
        return Some(R::Registers(Registers::Save, scan.thread_suffix()?));
    }
    scan.byte();
    Some(match name {
        "qSupported" => R::Setup(Setup::Supported(scan.list(|scan| scan.until(";"))?)),
        "vCont?" => R::Setup(Setup::ResumeActions),
        "QNonStop" => R::Setup(Setup::NonStop(scan.flag()?)),
        "QThreadEvents" => R::Setup(Setup::ThreadEvents(scan.flag()?)),
        "QThreadOptions" => R::Setup(Setup::ThreadOptions(scan.list(thread_options)?)),
        "QPassSignals" => R::Setup(Setup::PassSignals(scan.list(Scanner::number)?)),
        "QProgramSignals" => R::Setup(Setup::ProgramSignals(scan.list(Scanner::number)?)),
        "QCatchSyscalls" => R::Setup(Setup::CatchSyscalls(match scan.flag()? {
            false => Syscalls::None,
            true if scan.skip(";") => Syscalls::Only(scan.list(Scanner::number)?),
            true => Syscalls::All,
        })),
        "QEnableErrorStrings" => R::Setup(Setup::ErrorStrings),
        "QThreadSuffixSupported"
        | "QListThreadsInStopReply"
        | "QSetDetachOnError"
        | "QLaunchArch"
        | "qVAttachOrWaitSupported"
        | "qSymbol" => {
            scan.rest();
            R::Setup(Setup::Courtesy)
        }

        "vCont" => R::Control(Control::Resume(scan.list(resume).filter(|it| !it.is_empty())?)),
        "vCtrlC" => R::Control(Control::Interrupt),
        "vStopped" => R::Control(Control::NextStop),
        "vRun" => {
            // Not a `list`: the last argument may be empty.
            let mut words = vec![scan.hex_string()?];
            while scan.skip(";") {
                words.push(scan.hex_string()?);
            }
            R::Control(Control::Run(words))
        }
        "qLaunchSuccess" => R::Control(Control::LaunchSuccess),
        "vAttach" => R::Control(Control::Attach(scan.pid()?)),
        "vAttachName" => by_name(scan, AttachTo::Running)?,
        "vAttachWait" => by_name(scan, AttachTo::Next)?,
        "vAttachOrWait" => by_name(scan, AttachTo::RunningOrNext)?,
        "vKill" => R::Control(Control::Kill(scan.pid()?)),
        "qRcmd" => R::Control(Control::Monitor(String::from_utf8(scan.hex()?).ok()?)),

        "qCRC" => R::Memory(Memory::Checksum(scan.address()?, scan.expect(",")?.number()?)),
        "qSearch" if scan.skip("memory:") => R::Memory(Memory::Search {
            address: scan.address()?,
            length: scan.expect(";")?.number()?,
            pattern: scan.expect(";")?.binary().filter(|pattern| !pattern.is_empty())?,
        }),
        "qMemoryRegionInfo" if scan.is_empty() => R::Setup(Setup::Courtesy),
        "qMemoryRegionInfo" => R::Memory(Memory::Region(scan.address()?)),
        "QRestoreRegisterState" => {
            R::Registers(Registers::Restore(scan.decimal()?), scan.thread_suffix()?)
        }

        "qC" => R::Query(Query::CurrentThread),
        "qfThreadInfo" => R::Query(Query::FirstThreads),
        "qsThreadInfo" => R::Query(Query::MoreThreads),
        "jThreadsInfo" => R::Query(Query::AllThreadStops),
        "qAttached" if scan.is_empty() => R::Query(Query::Attached(None)),
        "qAttached" => R::Query(Query::Attached(Some(scan.pid()?))),
        "qProcessInfo" => R::Query(Query::Process),
        "qExecAndArgs" => R::Query(Query::Command),
        "qSaveCore" => {
            R::Query(Query::SaveCore(scan.list(|scan| scan.expect("path-hint:")?.path())?.pop()))
        }
        "qGetTLSAddr" => R::Query(Query::ThreadLocal {
            thread: scan.threads()?,
            offset: scan.expect(",")?.number()?,
            link_map: scan.expect(",")?.address()?,
        }),
        "qShlibInfoAddr" => R::Query(Query::DebugPointer),
        "qWatchpointSupportInfo" => R::Query(Query::WatchpointCount),
        "qXfer" => transfer(scan)?,
        _ => parse_host::named(name, scan)?,
    })
}

/// One action of `vCont`.
fn resume(scan: &mut Scanner<'_>) -> Option<(Threads, Resume)> {
    let action = match scan.byte()? {
        b'c' => Resume::Run(Motion::Continue, 0),
        b'C' => Resume::Run(Motion::Continue, scan.number()?),
        b's' => Resume::Run(Motion::ONE_STEP, 0),
        b'S' => Resume::Run(Motion::ONE_STEP, scan.number()?),
        b'r' => Resume::Run(Motion::Step(scan.address()?..scan.expect(",")?.address()?), 0),
        b't' => Resume::Pause,
        _ => return None,
    };
    Some((whose(scan)?, action))
}

fn thread_options(scan: &mut Scanner<'_>) -> Option<(Threads, ThreadOptions)> {
    let options = ThreadOptions::from_bits(scan.number()?)?;
    Some((whose(scan)?, options))
}

/// `:THREADS`, or nothing for all.
fn whose(scan: &mut Scanner<'_>) -> Option<Threads> {
    if scan.skip(":") { scan.threads() } else { Some(Threads::default()) }
}

fn by_name<'a>(scan: &mut Scanner<'a>, wanted: AttachTo) -> Option<Request<'a>> {
    let name = scan.hex_string().filter(|name| !name.is_empty())?;
    Some(Request::Control(Control::AttachByName(name, wanted)))
}

/// `TYPE,ADDRESS,LENGTH`, and to insert one, `[;CONDITIONS][;cmds:PERSIST,COMMANDS]`.
fn breakpoint<'a>(scan: &mut Scanner<'a>, insert: bool) -> Option<Request<'a>> {
    let trigger = match scan.byte()? {
        b'0' => None,
        b'1' => Some(Trigger::Execute),
        b'2' => Some(Trigger::Write),
        b'3' => Some(Trigger::Read),
        b'4' => Some(Trigger::Access),
        _ => return Some(Request::Unknown),
    };
    let (address, length) = (scan.expect(",")?.address()?, scan.expect(",")?.number()?);
    let breakpoint = match trigger {
        None => Breakpoint::Software(address),
        Some(Trigger::Execute) => {
            Breakpoint::Hardware(Watch { trigger: Trigger::Execute, address, length: 1 })
        }
        Some(trigger) => Breakpoint::Hardware(Watch { trigger, address, length }),
    };
    if !insert {
        return Some(Request::Memory(Memory::Remove(breakpoint)));
    }
    let mut actions = Actions { conditions: expressions(scan)?.into(), ..Actions::default() };
    if scan.skip("cmds:") {
        scan.flag()?;
        actions.commands = expressions(scan.expect(",")?)?.into();
    }
    Some(Request::Memory(Memory::Insert(breakpoint, actions)))
}

/// A run of `XLENGTH,HEX`.
fn expressions(scan: &mut Scanner<'_>) -> Option<Vec<Bytecode>> {
    let mut expressions = Vec::new();
    scan.skip(";");
    while scan.skip("X") {
        let length: usize = scan.number()?;
        expressions.push(Bytecode(scan.expect(",")?.hex().filter(|code| code.len() == length)?));
        scan.skip(";");
    }
    Some(expressions)
}

/// `OBJECT:read:ANNEX:OFFSET,LENGTH` or `OBJECT:write:ANNEX:OFFSET:DATA`.
fn transfer<'a>(scan: &mut Scanner<'a>) -> Option<Request<'a>> {
    let object = scan.until(":")?;
    Some(if scan.skip(":read:") {
        let annex = scan.until(":")?;
        let (offset, length) = (scan.expect(":")?.number()?, scan.expect(",")?.number()?);
        Request::Query(Query::Read { object, annex, offset, length })
    } else if object == "siginfo" && scan.skip(":write::") {
        let (offset, bytes) = (scan.number()?, scan.expect(":")?.binary()?);
        Request::Query(Query::WriteSignalInfo { offset, bytes })
    } else {
        Request::Unknown
    })
}
