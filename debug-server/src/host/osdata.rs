//! The tables behind gdb's `info os`, from which its front ends list processes to attach to.

use std::ffi::OsStr;
use std::fs;

use super::processes::{Process, user_name};
use super::xml_text;
use crate::ids::{Pid, Tid};
use crate::procfs;

type Rows = Vec<Vec<(&'static str, String)>>;

/// Each table's name, what it lists, its title, and how to make a process's rows of it.
type Table = (&'static str, &'static str, &'static str, fn(&Process) -> Rows);

const TABLES: [Table; 4] = [
    ("files", "file descriptors", "File descriptors", files),
    ("processes", "processes", "Processes", processes),
    ("procgroups", "process groups", "Process groups", groups),
    ("threads", "threads", "Threads", threads),
];

/// One table as XML, or for an empty name the list of tables.
pub(crate) fn osdata(name: &str) -> Option<String> {
    let rows: Rows = if name.is_empty() {
        let describe = |&(name, what, title, _): &Table| {
            let description = format!("Listing of all {what}");
            vec![("Type", name.into()), ("Description", description), ("Title", title.into())]
        };
        TABLES.iter().map(describe).collect()
    } else {
        let (.., rows) = TABLES.iter().find(|table| table.0 == name)?;
        Process::all().flat_map(|process| rows(&process)).collect()
    };
    let mut xml = format!("<osdata type=\"{}\">", if name.is_empty() { "types" } else { name });
    for row in rows {
        let column = |(name, text): &(_, String)| {
            format!("<column name=\"{name}\">{}</column>", xml_text(text))
        };
        xml += &format!("<item>{}</item>", row.iter().map(column).collect::<String>());
    }
    Some(xml + "</osdata>")
}

fn short_name(process: &Process) -> String {
    process.status.text("Name").unwrap_or_default().to_owned()
}

fn command_line(process: &Process) -> String {
    match process.arguments.join(OsStr::new(" ")) {
        line if line.is_empty() => format!("[{}]", short_name(process)),
        line => line.to_string_lossy().into_owned(),
    }
}

/// Each thread and the core that it last ran on.
fn cores(process: &Process) -> impl Iterator<Item = (Tid, u32)> {
    procfs::threads(process.pid)
        .into_iter()
        .filter_map(|tid| Some((tid, procfs::name_and_core(tid)?.1)))
}

fn processes(process: &Process) -> Rows {
    let user = process.status.number("Uid", 0).unwrap_or(0);
    let cores: std::collections::BTreeSet<_> = cores(process).map(|(_, core)| core).collect();
    vec![vec![
        ("pid", process.pid.to_string()),
        ("user", user_name(user).unwrap_or_else(|| user.to_string())),
        ("command", command_line(process)),
        ("cores", cores.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
    ]]
}

fn groups(process: &Process) -> Rows {
    let group = process.status.number("NSpgid", 0).unwrap_or(0);
    let leader = Process::read(Pid(group.cast_signed()));
    vec![vec![
        ("pgid", group.to_string()),
        ("leader command", leader.as_ref().map(short_name).unwrap_or_default()),
        ("pid", process.pid.to_string()),
        ("command line", command_line(process)),
    ]]
}

fn threads(process: &Process) -> Rows {
    let row = |(tid, core): (Tid, u32)| {
        row_of(process, [("tid", tid.to_string()), ("core", core.to_string())])
    };
    cores(process).map(row).collect()
}

fn files(process: &Process) -> Rows {
    let folder = procfs::path(process.pid.leader(), "fd");
    let row = |number: i32| {
        let name = fs::read_link(folder.join(number.to_string())).ok()?.display().to_string();
        Some(row_of(process, [("file descriptor", number.to_string()), ("name", name)]))
    };
    procfs::numbered_entries(&folder).filter_map(row).collect()
}

fn row_of(process: &Process, more: [(&'static str, String); 2]) -> Vec<(&'static str, String)> {
    [[("pid", process.pid.to_string()), ("command", short_name(process))], more].concat()
}
