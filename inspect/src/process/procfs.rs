//! What `/proc` says about processes and threads. Any of them may be gone by the time it is read.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use jitscope_debug_object::maps::Mapping;
use jitscope_debug_object::{Address, maps};
use rustix::time::{ClockId, clock_gettime};

use super::ids::{Pid, ThreadId, Tid};

/// A file about a thread. Those about its whole process are there too, even if the leader is dead.
pub fn path(tid: Tid, file: &str) -> PathBuf {
    format!("/proc/{tid}/{file}").into()
}

pub fn processes() -> Vec<Pid> {
    numbered_entries(Path::new("/proc")).map(Pid).collect()
}

pub fn threads(pid: Pid) -> Vec<Tid> {
    numbered_entries(&path(pid.leader(), "task")).map(Tid).collect()
}

pub fn numbered_entries(directory: &Path) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn has_thread(thread: ThreadId) -> bool {
    path(thread.pid.leader(), &format!("task/{}", thread.tid)).exists()
}

/// A path that opens the program's file, even if that has been deleted.
pub fn executable(tid: Tid) -> io::Result<PathBuf> {
    let link = path(tid, "exe");
    let name = fs::read_link(&link)?;
    Ok(if name.as_os_str().as_encoded_bytes().ends_with(b" (deleted)") { link } else { name })
}

pub fn arguments(pid: Pid) -> Vec<OsString> {
    words(pid, "cmdline")
}

/// Each `NAME=VALUE` that the program was started with.
pub fn environment(pid: Pid) -> Vec<OsString> {
    words(pid, "environ")
}

fn words(pid: Pid, file: &str) -> Vec<OsString> {
    let line = fs::read(path(pid.leader(), file)).unwrap_or_default();
    let words = line.strip_suffix(&[0]).into_iter().flat_map(|line| line.split(|&byte| byte == 0));
    words.map(|word| OsString::from_vec(word.to_vec())).collect()
}

/// Our path to what a thread calls `name`.
pub fn resolve(tid: Tid, name: &Path) -> PathBuf {
    match name.strip_prefix("/") {
        Ok(absolute) => path(tid, "root").join(absolute),
        Err(_) => path(tid, "cwd").join(name),
    }
}

/// The id of a process in its own namespace.
pub fn own_id(pid: Pid) -> Pid {
    Status::read(pid.leader()).ok().and_then(|status| status.own_id()).unwrap_or(pid)
}

/// The `Name: value` lines of `status`.
pub struct Status(String);

impl Status {
    pub fn read(tid: Tid) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&fs::read(path(tid, "status"))?).into_owned()))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    /// One of the numbers on a line.
    pub fn number(&self, name: &str, column: usize) -> Option<u32> {
        self.text(name)?.split_whitespace().nth(column)?.parse().ok()
    }

    /// A set of signals, with bit 0 for signal 1.
    pub fn signals(&self, name: &str) -> u64 {
        self.text(name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or_default()
    }

    pub fn process(&self) -> Option<Pid> {
        self.number("Tgid", 0).map(|pid| Pid(pid.cast_signed()))
    }

    pub(crate) fn own_id(&self) -> Option<Pid> {
        self.text("NStgid")?.split_whitespace().next_back()?.parse().ok().map(Pid)
    }

    pub fn is_zombie(&self) -> bool {
        self.text("State").is_some_and(|state| state.starts_with('Z'))
    }
}

/// A thread's name, and the core that it last ran on.
pub fn name_and_core(tid: Tid) -> Option<(String, u32)> {
    // The `stat` beside `task` would add up all threads, which is slow when there are many.
    let file = path(tid, &format!("task/{tid}/stat"));
    // Debuggers ask at every stop, and one read is half the calls that `fs::read` makes.
    let mut line = [0; 1024];
    let length = fs::File::open(file).ok()?.read(&mut line).ok()?;
    let line = String::from_utf8_lossy(&line[..length]);
    let (name, fields) = line.split_once('(')?.1.rsplit_once(") ")?;
    Some((name.to_owned(), fields.split(' ').nth(36)?.parse().ok()?))
}

/// Numbers from `stat`, whose fields count from 1.
fn stat_fields<const N: usize>(pid: Pid, numbers: [usize; N]) -> Option<[u64; N]> {
    let line = fs::read(path(pid.leader(), "stat")).ok()?;
    let line = String::from_utf8_lossy(&line);
    // Field 2 is the name, which may have spaces, and ends with `)`.
    let fields = line.rsplit_once(") ")?.1.split(' ');
    let values = numbers.map(|number| fields.clone().nth(number - 3)?.parse().ok());
    values.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()
}

const PARENT: usize = 4;

pub fn parent(pid: Pid) -> Option<Pid> {
    stat_fields(pid, [PARENT]).map(|[parent]| Pid(parent as i32))
}

/// The flag of a process that has not called exec since it was forked.
pub(super) const PF_FORKNOEXEC: u64 = 0x40;

/// Its parent, if it has that flag.
pub(super) fn forked_from(pid: Pid) -> Option<Pid> {
    const FLAGS: usize = 9;
    let [parent, flags] = stat_fields(pid, [PARENT, FLAGS])?;
    (flags & PF_FORKNOEXEC != 0).then_some(Pid(parent as i32))
}

/// A time shortly before the process started.
pub(crate) fn start_time(pid: Pid) -> Option<SystemTime> {
    // The times of files come from a coarser clock, which lags.
    const SLACK: Duration = Duration::from_millis(20);
    const START_IN_TICKS: usize = 22;
    let [ticks] = stat_fields(pid, [START_IN_TICKS])?;
    let start = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    let (now, uptime) = (SystemTime::now(), clock_gettime(ClockId::Boottime));
    now.checked_sub(Duration::try_from(uptime).ok()?.checked_sub(start)? + SLACK)
}

pub fn mappings(tid: Tid) -> io::Result<Vec<Mapping>> {
    Ok(maps::lines(&fs::read(path(tid, "maps"))?).map(owned).collect())
}

/// The mappings up to the end of the file that holds `address`. The kernel formats only the lines
/// that are read, and a new library is usually below all the others.
pub(crate) fn mappings_through(tid: Tid, address: Address) -> io::Result<Vec<Mapping>> {
    let mut mappings: Vec<Mapping> = Vec::new();
    for line in BufReader::new(fs::File::open(path(tid, "maps"))?).split(b'\n') {
        let Some(mapping) = maps::lines(&line?).next().map(owned) else { continue };
        // A file's segments may have nameless gaps between them.
        let is_named = |mapping: &Mapping| mapping.name.is_absolute();
        if mapping.start > address
            && is_named(&mapping)
            && mappings.iter().rfind(|it| is_named(it)).is_none_or(|it| it.name != mapping.name)
        {
            break;
        }
        mappings.push(mapping);
    }
    Ok(mappings)
}

fn owned(line: maps::Line<'_>) -> Mapping {
    Mapping {
        start: line.range.start,
        end: line.range.end,
        permissions: line.permissions.matches(['r', 'w', 'x']).collect(),
        offset: line.offset,
        name: OsString::from_vec(line.name.into()).into(),
    }
}
