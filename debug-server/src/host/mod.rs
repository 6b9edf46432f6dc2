//! The machine as one connection sees it: its files, its processes, and how to start a program.
//!
//! The working directory is a value here. Several clients share the server's process, so none of
//! them may `chdir` it.

mod files;
mod launch;
mod osdata;
mod processes;
mod terminal;

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitscope_debug_target::arch;
use object::Object;

pub(crate) use files::Files;
pub(crate) use launch::{Launch, Launcher};
pub(crate) use osdata::osdata;
use processes::Process;
pub(crate) use processes::{ProcessWaiter, describe_inferior, find_by_name, user_id};
pub(crate) use terminal::{Console, Terminal};

use crate::protocol::{self, Reply};

pub(crate) struct Host {
    pub(crate) launcher: Launcher,
    pub(crate) files: Files,
    /// The rest of a listing of processes.
    listing: VecDeque<Process>,
}

impl Host {
    pub(crate) fn new(launcher: Launcher) -> Self {
        Self { launcher, files: Files::default(), listing: VecDeque::new() }
    }

    pub(crate) fn answer(&mut self, request: protocol::HostQuery) -> Reply {
        use protocol::HostQuery as H;
        let name = |name: Option<String>| name.map(|name| Reply::default().hex(name));
        let reply = match request {
            H::Info => Some(info()),
            H::Echo(number) => Some(Reply::new(format_args!("qEcho:{number}"))),
            H::Directory => Some(Reply::default().hex(bytes(&self.launcher.directory()))),
            H::Process(pid) => Process::read(pid).map(|process| process.describe()),
            H::FirstProcess(filters) => {
                self.listing = processes::matching(&filters).into();
                self.listing.pop_front().map(|process| process.describe())
            }
            H::NextProcess => self.listing.pop_front().map(|process| process.describe()),
            H::UserName(id) => name(processes::user_name(id)),
            H::GroupName(id) => name(processes::group_name(id)),
            H::Module(path) => module(&self.launcher.directory().join(path)),
            H::Complete { start, only_directories } => self.complete(&start, only_directories),
        };
        reply.unwrap_or_else(Reply::error)
    }

    /// The paths that begin with `start`.
    fn complete(&self, start: &Path, only_directories: bool) -> Option<Reply> {
        let split = bytes(start).iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
        let (folder, prefix) = bytes(start).split_at(split);
        let entries = fs::read_dir(self.launcher.directory().join(OsStr::from_bytes(folder)));
        let mut reply = Reply::new('M');
        let mut separator = "";
        for entry in entries.ok()?.flatten() {
            let (name, is_directory) = (PathBuf::from(entry.file_name()), entry.path().is_dir());
            if bytes(&name).starts_with(prefix) && (is_directory || !only_directories) {
                let end = if is_directory { "/" } else { "" };
                reply = reply.text(separator).hex(folder).hex(bytes(&name)).hex(end);
                separator = ",";
            }
        }
        Some(reply)
    }
}

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Makes text safe inside an XML element or attribute.
pub(crate) fn xml_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => {
                escaped += &format!("&#{};", u32::from(character));
            }
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

pub(crate) fn info() -> Reply {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers = release.split(|it: char| !it.is_ascii_digit() && it != '.').next();
    let version: Vec<_> = numbers.unwrap_or_default().split('.').take(3).collect();
    let when = if arch::host().watches_before_access { "before" } else { "after" };
    Reply::new(format_args!("ptrsize:8;endian:little;watchpoint_exceptions_received:{when};"))
        .text(format_args!("os_version:{};", version.join(".")))
        .hex_field("triple", arch::host().triple)
        .hex_field("os_build", system.release().to_bytes())
        .hex_field("os_kernel", system.version().to_bytes())
        .hex_field("hostname", system.nodename().to_bytes())
}

/// What lldb needs to find an ELF file in its cache, or to fetch it.
fn module(path: &Path) -> Option<Reply> {
    let size = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let cache = object::ReadCache::new(fs::File::open(path).ok()?);
    let elf = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&cache).ok()?;
    let id = Reply::default().hex(elf.build_id().ok()??);
    let reply =
        Reply::default().hex_field("uuid", id.bytes()).hex_field("triple", arch::host().triple);
    Some(
        reply
            .hex_field("file_path", bytes(path))
            .text(format_args!("file_offset:0;file_size:{size:x};")),
    )
}
