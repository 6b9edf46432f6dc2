//! The tables that have rows for each process.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;

use jitscope_debug_target::{Pid, Tid};

use super::row::{Row, row, short_name};
use crate::host::processes::{Process, user_name};
use crate::procfs;

pub(super) fn processes() -> Vec<Row> {
    let describe = |process: Process| {
        let user = process.status.number("Uid", 0).unwrap_or(0);
        let cores: BTreeSet<_> = cores(process.pid).map(|(_, core)| core).collect();
        row([
            ("pid", process.pid.to_string()),
            ("user", user_name(user).unwrap_or_else(|| user.to_string())),
            ("command", command_line(&process)),
            ("cores", cores.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
        ])
    };
    Process::all().map(describe).collect()
}

pub(super) fn groups() -> Vec<Row> {
    let describe = |process: Process| {
        let group = process.status.number("NSpgid", 0).unwrap_or(0);
        let leader = Process::read(Pid(group.cast_signed()));
        row([
            ("pgid", group.to_string()),
            ("leader command", leader.as_ref().map(short_name).unwrap_or_default()),
            ("pid", process.pid.to_string()),
            ("command line", command_line(&process)),
        ])
    };
    Process::all().map(describe).collect()
}

pub(super) fn threads() -> Vec<Row> {
    let columns =
        |(tid, core): (Tid, u32)| row([("tid", tid.to_string()), ("core", core.to_string())]);
    for_each_process(|pid| cores(pid).map(columns).collect())
}

pub(super) fn files() -> Vec<Row> {
    for_each_process(|pid| {
        let folder = procfs::path(pid.leader(), "fd");
        let columns = |number: i32| {
            let name = fs::read_link(folder.join(number.to_string())).ok()?.display().to_string();
            Some(row([("file descriptor", number.to_string()), ("name", name)]))
        };
        procfs::numbered_entries(&folder).filter_map(columns).collect()
    })
}

/// Starts each of a process's rows with its id and name.
fn for_each_process(rows: impl Fn(Pid) -> Vec<Row>) -> Vec<Row> {
    let with_owner = |process: Process| {
        let owner = row([("pid", process.pid.to_string()), ("command", short_name(&process))]);
        rows(process.pid).into_iter().map(move |rest| [owner.clone(), rest].concat())
    };
    Process::all().flat_map(with_owner).collect()
}

fn command_line(process: &Process) -> String {
    match process.arguments.join(OsStr::new(" ")) {
        line if line.is_empty() => format!("[{}]", short_name(process)),
        line => line.to_string_lossy().into_owned(),
    }
}

/// Each thread and the core that it last ran on.
fn cores(pid: Pid) -> impl Iterator<Item = (Tid, u32)> {
    procfs::threads(pid).into_iter().filter_map(|tid| Some((tid, procfs::name_and_core(tid)?.1)))
}
