//! The connections to the server and to the script, and the processes that the server knows of.

use std::fs::File;
use std::io::BufReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use crate::spin::spin;
use crate::sys;
use crate::wire::{Pid, Reply, Request, Tid, Verdict};

/// Why the script is called. It must not run gdb's commands, since gdb is in the middle of its own work.
#[repr(C)]
pub enum Call {
    /// A stop may be about to be hidden.
    CheckBreakpoints,
    /// gdb must have the synthetic library before it next walks the lists of entries.
    WantLibrary,
    /// A stop is waiting for that library.
    AddLibrary,
    ShowWarnings,
}

/// The process is zero unless the call is about one.
pub type Script = extern "C" fn(Call, Pid);

pub(crate) struct Link {
    /// `None` once the server has gone, after which gdb is on its own.
    socket: Option<BufReader<UnixStream>>,
    pub(crate) server: Pid,
    pub(crate) script: Script,
    /// The server's latest word.
    pub(crate) reply: Reply,
    processes: Vec<Pid>,
    /// The parent and child of each fork that the server has yet to hear of. gdb mostly detaches at once.
    forks: Vec<(Pid, Pid)>,
}

impl Link {
    pub(crate) fn new(socket: UnixStream, server: Pid, script: Script) -> Self {
        let socket = Some(BufReader::new(socket));
        Self {
            socket,
            server,
            script,
            reply: Reply::default(),
            processes: Vec::new(),
            forks: Vec::new(),
        }
    }

    pub(crate) fn ask(&mut self, request: &Request) -> Verdict {
        let mut memory = match *request {
            Request::Started(pid) | Request::Forked { child: pid, .. } => {
                self.processes.retain(|&other| other != pid);
                self.processes.push(pid);
                File::open(format!("/proc/{pid}/mem")).ok()
            }
            Request::Executed { pid, .. } => {
                File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()
            }
            _ => None,
        };
        let reply = self.socket.as_mut().and_then(|socket| {
            let mut unsent = &request.encode()[..];
            while !unsent.is_empty() {
                match sys::send(socket.get_ref().as_fd(), unsent, memory.as_ref().map(File::as_fd))
                {
                    Some(length) => (unsent, memory) = (&unsent[length..], None),
                    None if sys::errno() == sys::EINTR => {}
                    None => return None,
                }
            }
            spin(|| sys::is_readable(socket.get_ref().as_fd()).then_some(()));
            Reply::read(socket)
        });
        self.socket.take_if(|_| reply.is_none());
        self.reply = reply.unwrap_or_default();
        if let Some(pid) = self.reply.wants_library {
            (self.script)(Call::WantLibrary, pid);
        }
        if self.reply.has_warned {
            (self.script)(Call::ShowWarnings, 0);
        }
        self.reply.verdict
    }

    pub(crate) fn forked(&mut self, parent: Pid, child: Pid) {
        self.forks.push((parent, child));
        if self.reply.wants_forks {
            self.introduce_children();
        }
    }

    /// Tells the server of the children that gdb has kept.
    pub(crate) fn introduce_children(&mut self) {
        for (parent, child) in std::mem::take(&mut self.forks) {
            self.ask(&Request::Forked { parent, child });
        }
    }

    pub(crate) fn process_of(&self, tid: Tid) -> Option<Pid> {
        self.processes.iter().copied().find(|&pid| sys::is_in_process(tid, pid))
    }

    /// A thread has ended or been detached. A leader is the last to do either.
    pub(crate) fn forget(&mut self, tid: Tid) {
        self.forks.retain(|&(_, child)| child != tid);
        if self.forks.iter().any(|&(parent, _)| parent == tid) {
            self.introduce_children();
        }
        if self.processes.extract_if(.., |pid| *pid == tid).count() > 0 {
            self.ask(&Request::Ended(tid));
        }
    }

    pub(crate) fn is_rendezvous(&self, address: u64) -> bool {
        self.reply.interfaces.iter().any(|&[rendezvous, _]| rendezvous == address)
    }

    pub(crate) fn is_descriptor(&self, address: u64) -> bool {
        self.reply.interfaces.iter().any(|&[_, descriptor]| descriptor == address)
    }
}
