//! The tables that the kernel keeps for the whole machine. One that it lacks is empty.

use std::fs;
use std::net::IpAddr;

use jitscope_debug_target::Pid;

use super::row::{Row, row, short_name};
use crate::host::processes::{Process, group_name, user_name};

/// A column's title, its place on the kernel's line, and how to word it.
type Column = (&'static str, usize, fn(&str) -> Option<String>);

#[rustfmt::skip]
const SHARED_MEMORY: &[Column] = &[
    ("key", 0, plain), ("shmid", 1, plain), ("permissions", 2, plain), ("size", 3, plain),
    ("creator command", 4, command), ("last op. command", 5, command), ("num attached", 6, plain),
    ("user", 7, user), ("group", 8, group), ("creator user", 9, user), ("creator group", 10, group),
    ("last shmat() time", 11, time), ("last shmdt() time", 12, time), ("last shmctl() time", 13, time),
];

#[rustfmt::skip]
const SEMAPHORES: &[Column] = &[
    ("key", 0, plain), ("semid", 1, plain), ("permissions", 2, plain), ("num semaphores", 3, plain),
    ("user", 4, user), ("group", 5, group), ("creator user", 6, user), ("creator group", 7, group),
    ("last semop() time", 8, time), ("last semctl() time", 9, time),
];

#[rustfmt::skip]
const MESSAGE_QUEUES: &[Column] = &[
    ("key", 0, plain), ("msqid", 1, plain), ("permissions", 2, plain), ("num used bytes", 3, plain),
    ("num messages", 4, plain), ("last msgsnd() command", 5, command), ("last msgrcv() command", 6, command),
    ("user", 7, user), ("group", 8, group), ("creator user", 9, user), ("creator group", 10, group),
    ("last msgsnd() time", 11, time), ("last msgrcv() time", 12, time), ("last msgctl() time", 13, time),
];

#[rustfmt::skip]
const MODULES: &[Column] = &[
    ("name", 0, plain), ("size", 1, plain), ("num uses", 2, plain), ("dependencies", 3, plain),
    ("status", 4, plain), ("address", 5, plain),
];

#[rustfmt::skip]
const SOCKETS: &[Column] = &[
    ("local address", 1, address), ("local port", 1, port), ("remote address", 2, address),
    ("remote port", 2, port), ("state", 3, state), ("user", 7, user),
];

pub(super) fn shared_memory() -> Vec<Row> {
    table("sysvipc/shm", 1, SHARED_MEMORY)
}

pub(super) fn semaphores() -> Vec<Row> {
    table("sysvipc/sem", 1, SEMAPHORES)
}

pub(super) fn message_queues() -> Vec<Row> {
    table("sysvipc/msg", 1, MESSAGE_QUEUES)
}

pub(super) fn modules() -> Vec<Row> {
    table("modules", 0, MODULES)
}

pub(super) fn sockets() -> Vec<Row> {
    let kinds = [
        ("net/tcp", "INET", "STREAM"),
        ("net/udp", "INET", "DGRAM"),
        ("net/tcp6", "INET6", "STREAM"),
        ("net/udp6", "INET6", "DGRAM"),
    ];
    let of_kind = |(file, family, protocol): (_, &str, &str)| {
        let kind = row([("family", family.into()), ("protocol", protocol.into())]);
        table(file, 1, SOCKETS).into_iter().map(move |socket| [socket, kind.clone()].concat())
    };
    kinds.into_iter().flat_map(of_kind).collect()
}

pub(super) fn cpus() -> Vec<Row> {
    let column =
        |line: &str| line.split_once(':').map(|it| (it.0.trim().into(), it.1.trim().into()));
    let text = read("cpuinfo");
    let rows = text.split("\n\n").map(|cpu| cpu.lines().filter_map(column).collect::<Row>());
    rows.filter(|row| !row.is_empty()).collect()
}

fn read(file: &str) -> String {
    fs::read_to_string(format!("/proc/{file}")).unwrap_or_default()
}

/// A row for each line after the `headings`. A word that has no better form stays as it is.
fn table(file: &str, headings: usize, columns: &[Column]) -> Vec<Row> {
    let to_row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let cell = |&(title, place, reword): &Column| {
            let word = words.get(place).copied().unwrap_or_default();
            (title.to_owned(), reword(word).unwrap_or_else(|| word.to_owned()))
        };
        columns.iter().map(cell).collect()
    };
    read(file).lines().skip(headings).map(to_row).collect()
}

fn plain(_: &str) -> Option<String> {
    None
}

fn command(pid: &str) -> Option<String> {
    Process::read(Pid(pid.parse().ok()?)).as_ref().map(short_name)
}

fn user(id: &str) -> Option<String> {
    user_name(id.parse().ok()?)
}

fn group(id: &str) -> Option<String> {
    group_name(id.parse().ok()?)
}

/// As `date -d` takes it.
fn time(seconds: &str) -> Option<String> {
    Some(if seconds == "0" { String::new() } else { format!("@{seconds}") })
}

/// From `ADDRESS:PORT`. The kernel writes each four bytes of the address as a number.
fn address(endpoint: &str) -> Option<String> {
    let number = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let words = endpoint.split_once(':')?.0.as_bytes().chunks(8).map(number);
    let bytes = words.map(|word| word.map(u32::to_ne_bytes)).collect::<Option<Vec<_>>>()?.concat();
    let short = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    Some(short.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?.to_string())
}

fn port(endpoint: &str) -> Option<String> {
    Some(u16::from_str_radix(endpoint.split_once(':')?.1, 16).ok()?.to_string())
}

fn state(number: &str) -> Option<String> {
    const STATES: &str = "UNKNOWN ESTABLISHED SYN_SENT SYN_RECV FIN_WAIT1 FIN_WAIT2 TIME_WAIT \
        CLOSE CLOSE_WAIT LAST_ACK LISTEN CLOSING";
    STATES.split(' ').nth(usize::from_str_radix(number, 16).ok()?).map(str::to_owned)
}
