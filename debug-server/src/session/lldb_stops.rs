//! What lldb is told of a stop beyond what gdb is.
//!
//! lldb also takes memory from a stop reply, so it gets the top of the stack and the chain of frame
//! pointers, which is most of what a backtrace reads.

use jitscope_debug_target::{
    Address, Error, Pid, Reason, Result, Signal, Stop, Target, ThreadId, Trigger,
};
use serde_json::{Value, json};

use super::Session;
use crate::protocol::Reply;

/// How much of the stack above its pointer lldb is sent.
const STACK_BYTES: usize = 1024;
/// How many frame records beyond that.
const FRAME_RECORDS: usize = 16;

impl Session {
    /// `jThreadsInfo`: every thread's stop in one packet.
    pub(super) fn all_thread_stops(&mut self) -> Result<Reply> {
        let hex = |bytes: &[u8]| Reply::default().hex(bytes).bytes().escape_ascii().to_string();
        let (pid, cpu) = (self.process()?, self.cpu());
        let mut threads = Vec::new();
        for thread in self.threads_of(pid) {
            let Some(reason) = self.target.stop_reason(thread) else { continue };
            let mut entry = self.stop_as_json(&Stop { thread, reason: reason.clone() });
            if let Some((name, _)) = self.target.name_and_core(thread) {
                entry["name"] = name.into();
            }
            if let Ok(values) = self.target.registers(thread, cpu.expedited.clone()) {
                // These replace the ones from the stop reply, so the thread that stopped needs them all.
                let registers = (cpu.expedited.clone().zip(values))
                    .filter(|&(number, _)| reason != Reason::Paused || cpu.starts_unwinding(number))
                    .filter(|(_, value)| !value.is_empty())
                    .map(|(number, value)| (number.to_string(), hex(&value).into()));
                entry["registers"] = Value::Object(registers.collect());
            }
            threads.push(entry);
        }
        Ok(Reply::default().binary(Value::Array(threads).to_string()))
    }

    fn stop_as_json(&mut self, stop: &Stop) -> Value {
        let mut entry =
            json!({ "tid": stop.thread.tid.0, "signal": self.signal_number(&stop.reason) });
        if let Some((name, description)) = lldb_reason(&mut self.target, stop) {
            entry["reason"] = name.into();
            if let Some(description) = description {
                entry["description"] = description.into();
            }
        }
        entry
    }

    /// What concerns the whole process.
    pub(super) fn add_process_for_lldb(&mut self, mut reply: Reply, pid: Pid) -> Reply {
        let threads = self.threads_of(pid);
        // Without this, lldb asks each thread why it has stopped, at every step. It takes one that
        // is left out to have executed the breakpoint that it is at, so none is.
        if threads.len() > 1 {
            let stop = |&thread: &ThreadId| {
                let reason = self.target.stop_reason(thread)?;
                Some(self.stop_as_json(&Stop { thread, reason }))
            };
            let stops = Value::Array(threads.iter().filter_map(stop).collect());
            reply = reply.hex_field("jstopinfo", stops.to_string());
        }
        let target: &mut dyn Target = &mut self.target;
        let tids: Vec<_> = threads.iter().map(|thread| format!("{:x}", thread.tid.0)).collect();
        reply = reply.text(format_args!("threads:{};", tids.join(",")));
        let pc = |&thread: &ThreadId| {
            Ok(format!("{:x}", target.pointer(thread, target.cpu(thread.into()).pc)?.0))
        };
        if let Ok(pcs) = threads.iter().map(pc).collect::<Result<Vec<_>>>() {
            reply = reply.text(format_args!("thread-pcs:{};", pcs.join(",")));
        }
        // Only a Unix process has a loader, from which lldb would learn to read the libraries.
        if target.system().is_none() { reply.text("library:;") } else { reply }
    }

    pub(super) fn add_for_lldb(&mut self, mut reply: Reply, stop: &Stop) -> Reply {
        let target: &mut dyn Target = &mut self.target;
        if let Some((name, _)) = target.name_and_core(stop.thread) {
            reply = reply.hex_field("hexname", name);
        }
        if let Some((name, description)) = lldb_reason(target, stop) {
            reply = reply.text(format_args!("reason:{name};"));
            if let Some(description) = description {
                reply = reply.hex_field("description", description);
            }
        }
        for (address, bytes) in stack_pieces(target, stop.thread).unwrap_or_default() {
            reply = reply.text(format_args!("memory:{address}=")).hex(bytes).text(';');
        }
        reply
    }

    /// A stop that shows the user why a resume was refused.
    pub(super) fn refusal_as_stop(&mut self, error: &Error) -> Result<Reply> {
        let thread = self.thread(None)?;
        let reply = Reply::new('T').hex([self.signal_number(&Reason::Step)]);
        let reply = reply.text(format_args!("thread:{};reason:exception;", self.name_of(thread)));
        Ok(reply.hex_field("description", error.to_string()))
    }

    fn threads_of(&mut self, pid: Pid) -> Vec<ThreadId> {
        self.target.threads().into_iter().filter(|thread| thread.pid == pid).collect()
    }
}

/// lldb's word for a reason, and the text that goes with it.
fn lldb_reason(target: &mut dyn Target, stop: &Stop) -> Option<(&'static str, Option<String>)> {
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
        Reason::LibrariesChanged => ("signal", Some("the libraries have changed".to_owned())),
        Reason::Signal(signal) => {
            let exception = target.exception(stop.thread);
            ("signal", exception.or_else(|| describe_fault(target, stop.thread, signal)))
        }
        _ => ("signal", None),
    })
}

/// lldb shows the cause and address of a fault only if the server words them.
fn describe_fault(target: &mut dyn Target, thread: ThreadId, signal: Signal) -> Option<String> {
    let info = target.system()?.signal_info(thread).ok()?;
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

fn stack_pieces(target: &mut dyn Target, thread: ThreadId) -> Result<Vec<(Address, Vec<u8>)>> {
    let cpu = target.cpu(thread.into());
    let start = target.pointer(thread, cpu.sp)? - cpu.red_zone;
    let mut top = vec![0; cpu.red_zone as usize + STACK_BYTES];
    let length = target.read(thread, start, &mut top);
    top.truncate(length);
    let mut pieces = vec![(start, top)];
    // A frame record is the caller's frame pointer and the return address. In code without frame
    // pointers the chain soon fails to climb.
    let (mut below, mut frame) = (start, target.pointer(thread, cpu.frame_pointer)?);
    for _ in 0..4 * FRAME_RECORDS {
        let mut record = [0; 16];
        let is_readable = target.read(thread, frame, &mut record) == record.len();
        if !is_readable || frame <= below || pieces.len() > FRAME_RECORDS {
            break;
        } else if frame >= start + length as u64 {
            pieces.push((frame, record.to_vec()));
        }
        (below, frame) = (frame, Address(u64::from_le_bytes(record.as_chunks().0[0])));
    }
    pieces.retain(|(_, bytes)| !bytes.is_empty());
    Ok(pieces)
}
