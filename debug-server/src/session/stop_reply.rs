//! Telling the client why a thread stopped, along with what it is about to ask for.
//!
//! Both clients take registers from a stop reply, which saves gdb the packet of all registers.
//! lldb also takes memory, so it gets the top of the stack and the chain of frame pointers, which
//! is most of what a backtrace reads.

use serde_json::{Value, json};

use super::{Client, DisabledPacket, Session};
use crate::host::bytes;
use crate::ids::{Address, Pid, Signal, ThreadId};
use crate::procfs;
use crate::protocol::Reply;
use crate::sys::signals::Exit;
use crate::target::{Inferior, Reason, Result, Stop, Trigger};
use crate::x86_64::{EXPEDITED, FRAME_REGISTERS, General, RED_ZONE};

/// How much of the stack above its pointer lldb is sent.
const STACK_BYTES: usize = 1024;
/// How many frame records beyond that.
const FRAME_RECORDS: usize = 16;

impl Session {
    pub(super) fn stop_reply(&mut self, stop: &Stop) -> Reply {
        let (thread, reason) = (stop.thread, &stop.reason);
        let status = |exit| match exit {
            Exit::Code(code) => ('W', code),
            Exit::Signal(signal) => ('X', self.client.numbering().encode(signal)),
        };
        match *reason {
            Reason::Exited(exit) => {
                let ((letter, number), pid) = (status(exit), thread.pid.0);
                let reply = Reply::new(letter).hex([number]);
                let multiprocess = self.features.multiprocess;
                return if multiprocess {
                    reply.text(format_args!(";process:{pid:x}"))
                } else {
                    reply
                };
            }
            Reason::ThreadExited(exit) => {
                return Reply::new('w').hex([status(exit).1]).text(';').text(self.name_of(thread));
            }
            Reason::NoneRunning => return Reply::new('N'),
            Reason::Breakpoint(address) if self.client == Client::Gdb && !self.features.swbreak => {
                // Such a client backs up the program counter itself.
                let _ = self.move_thread(thread, address + 1);
            }
            _ => {}
        }
        if self.disabled.contains(&DisabledPacket::DetailedStop) {
            return Reply::new('S').hex([self.signal_number(reason)]);
        }
        let mut reply = Reply::new('T').hex([self.signal_number(reason)]);
        reply = self.add_reason(reply, stop);
        if !self.disabled.contains(&DisabledPacket::ThreadInStop) {
            reply = reply.text(format_args!("thread:{};", self.name_of(thread)));
        }
        let Ok(inferior) = self.target.inferior(thread.pid) else { return reply };
        let Ok(general) = inferior.general(thread.tid) else { return reply };
        // In a long run of steps gdb looks only at the frame, and reading the rest would slow it.
        let is_step = *reason == Reason::Step && self.client == Client::Gdb;
        let is_brief = std::mem::replace(&mut self.is_only_stepping, is_step) && is_step;
        let numbers = EXPEDITED.filter(|number| !is_brief || FRAME_REGISTERS.contains(number));
        // After `exec` gdb does not yet know what registers the new program has.
        if !matches!(reason, Reason::Exec(_)) || self.client == Client::Lldb {
            for (number, value) in numbers.filter_map(|it| Some((it, general.bytes(it)?))) {
                reply = reply.hex([number as u8]).hex_field("", value);
            }
        }
        if self.client == Client::Lldb {
            add_for_lldb(reply, inferior, stop, &general)
        } else {
            reply
        }
    }

    pub(super) fn move_thread(&mut self, thread: ThreadId, pc: Address) -> Result<()> {
        let inferior = self.target.inferior(thread.pid)?;
        let mut general = inferior.general(thread.tid)?;
        general.set_pc(pc);
        inferior.set_general(thread.tid, general)
    }

    fn signal_number(&self, reason: &Reason) -> u8 {
        self.client.numbering().encode(match (reason, self.client) {
            (Reason::Paused, _) => return 0,
            (Reason::Signal(signal), _) => *signal,
            (Reason::Interrupted | Reason::Started, Client::Lldb) => Signal::STOP,
            (Reason::Interrupted, Client::Gdb) => Signal::INT,
            _ => Signal::TRAP,
        })
    }

    fn add_reason(&self, reply: Reply, stop: &Stop) -> Reply {
        let child = |pid: Pid| self.name_of(ThreadId::leader_of(pid));
        let (features, is_gdb) = (&self.features, self.client == Client::Gdb);
        reply.text(match stop.reason {
            Reason::Fork(pid) => format!("fork:{};", child(pid)),
            Reason::Vfork(pid) => format!("vfork:{};", child(pid)),
            _ if !is_gdb => String::new(),
            Reason::VforkDone => "vforkdone:;".to_owned(),
            Reason::Breakpoint(_) if features.swbreak => "swbreak:;".to_owned(),
            Reason::Hardware(watch) => match watch.trigger {
                Trigger::Execute => (if features.hwbreak { "hwbreak:;" } else { "" }).to_owned(),
                _ => format!("watch:{:x};", watch.address.0),
            },
            Reason::SyscallEntry(number) => format!("syscall_entry:{number:x};"),
            Reason::SyscallReturn(number) => format!("syscall_return:{number:x};"),
            Reason::ThreadCreated => "create:;".to_owned(),
            Reason::Exec(ref path) if features.exec_events => {
                Reply::default().hex_field("exec", bytes(path)).bytes().escape_ascii().to_string()
            }
            _ => String::new(),
        })
    }

    /// `jThreadsInfo`: every thread's stop in one packet.
    pub(super) fn all_thread_stops(&mut self) -> Result<Reply> {
        let hex = |bytes: &[u8]| Reply::default().hex(bytes).bytes().escape_ascii().to_string();
        let mut threads = Vec::new();
        for thread in self.inferior()?.thread_ids() {
            let Some(reason) = self.inferior()?.stop_reason(thread.tid) else { continue };
            let mut entry = json!({ "tid": thread.tid.0, "signal": self.signal_number(&reason) });
            let inferior = self.inferior()?;
            if let Some((name, _)) = procfs::name_and_core(thread.tid) {
                entry["name"] = name.into();
            }
            if let Ok(general) = inferior.general(thread.tid) {
                let value =
                    |number: usize| Some((number.to_string(), hex(general.bytes(number)?).into()));
                // These replace the ones from the stop reply, so the thread that stopped needs them all.
                let numbers =
                    EXPEDITED.filter(|it| reason != Reason::Paused || FRAME_REGISTERS.contains(it));
                entry["registers"] = Value::Object(numbers.filter_map(value).collect());
            }
            if let Some((name, description)) = lldb_reason(inferior, &Stop { thread, reason }) {
                entry["reason"] = name.into();
                if let Some(description) = description {
                    entry["description"] = description.into();
                }
            }
            threads.push(entry);
        }
        Ok(Reply::default().binary(Value::Array(threads).to_string()))
    }
}

fn add_for_lldb(
    mut reply: Reply,
    inferior: &mut Inferior,
    stop: &Stop,
    general: &General,
) -> Reply {
    if let Some((name, _)) = procfs::name_and_core(stop.thread.tid) {
        reply = reply.hex_field("hexname", name);
    }
    let tids: Vec<_> = inferior.thread_ids().iter().map(|thread| thread.tid).collect();
    let list = |numbers: Vec<u64>| {
        numbers.iter().map(|it| format!("{it:x}")).collect::<Vec<_>>().join(",")
    };
    reply = reply
        .text(format_args!("threads:{};", list(tids.iter().map(|tid| tid.0 as u64).collect())));
    let pcs: Result<_> = tids.iter().map(|&tid| Ok(inferior.general(tid)?.pc().0)).collect();
    if let Ok(pcs) = pcs {
        reply = reply.text(format_args!("thread-pcs:{};", list(pcs)));
    }
    if let Some((name, description)) = lldb_reason(inferior, stop) {
        reply = reply.text(format_args!("reason:{name};"));
        if let Some(description) = description {
            reply = reply.hex_field("description", description);
        }
    }
    for (address, bytes) in stack_pieces(inferior, general) {
        reply = reply.text(format_args!("memory:{address}=")).hex(bytes).text(';');
    }
    reply
}

/// lldb's word for a reason, and the text that goes with it.
fn lldb_reason(inferior: &mut Inferior, stop: &Stop) -> Option<(&'static str, Option<String>)> {
    Some(match stop.reason {
        Reason::Paused => return None,
        Reason::Step => ("trace", None),
        Reason::Breakpoint(_) => ("breakpoint", None),
        Reason::Hardware(watch) if watch.trigger == Trigger::Execute => ("breakpoint", None),
        Reason::Hardware(watch) => ("watchpoint", Some(watch.address.0.to_string())),
        Reason::Fork(child) => ("fork", Some(format!("{child} {child}"))),
        Reason::Vfork(child) => ("vfork", Some(format!("{child} {child}"))),
        Reason::VforkDone => ("vforkdone", None),
        Reason::Exec(_) => ("exec", None),
        Reason::Signal(signal) => ("signal", describe_fault(inferior, stop.thread, signal)),
        _ => ("signal", None),
    })
}

/// lldb shows the cause and address of a fault only if the server words them.
fn describe_fault(inferior: &mut Inferior, thread: ThreadId, signal: Signal) -> Option<String> {
    let info = inferior.signal_info(thread.tid).ok()?;
    let cause = match (signal.0, info.code()) {
        (libc::SIGSEGV, 1) => "SIGSEGV: address not mapped to object",
        (libc::SIGSEGV, 2) => "SIGSEGV: invalid permissions for mapped object",
        (libc::SIGBUS, 1) => "SIGBUS: illegal alignment",
        (libc::SIGBUS, 2) => "SIGBUS: illegal address",
        (libc::SIGFPE, 1) => "SIGFPE: integer divide by zero",
        (libc::SIGILL, 1 | 2) => "SIGILL: illegal instruction",
        _ => return None,
    };
    Some(format!("signal {cause} (fault address={:#x})", info.address()))
}

fn stack_pieces(inferior: &Inferior, general: &General) -> Vec<(Address, Vec<u8>)> {
    let start = general.sp() - RED_ZONE;
    let mut top = vec![0; RED_ZONE as usize + STACK_BYTES];
    let length = inferior.read_some(start, &mut top);
    top.truncate(length);
    let mut pieces = vec![(start, top)];
    // A frame record is the caller's frame pointer and the return address. In code without frame
    // pointers the chain soon fails to climb.
    let (mut below, mut frame) = (start, general.frame_pointer());
    for _ in 0..4 * FRAME_RECORDS {
        let Ok(record) = inferior.read_array::<16>(frame) else { break };
        if frame <= below || pieces.len() > FRAME_RECORDS {
            break;
        } else if frame >= start + length as u64 {
            pieces.push((frame, record.to_vec()));
        }
        (below, frame) = (frame, Address(u64::from_ne_bytes(record.as_chunks().0[0])));
    }
    pieces.retain(|(_, bytes)| !bytes.is_empty());
    pieces
}
