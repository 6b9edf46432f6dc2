//! The accelerator target: a debug server for a process that has libraries and nothing else.
//!
//! Clients need a thread and a program counter before they will look at libraries, so there is one
//! thread, whose registers are unavailable. Whatever would need a GPU is refused. To continue is to
//! wait until the code objects change.
//!
//! It claims to be the server's kind of machine even to a client that knows GPUs. LLDB 23 accepts an `amdgpu`
//! target, but then aborts at the first stop unless the user has told it the model beforehand.

use std::io;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};

use super::bell::Bell;
use super::libraries::Libraries;
use super::library_info::{self, Told};
use super::state::Accelerator;
use crate::arch;
use crate::event::Motion;
use crate::host::Files;
use crate::ids::NO_PROCESS;
use crate::protocol::{
    Control, HostQuery, Link, Memory, PACKET_SIZE, Query, Registers, Reply, Request, Resume, Setup,
};

const REFUSAL: &str = "the accelerator target only shows code objects, and cannot reach the GPU";

struct CodeObjectTarget {
    accelerator: Accelerator,
    libraries: Libraries,
    told: Told,
    files: Files,
    /// The library list that the client is reading in pieces.
    list: String,
    /// Told by its asking for error strings.
    is_lldb: bool,
    running: bool,
    dismissed: bool,
}

/// Serves one client until it leaves or `bell` is closed.
pub(super) fn serve(mut link: Link, accelerator: Accelerator, bell: &Bell) -> io::Result<()> {
    let mut target = CodeObjectTarget {
        accelerator,
        libraries: Libraries::new()?,
        told: Told::default(),
        files: Files::default(),
        list: String::new(),
        is_lldb: false,
        running: false,
        dismissed: false,
    };
    loop {
        while let Some(packet) = link.next() {
            target.answer(&packet).inspect(|reply| link.send(reply));
        }
        if let Some(stop) = target.stop_if_due() {
            link.send(&stop);
        }
        if target.dismissed || link.is_closed() || bell.is_closed() {
            return Ok(());
        }
        let mut interests = [link.interest(), PollFd::new(bell, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut interests, None))?;
        if interests[0].revents().is_empty() {
            bell.silence();
        } else {
            link.exchange();
        }
    }
}

impl CodeObjectTarget {
    fn stop_if_due(&mut self) -> Option<Reply> {
        let stop = if !self.running {
            return None;
        } else if self.accelerator.has_ended() {
            Reply::new("W00")
        } else if !self.libraries.are(&self.accelerator.loaded()) {
            // A client need not ask for the list, and must not be stopped again for this change.
            self.libraries.list(&self.accelerator.loaded());
            stop_reply(libc::SIGTRAP, "the code objects have changed")
        } else {
            return None;
        };
        self.running = false;
        Some(stop)
    }

    /// `None` if the reply comes later.
    fn answer(&mut self, packet: &[u8]) -> Option<Reply> {
        Some(match Request::parse(packet) {
            Some(Request::Control(request)) => return self.control(request),
            Some(Request::Setup(request)) => self.setup(&request),
            Some(Request::Query(request)) => self.query(&request),
            Some(Request::Host(HostQuery::Info)) => machine(),
            Some(Request::File(request)) => self.files.answer(request, Path::new("/")),
            Some(Request::Registers(Registers::ReadAll | Registers::Read(_), _))
                if !self.is_lldb =>
            {
                // gdb shows this as unavailable, and lldb would make up a value.
                Reply::new("xx".repeat(8))
            }
            Some(Request::Memory(Memory::Region(_) | Memory::Allocate { .. })) => Reply::default(),
            Some(Request::Memory(_) | Request::Registers(..)) | None => self.refusal(),
            Some(_) => match packet {
                b"qRegisterInfo0" => Reply::new(
                    "name:pc;bitsize:64;offset:0;encoding:uint;format:hex;set:General;generic:pc;",
                ),
                _ => match packet.strip_prefix(library_info::LIBRARY_INFO) {
                    Some(text) => library_info::reply(self.told.answer(text, &self.accelerator)),
                    None => Reply::default(),
                },
            },
        })
    }

    fn refusal(&self) -> Reply {
        if self.is_lldb { Reply::error().text(';').hex(REFUSAL) } else { Reply::error() }
    }

    fn setup(&mut self, request: &Setup) -> Reply {
        match request {
            Setup::Supported(_) => Reply::new(format_args!(
                "PacketSize={PACKET_SIZE:x};QStartNoAckMode+;qXfer:features:read+;\
                 qXfer:libraries-svr4:read+"
            )),
            Setup::ErrorStrings => {
                self.is_lldb = true;
                Reply::ok()
            }
            Setup::SelectThread(_) | Setup::SelectResumed(_) | Setup::Extended => Reply::ok(),
            _ => Reply::default(),
        }
    }

    fn control(&mut self, request: Control) -> Option<Reply> {
        let continues = |(_, how): &(_, Resume)| matches!(how, Resume::Run(Motion::Continue, _));
        match request {
            Control::StopReason => return Some(stop_reply(libc::SIGTRAP, "code objects only")),
            Control::ResumeSelected { motion: Motion::Continue, from: None, .. } => {
                self.running = true;
            }
            Control::Resume(actions) if actions.iter().all(continues) => self.running = true,
            Control::Break => {
                return std::mem::take(&mut self.running)
                    .then(|| stop_reply(libc::SIGINT, "interrupted"));
            }
            // The native program is not this client's to end.
            Control::Detach(_) | Control::Kill(_) | Control::KillAll => {
                self.dismissed = true;
                return Some(Reply::new(if request == Control::KillAll { "X09" } else { "OK" }));
            }
            // lldb takes an error here for a lost connection.
            Control::ResumeSelected { .. } | Control::Resume(_) if self.is_lldb => {
                return Some(stop_reply(libc::SIGTRAP, REFUSAL).text("reason:exception;"));
            }
            _ => return Some(self.refusal()),
        }
        None
    }

    fn query(&mut self, request: &Query) -> Reply {
        match *request {
            Query::CurrentThread => Reply::new("QC1"),
            Query::FirstThreads => Reply::new("m1"),
            Query::MoreThreads => Reply::new("l"),
            Query::IsAlive(_) => Reply::ok(),
            Query::Attached(_) => Reply::new("1"),
            Query::Process => machine().text(format_args!("pid:{:x};", NO_PROCESS.0)),
            Query::Read { object: "features", offset, length, .. } => {
                Reply::chunk(arch::host().bare_description.as_bytes(), offset, length)
            }
            Query::Read { object: "libraries-svr4", offset, length, .. } => {
                if offset == 0 {
                    self.list = self.libraries.list(&self.accelerator.loaded());
                }
                Reply::chunk(self.list.as_bytes(), offset, length)
            }
            _ => Reply::default(),
        }
    }
}

fn machine() -> Reply {
    Reply::new("endian:little;ptrsize:8;").hex_field("triple", arch::host().triple)
}

/// Every stop has the client read the libraries again. lldb shows `why` in place of the signal.
fn stop_reply(signal: i32, why: &str) -> Reply {
    Reply::new(format_args!("T{signal:02x}thread:1;library:;")).hex_field("description", why)
}
