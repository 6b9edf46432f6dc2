//! The messages between the shim and the server, which are built together.
//!
//! The shim asks and the server answers. A message is a count of 64-bit words, and then those.

use std::fs;
use std::io::{self, Read};

pub type Tid = i32;
pub type Pid = i32;

/// Where a thread is. `link` is its link register, or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub pc: u64,
    pub sp: u64,
    pub link: u64,
}

/// Where a thread is, unless it is running. The kernel says without stopping it.
pub fn position_if_still(pid: Pid, tid: Tid) -> Option<Position> {
    let line = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let mut numbers =
        line.trim_end().rsplit(" 0x").map(|digits| u64::from_str_radix(digits, 16).ok());
    Some(Position { pc: numbers.next()??, sp: numbers.next()??, link: 0 })
}

/// A stop that gdb has yet to hear of, of a thread that it had told to continue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub pid: Pid,
    pub tid: Tid,
    /// After a breakpoint, the program counter is that breakpoint's.
    pub position: Position,
    pub is_breakpoint: bool,
    /// The signal that the thread is about to take, or zero.
    pub signal: i32,
    pub fault_address: u64,
    /// Whether gdb must be given an entry, so that it inserts again a breakpoint that has been lost.
    pub has_lost_breakpoint: bool,
    pub freedom: Freedom,
    /// Whether the server has been asked about this stop before.
    pub is_repeat: bool,
    /// The process's other threads that are asleep or stopped, if the server has asked for them.
    pub others: Vec<(Tid, Position)>,
}

/// How much can be done behind gdb's back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    /// It may be about to show the user a stop, so the thread must not seem to be elsewhere.
    None,
    /// It has dealt with every stop that it was given.
    Announce,
    /// It also has every thread running freely, so new code can be held back.
    Hide,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A program has been launched or attached to, or has replaced another. Its memory file comes
    /// with this, since only its tracer may be able to open that.
    Started(Pid),
    /// So does the child's.
    Forked {
        parent: Pid,
        child: Pid,
    },
    /// A process has executed a program, and is at its first instruction. A memory file that can be
    /// written comes with this.
    Executed {
        pid: Pid,
        position: Position,
        is_launch: bool,
    },
    /// It has made a core as it died.
    Dumped(Pid),
    Ended(Pid),
    Stopped(Stop),
    /// A thread is at a system call, which is the last of so many stops for them.
    Called {
        pid: Pid,
        tid: Tid,
        stops: u32,
    },
    /// The user has given a command that may keep pointers to this thread's frames.
    Selected {
        pid: Pid,
        tid: Tid,
        position: Position,
    },
    /// gdb has loaded a plug-in that reads entries, and will walk the lists again.
    ReaderLoaded,
    /// gdb is reading a descriptor, perhaps for a thread that is at a `rendezvous`.
    ReadDescriptor {
        pid: Pid,
        rendezvous: Option<u64>,
    },
    /// It is reading memory that only the server has.
    Read {
        pid: Pid,
        address: u64,
    },
    /// It has failed to write a breakpoint.
    Unwritable {
        pid: Pid,
        address: u64,
    },
}

/// What is to become of a stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    Report,
    /// Resume the thread from here, past its breakpoint.
    Skip { pc: u64, sp: u64 },
    /// Resume it, after a step with this code in place of its breakpoint.
    StepOver { original: u32 },
    /// Report a stop at this rendezvous first, and then ask again.
    Announce(u64),
    /// Ask again once gdb's event loop has run.
    Wait,
    /// Resume it, with its signal if it has one.
    Resume,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub verdict: Verdict,
    /// Whether any process has had JIT code.
    pub has_code: bool,
    /// Whether the server needs to hear of every stop, and not only of those at a rendezvous.
    pub wants_every_stop: bool,
    /// Whether it needs to know where threads are.
    pub wants_stacks: bool,
    /// Whether it needs to hear of every fork at once.
    pub wants_forks: bool,
    /// Whether a breakpoint is waiting for code that an engine may only write of in a file.
    pub wants_calls: bool,
    /// A process for which gdb must be given a rendezvous to watch, since it has none.
    pub wants_library: Option<Pid>,
    /// Whether the script has been sent a warning for the user.
    pub has_warned: bool,
    /// Each rendezvous of any process, and its descriptor.
    pub interfaces: Vec<[u64; 2]>,
    /// What was read. A descriptor is followed by the entry that it names, or is left out if the
    /// program's own will do.
    pub bytes: Vec<u8>,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let thread = |tid: Tid, Position { pc, sp, link }| [tid as u64, pc, sp, link];
        let words = match *self {
            Self::Started(pid) => vec![0, pid as u64],
            Self::Forked { parent, child } => vec![1, parent as u64, child as u64],
            Self::Ended(pid) => vec![2, pid as u64],
            Self::Stopped(ref stop) => {
                let head = [
                    3,
                    stop.pid as u64,
                    stop.freedom as u64,
                    stop.signal as u64,
                    stop.fault_address,
                ];
                let flags =
                    [stop.is_breakpoint, stop.is_repeat, stop.has_lost_breakpoint].map(u64::from);
                let threads = [(stop.tid, stop.position)].into_iter().chain(stop.others.clone());
                let threads = threads.flat_map(|(tid, position)| thread(tid, position));
                head.into_iter().chain(flags).chain(threads).collect()
            }
            Self::Selected { pid, tid, position } => {
                [&[4, pid as u64], &thread(tid, position)[..]].concat()
            }
            Self::ReaderLoaded => vec![5],
            Self::ReadDescriptor { pid, rendezvous } => {
                vec![6, pid as u64, rendezvous.unwrap_or(0)]
            }
            Self::Read { pid, address } => vec![7, pid as u64, address],
            Self::Unwritable { pid, address } => vec![8, pid as u64, address],
            Self::Executed { pid, position, is_launch } => {
                [&[9, is_launch.into()], &thread(pid, position)[..]].concat()
            }
            Self::Dumped(pid) => vec![10, pid as u64],
            Self::Called { pid, tid, stops } => vec![11, pid as u64, tid as u64, stops.into()],
        };
        frame(&words)
    }

    pub fn decode(words: &[u64]) -> Option<Self> {
        let thread = |&[tid, pc, sp, link]: &[u64; 4]| (tid as Tid, Position { pc, sp, link });
        Some(match *words {
            [0, pid] => Self::Started(pid as Pid),
            [1, parent, child] => Self::Forked { parent: parent as Pid, child: child as Pid },
            [2, pid] => Self::Ended(pid as Pid),
            [
                3,
                pid,
                freedom,
                signal,
                fault_address,
                is_breakpoint,
                is_repeat,
                has_lost,
                ref threads @ ..,
            ] => {
                let mut threads = threads.as_chunks().0.iter().map(thread);
                let (tid, position) = threads.next()?;
                Self::Stopped(Stop {
                    pid: pid as Pid,
                    tid,
                    position,
                    is_breakpoint: is_breakpoint != 0,
                    signal: signal as i32,
                    fault_address,
                    has_lost_breakpoint: has_lost != 0,
                    freedom: *[Freedom::None, Freedom::Announce, Freedom::Hide]
                        .get(freedom as usize)?,
                    is_repeat: is_repeat != 0,
                    others: threads.collect(),
                })
            }
            [4, pid, ref rest @ ..] => {
                let (tid, position) = thread(rest.first_chunk()?);
                Self::Selected { pid: pid as Pid, tid, position }
            }
            [5] => Self::ReaderLoaded,
            [6, pid, at] => {
                Self::ReadDescriptor { pid: pid as Pid, rendezvous: (at != 0).then_some(at) }
            }
            [7, pid, address] => Self::Read { pid: pid as Pid, address },
            [8, pid, address] => Self::Unwritable { pid: pid as Pid, address },
            [9, is_launch, ref rest @ ..] => {
                let (pid, position) = thread(rest.first_chunk()?);
                Self::Executed { pid, position, is_launch: is_launch != 0 }
            }
            [10, pid] => Self::Dumped(pid as Pid),
            [11, pid, tid, stops] => {
                Self::Called { pid: pid as Pid, tid: tid as Tid, stops: stops as u32 }
            }
            _ => return None,
        })
    }
}

impl Reply {
    fn flags(&mut self) -> [&mut bool; 6] {
        let Self {
            has_code,
            wants_every_stop,
            wants_stacks,
            wants_forks,
            wants_calls,
            has_warned,
            ..
        } = self;
        [has_code, wants_every_stop, wants_stacks, wants_forks, wants_calls, has_warned]
    }

    /// The bytes follow the words.
    pub fn encode(mut self) -> Vec<u8> {
        let verdict = match self.verdict {
            Verdict::Report => [0, 0, 0],
            Verdict::Skip { pc, sp } => [1, pc, sp],
            Verdict::StepOver { original } => [2, original.into(), 0],
            Verdict::Announce(rendezvous) => [3, rendezvous, 0],
            Verdict::Wait => [4, 0, 0],
            Verdict::Resume => [5, 0, 0],
        };
        let flags =
            self.flags().into_iter().zip(0..).map(|(flag, bit)| u64::from(*flag) << bit).sum();
        let library = self.wants_library.unwrap_or(0) as u64;
        let words = [
            &verdict,
            &[flags, library, self.bytes.len() as u64][..],
            self.interfaces.as_flattened(),
        ];
        [frame(&words.concat()), self.bytes].concat()
    }

    pub(crate) fn read(from: &mut impl Read) -> Option<Self> {
        let words = read_words(from).ok()?;
        let (&[kind, first, second, flags, library, length], interfaces) =
            words.split_first_chunk()?;
        let verdict = match kind {
            0 => Verdict::Report,
            1 => Verdict::Skip { pc: first, sp: second },
            2 => Verdict::StepOver { original: first as u32 },
            3 => Verdict::Announce(first),
            4 => Verdict::Wait,
            _ => Verdict::Resume,
        };
        let interfaces = interfaces.as_chunks().0.to_vec();
        let mut reply =
            Self { verdict, interfaces, bytes: vec![0; length as usize], ..Self::default() };
        reply.wants_library = (library != 0).then_some(library as Pid);
        from.read_exact(&mut reply.bytes).ok()?;
        reply.flags().into_iter().zip(0..).for_each(|(flag, bit)| *flag = flags >> bit & 1 != 0);
        Some(reply)
    }
}

fn frame(words: &[u64]) -> Vec<u8> {
    [words.len() as u64].iter().chain(words).flat_map(|word| word.to_ne_bytes()).collect()
}

/// Reads one message.
pub fn read_words(from: &mut impl Read) -> io::Result<Vec<u64>> {
    let mut word = || {
        let mut bytes = [0; size_of::<u64>()];
        from.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
    };
    (0..word()?).map(|_| word()).collect()
}
