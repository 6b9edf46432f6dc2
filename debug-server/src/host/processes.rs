//! The machine's processes and users, for choosing one to attach to.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jitscope_debug_target::{Pid, arch};
use regex_lite::Regex;

use super::bytes;
use crate::procfs;
use crate::protocol::Reply;

pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) executable: PathBuf,
    pub(super) arguments: Vec<OsString>,
    pub(super) status: procfs::Status,
}

impl Process {
    pub(super) fn read(pid: Pid) -> Option<Self> {
        let status = procfs::Status::read(pid.leader()).ok()?;
        let executable = procfs::executable(pid.leader()).unwrap_or_default();
        Some(Self { pid, executable, arguments: procfs::arguments(pid), status })
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        procfs::processes().into_iter().filter_map(Self::read)
    }

    /// The ids, under the names that a listing gives them and then those that a session does.
    fn ids(&self) -> [(&'static str, &'static str, u32); 6] {
        let number = |line, column| self.status.number(line, column).unwrap_or(0);
        [
            ("pid", "pid", self.pid.0.cast_unsigned()),
            ("ppid", "parent-pid", number("PPid", 0)),
            ("uid", "real-uid", number("Uid", 0)),
            ("gid", "real-gid", number("Gid", 0)),
            ("euid", "effective-uid", number("Uid", 1)),
            ("egid", "effective-gid", number("Gid", 1)),
        ]
    }

    /// As an entry of lldb's listing, in decimal.
    pub(super) fn describe(&self) -> Reply {
        let ids = self.ids().map(|(name, _, value)| format!("{name}:{value};")).concat();
        let mut reply = Reply::new(ids).hex_field("name", bytes(&self.executable)).text("args:");
        for (index, argument) in self.arguments.iter().enumerate() {
            reply = reply.text(if index > 0 { "-" } else { "" }).hex(argument.as_bytes());
        }
        reply.text(';').hex_field("triple", arch::host().triple)
    }

    fn name(&self) -> &OsStr {
        self.executable.file_name().unwrap_or_default()
    }

    /// Whether a debugger could attach to it: not the server, a zombie or a kernel thread.
    fn is_candidate(&self) -> bool {
        self.pid.0.cast_unsigned() != std::process::id() && !self.arguments.is_empty()
    }

    fn matches(&self, filters: &[(String, String)]) -> bool {
        let filter = |key: &str| filters.iter().find(|it| it.0 == key).map(|it| it.1.as_str());
        let ids_match = self.ids().iter().all(|(key, _, value)| {
            filter(if *key == "ppid" { "parent_pid" } else { key })
                .is_none_or(|it| it == value.to_string())
        });
        let (name, user) = (self.name().to_string_lossy(), rustix::process::getuid().as_raw());
        let name_matches = filter("name").is_none_or(|wanted| match filter("name_match") {
            Some("starts_with") => name.starts_with(wanted),
            Some("ends_with") => name.ends_with(wanted),
            Some("contains") => name.contains(wanted),
            Some("regex") => Regex::new(wanted).is_ok_and(|pattern| pattern.is_match(&name)),
            _ => name == wanted || self.executable.as_os_str() == wanted,
        });
        let is_visible = user == 0
            || filter("all_users") == Some("1")
            || self.status.number("Uid", 0) == Some(user);
        ids_match && name_matches && is_visible
    }
}

/// The process that lldb is debugging, in hex. It need not be one of this machine's.
pub(crate) fn describe_inferior(pid: Pid) -> Reply {
    let ids = Process::read(pid).map_or(format!("pid:{:x};", pid.0), |process| {
        process.ids().map(|(_, name, value)| format!("{name}:{value:x};")).concat()
    });
    Reply::new(ids)
        .hex_field("triple", arch::host().triple)
        .text("ostype:linux;endian:little;ptrsize:8;")
}

pub(super) fn matching(filters: &[(String, String)]) -> Vec<Process> {
    Process::all().filter(|process| process.is_candidate() && process.matches(filters)).collect()
}

/// The processes that run a program of this name or path.
pub(crate) fn find_by_name(name: &OsStr) -> Vec<Pid> {
    let filters = [("name".to_owned(), name.to_string_lossy().into_owned())];
    // A client that waits for a process has this done a hundred times a second.
    let could_match =
        |pid: &Pid| procfs::executable(pid.leader()).is_ok_and(|it| it.ends_with(name));
    let found = procfs::processes().into_iter().filter(could_match).filter_map(Process::read);
    found.filter(|it| it.is_candidate() && it.matches(&filters)).map(|it| it.pid).collect()
}

/// Watches for a new process of some name. Only root can have the kernel announce one.
pub(crate) struct ProcessWaiter {
    name: OsString,
    others: Vec<Pid>,
    pub(crate) next_look: Instant,
}

impl ProcessWaiter {
    pub(crate) fn new(name: OsString, others: &[Pid]) -> Self {
        Self { name, others: others.into(), next_look: Instant::now() }
    }

    pub(crate) fn look(&mut self) -> Option<Pid> {
        (Instant::now() >= self.next_look).then_some(())?;
        let found = find_by_name(&self.name).into_iter().find(|pid| !self.others.contains(pid));
        self.next_look = Instant::now() + Duration::from_millis(10);
        found
    }
}

pub(super) fn user_name(id: u32) -> Option<String> {
    name_in("/etc/passwd", id)
}

pub(super) fn group_name(id: u32) -> Option<String> {
    name_in("/etc/group", id)
}

pub(crate) fn user_id(name: &str) -> Option<u32> {
    accounts("/etc/passwd").into_iter().find(|(found, _)| found == name).map(|(_, id)| id)
}

fn name_in(file: &str, id: u32) -> Option<String> {
    accounts(file).into_iter().find(|(_, found)| *found == id).map(|(name, _)| name)
}

/// Reads the file itself, because a name service may take seconds to answer.
fn accounts(file: &str) -> Vec<(String, u32)> {
    let account = |line: &str| {
        let mut fields = line.split(':');
        Some((fields.next()?.to_owned(), fields.nth(1)?.parse().ok()?))
    };
    fs::read_to_string(file).unwrap_or_default().lines().filter_map(account).collect()
}
