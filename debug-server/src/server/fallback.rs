//! Handing lldb on to its own lldb-server, for a program that this server cannot debug.
//!
//! lldb starts its server before it names the program. So the packets up to that one are kept. If
//! the program is a 32-bit one, lldb-server is sent them, and from then on bytes are only copied.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use object::elf;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::procfs;
use crate::protocol::{Control, Decoder, Frame, LaunchSetting, Request, encode};

pub(super) const WARNING: &str =
    "jitscope cannot serve a 32-bit program, so this is a plain lldb session";

pub(super) enum Fallback {
    /// lldb has named no program yet.
    Undecided {
        packets: Vec<Vec<u8>>,
        /// The variables that no program gets.
        private: Vec<OsString>,
    },
    Unneeded,
    Needed(Handover),
}

/// What lldb has said.
pub(super) struct Handover {
    /// The packets that have been answered.
    answered: Vec<Vec<u8>>,
    /// The one that launches the program or attaches to it.
    start: Vec<u8>,
}

impl Fallback {
    /// Looks at a packet, and says whether lldb-server is to answer it.
    pub(super) fn takes(&mut self, packet: &[u8]) -> bool {
        let Self::Undecided { packets, private } = self else { return false };
        let program = match Request::parse(packet) {
            Some(Request::Launch(LaunchSetting::SetVariable(name, _)))
                if private.contains(&name) =>
            {
                return false;
            }
            Some(Request::Control(Control::Run(words) | Control::Arguments(words))) => {
                words.first().map(PathBuf::from)
            }
            Some(Request::Control(Control::Attach(pid))) => Some(procfs::path(pid.leader(), "exe")),
            Some(Request::Control(Control::AttachByName(..))) => None,
            _ => {
                packets.push(packet.into());
                return false;
            }
        };
        let is_taken = program.is_some_and(|path| is_32_bit(&path));
        *self = if is_taken {
            Self::Needed(Handover { answered: std::mem::take(packets), start: packet.into() })
        } else {
            Self::Unneeded
        };
        is_taken
    }
}

impl Handover {
    /// Has lldb-server serve `lldb`, and returns when it has ended.
    pub(super) fn perform(self, lldb: OwnedFd) -> io::Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut command = Command::new(lldb_server());
        command.args(["gdbserver", "--native-regs", &format!("--fd={}", theirs.as_raw_fd())]);
        let mut server = command.spawn()?;
        drop(theirs);
        let outcome = self.replay(&ours).and_then(|()| join(&lldb.into(), &ours));
        drop(ours);
        server.wait().and(outcome)
    }

    fn replay(&self, mut server: &UnixStream) -> io::Result<()> {
        let mut replies = Decoder::default();
        // The link answers this one by itself, so it is not among the packets.
        server.write_all(b"+")?;
        send(server, b"QStartNoAckMode")?;
        skip_reply(server, &mut replies)?;
        server.write_all(b"+")?;
        for packet in &self.answered {
            send(server, packet)?;
            skip_reply(server, &mut replies)?;
        }
        send(server, &self.start)
    }
}

fn is_32_bit(program: &Path) -> bool {
    let mut start = [0; elf::ELFMAG.len() + 1];
    // Opening a pipe could block.
    program.is_file()
        && File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.starts_with(&elf::ELFMAG)
        && start.ends_with(&[elf::ELFCLASS32.0])
}

/// The one that came with the lldb that started this process, or else the one in `PATH`.
fn lldb_server() -> PathBuf {
    const NAME: &str = "lldb-server";
    let lldb = fs::read_link(format!("/proc/{}/exe", parent_id())).ok();
    lldb.map(|it| it.with_file_name(NAME)).filter(|it| it.is_file()).unwrap_or(NAME.into())
}

fn send(mut server: &UnixStream, packet: &[u8]) -> io::Result<()> {
    let mut frame = Vec::new();
    encode(b'$', packet, &mut frame);
    server.write_all(&frame)
}

fn skip_reply(mut server: &UnixStream, replies: &mut Decoder) -> io::Result<()> {
    let mut block = [0; 1024];
    loop {
        match replies.next() {
            Some(Frame::Packet(_)) => return Ok(()),
            Some(_) => return Err(io::Error::other("lldb-server's reply is damaged")),
            None => match server.read(&mut block)? {
                0 => return Err(io::Error::other("lldb-server has ended")),
                length => replies.push(&block[..length]),
            },
        }
    }
}

/// Copies in both directions until either side leaves.
fn join(lldb: &UnixStream, server: &UnixStream) -> io::Result<()> {
    lldb.set_nonblocking(false)?;
    let copy = |mut from: &UnixStream, mut to: &UnixStream| {
        // An error too means only that one of them has gone.
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(lldb, server))?;
        copy(server, lldb);
        Ok(())
    })
}
