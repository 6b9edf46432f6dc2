//! Serving a gdb that traces the program itself, through the [shim](jitscope_gdb_shim) inside it.
//!
//! gdb keeps its native target, so all that has nothing to do with JIT code is exactly as it is
//! without jitscope, and as fast. The shim asks about the stops and reads that may have to do with it.

mod connection;
mod interfaces;
mod process;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Duration;

use jitscope_debug_target::{Address, Client, Log, Pid, Tid};
use jitscope_engines::{Exec, Launches};
use jitscope_gdb_shim::wire::{Reply, Request, Verdict};
use jitscope_inspect::repack::repack;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Signal, getppid, kill_process};

use self::connection::Connection;
use self::process::{PATIENCE, Process};
use crate::burst::poll_in_burst;
use crate::client::{ClientConfig, JitMode};
use crate::monitor::jit_command;
use crate::script::{Question, Script};
use crate::synthetic::{self, SymbolFile};

pub use jitscope_gdb_shim::LIBRARY as SHIM;

/// Where the memory starts that only the server has.
pub const SYNTHETIC_MEMORY: Address = synthetic::RENDEZVOUS;

/// While the user can give commands, code is held back only until the engine pauses for this long.
const LULL: Duration = Duration::from_millis(50);

/// What runs out if gdb asks nothing more.
#[derive(Clone, Copy)]
enum Timer {
    Lull,
    Patience,
}

/// A library that gives gdb a rendezvous to watch, where a program has only perf files.
pub fn synthetic_library() -> io::Result<File> {
    Ok(SymbolFile::with_rendezvous()?.into())
}

/// Answers the `shim` until gdb has gone.
pub fn serve(shim: UnixStream, script: UnixStream, warn: fn(&str)) -> io::Result<()> {
    let script = Rc::new(Script::new(script));
    let client = ClientConfig {
        client: Client::Gdb,
        mode: JitMode::Merge,
        script: Some(Rc::clone(&script)),
        connect_url: None,
        log: Rc::new(Log::new(Box::new(warn))),
        has_reader: Cell::new(false),
    };
    let mut server = Server {
        client: Rc::new(client),
        processes: BTreeMap::new(),
        launches: Launches::from_environment(),
        symbol_files: Vec::new(),
    };
    let mut shim = Connection::new(shim);
    let mut timer = None;
    let mut has_hidden = false;
    while !script.is_closed() {
        let mut ready = [PollFd::new(&shim, PollFlags::IN), PollFd::new(&*script, PollFlags::IN)];
        let timeout = match timer {
            Some(Timer::Lull) if script.state().takes_commands => Timespec::try_from(LULL).ok(),
            Some(Timer::Patience) => Timespec::try_from(PATIENCE).ok(),
            _ => None,
        };
        let count = poll_in_burst(&mut ready, timeout.as_ref(), std::mem::take(&mut has_hidden))?;
        let [has_request, has_message] = ready.map(|it| !it.revents().is_empty());
        match timer.take_if(|_| count == 0) {
            Some(Timer::Lull) => server.processes.values().for_each(Process::interrupt_engine),
            // A gdb that waits without its event loop then asks again.
            Some(Timer::Patience) => _ = getppid().map(|gdb| kill_process(gdb, Signal::CHILD)),
            None => {}
        }
        // What the script said came before whatever request has arrived with it.
        if has_message {
            script.receive();
            script.answer(|question| server.answer_script(question));
            if script.is_waiting() {
                server.processes.values_mut().for_each(Process::interrupt_if_urgent);
                script.acknowledge();
            }
        }
        if has_request {
            let Some((request, memory)) = shim.receive()? else { break };
            let reply = server.answer(request, memory);
            timer = match reply.verdict {
                Verdict::Wait => Some(Timer::Patience),
                _ => server.processes.values().any(Process::is_holding).then_some(Timer::Lull),
            };
            has_hidden = matches!(reply.verdict, Verdict::Skip { .. } | Verdict::StepOver { .. });
            shim.send(reply)?;
        }
    }
    Ok(())
}

struct Server {
    client: Rc<ClientConfig>,
    processes: BTreeMap<Pid, Process>,
    launches: Launches,
    /// Those of the cores that gdb has opened.
    symbol_files: Vec<SymbolFile>,
}

impl Server {
    fn answer_script(&mut self, question: Question) -> Option<String> {
        match question {
            Question::Monitor(line) => jit_command(&line, &mut self.processes, Process::parts),
            Question::Core { core, program } => {
                let warn = |text: &dyn Display| self.client.warn(&text.to_string());
                let found =
                    repack(&core, program.as_deref(), None).inspect_err(|it| warn(it)).ok()?;
                found.warnings.iter().for_each(|it| warn(it));
                let file = SymbolFile::new(found.perf?.bytes()).inspect_err(|it| warn(it)).ok()?;
                Some(self.symbol_files.push_mut(file).path().display().to_string())
            }
            Question::Dumped(pid) => {
                self.launches.keep_files(Pid(pid));
                None
            }
        }
    }

    /// A process that cannot be read is left to gdb.
    fn answer(&mut self, request: Request, memory: Option<File>) -> Reply {
        let mut reply = Reply::default();
        let is_only_process = self.processes.len() == 1;
        match request {
            Request::Started(pid) => {
                let process = memory.and_then(|it| Process::start(Pid(pid), it, &self.client));
                self.processes.remove(&Pid(pid));
                self.processes.extend(process.map(|it| (Pid(pid), it)));
            }
            Request::Executed { pid, position, is_launch } => {
                let (pid, pc, sp) = (Pid(pid), Address(position.pc), Address(position.sp));
                if memory.is_some_and(|memory| {
                    self.launches.executed(&Exec { pid, memory: &memory, pc, sp, is_launch })
                }) {
                    reply.verdict = Verdict::Resume;
                }
            }
            Request::Forked { parent, child } => {
                self.launches.forked(Pid(parent), Pid(child));
                let parent = self.processes.get(&Pid(parent)).zip(memory);
                let process = parent.and_then(|(parent, memory)| parent.fork(Pid(child), memory));
                self.processes.extend(process.map(|it| (Pid(child), it)));
            }
            Request::Dumped(pid) => self.launches.keep_files(Pid(pid)),
            Request::Ended(pid) => {
                self.processes.remove(&Pid(pid));
                self.launches.ended(Pid(pid));
            }
            Request::Called { pid, tid, stops } => {
                if let Some(process) = self.processes.get_mut(&Pid(pid)) {
                    process.called(Tid(tid), stops);
                }
            }
            Request::ReaderLoaded => {
                self.client.has_reader.set(true);
                self.processes.values_mut().for_each(Process::expect_walk);
            }
            Request::Stopped(stop) => {
                let process = self.processes.get_mut(&Pid(stop.pid));
                reply.verdict =
                    process.map(|it| it.judge(&stop, is_only_process)).unwrap_or_default();
            }
            Request::Selected { pid, tid, position } => {
                if let Some(process) = self.processes.get_mut(&Pid(pid)) {
                    process.select(tid, position);
                }
            }
            Request::ReadDescriptor { pid, rendezvous } => {
                let process = self.processes.get_mut(&Pid(pid));
                reply.bytes = process
                    .and_then(|it| it.descriptor(rendezvous.map(Address)))
                    .unwrap_or_default();
            }
            Request::Read { pid, address } => {
                reply.bytes = self
                    .processes
                    .get(&Pid(pid))
                    .map(|it| it.read(Address(address)))
                    .unwrap_or_default();
            }
            Request::Unwritable { pid, address } => {
                if let Some(process) = self.processes.get_mut(&Pid(pid)) {
                    process.breakpoint_failed(Address(address));
                }
            }
        }
        self.processes.values().for_each(|process| process.describe(&mut reply));
        self.launches.take_notices().iter().for_each(|line| self.client.say(line));
        reply.wants_forks = self.launches.has_files();
        reply.has_warned =
            self.client.script.as_ref().is_some_and(|script| script.take_has_warned());
        reply
    }
}
