//! Telling the client why a thread stopped, along with what it is about to ask for.
//!
//! Both clients take registers from a stop reply, which saves gdb the packet of all registers.

use jitscope_debug_target::{
    Address, Exit, Pid, Reason, Result, Signal, Stop, Target, ThreadId, Trigger,
};

use super::{DisabledPacket, Session};
use crate::host::bytes;
use crate::protocol::Reply;

impl Session {
    pub(super) fn stop_reply(&mut self, stop: &Stop) -> Reply {
        let (thread, reason) = (stop.thread, &stop.reason);
        let status = |exit| match exit {
            Exit::Code(code) => ('W', code),
            Exit::Signal(signal) | Exit::CoreDump(signal) => {
                ('X', self.dialect.numbering.encode(signal))
            }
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
            Reason::Breakpoint(address)
                if !self.dialect.has_lldb_stops && !self.features.swbreak =>
            {
                // Such a client backs up the program counter itself.
                let _ = self.move_thread(
                    thread,
                    address + self.target.cpu(thread.into()).breakpoint_overshoot,
                );
            }
            _ => {}
        }
        if self.options.disabled.contains(&DisabledPacket::DetailedStop) {
            return Reply::new('S').hex([self.signal_number(reason)]);
        }
        let mut reply = Reply::new('T').hex([self.signal_number(reason)]);
        reply = self.add_reason(reply, stop);
        if !self.options.disabled.contains(&DisabledPacket::ThreadInStop) {
            reply = reply.text(format_args!("thread:{};", self.name_of(thread)));
        }
        let cpu = self.target.cpu(thread.into());
        let values = match self.target.registers(thread, cpu.expedited.clone()) {
            Ok(values) => values,
            // lldb would show a bare SIGTRAP, and then miss every breakpoint.
            Err(error) if self.dialect.has_lldb_stops && matches!(reason, Reason::Exec(_)) => {
                let why = format!(
                    "exec: jitscope cannot debug the new program: {error}; \
                     launch it directly, or use the plain lldb"
                );
                return reply.text("reason:exception;").hex_field("description", why);
            }
            Err(_) => return reply,
        };
        // In a long run of steps gdb looks only at the frame, and reading the rest would slow it.
        let is_step = *reason == Reason::Step && !self.dialect.has_lldb_stops;
        let is_brief = std::mem::replace(&mut self.is_only_stepping, is_step) && is_step;
        // After `exec` gdb does not yet know what registers the new program has.
        if !matches!(reason, Reason::Exec(_)) || self.dialect.has_lldb_stops {
            let registers =
                cpu.expedited.clone().zip(values).filter(|(_, value)| !value.is_empty());
            for (number, value) in registers.filter(|it| !is_brief || cpu.starts_unwinding(it.0)) {
                reply = reply.hex([number as u8]).hex_field("", value);
            }
        }
        if self.dialect.has_lldb_stops { self.add_for_lldb(reply, stop) } else { reply }
    }

    pub(super) fn move_thread(&mut self, thread: ThreadId, pc: Address) -> Result<()> {
        self.target
            .set_registers(thread, &[(self.target.cpu(thread.into()).pc, &pc.0.to_le_bytes())])
    }

    pub(super) fn signal_number(&self, reason: &Reason) -> u8 {
        self.dialect.numbering.encode(match reason {
            Reason::Paused => return 0,
            Reason::Signal(signal) => *signal,
            Reason::Started => self.dialect.signal_for_start,
            Reason::Interrupted => self.dialect.signal_for_interrupt,
            _ => Signal::TRAP,
        })
    }

    fn add_reason(&self, reply: Reply, stop: &Stop) -> Reply {
        let child = |pid: Pid| self.name_of(ThreadId::leader_of(pid));
        let features = &self.features;
        reply.text(match stop.reason {
            Reason::Fork(pid) => format!("fork:{};", child(pid)),
            Reason::Vfork(pid) => format!("vfork:{};", child(pid)),
            _ if self.dialect.has_lldb_stops => String::new(),
            Reason::LibrariesChanged => "library:;".to_owned(),
            Reason::VforkDone => "vforkdone:;".to_owned(),
            Reason::Breakpoint(_) if features.swbreak => "swbreak:;".to_owned(),
            Reason::Hardware(watch) => match watch.trigger {
                Trigger::Execute => (if features.hwbreak { "hwbreak:;" } else { "" }).to_owned(),
                _ => format!("watch:{:x};", watch.address.0),
            },
            Reason::SyscallEntry(number) => format!("syscall_entry:{number:x};"),
            Reason::SyscallReturn(number) => format!("syscall_return:{number:x};"),
            Reason::Cloned(tid) => {
                format!("clone:{};", self.name_of(ThreadId { tid, ..stop.thread }))
            }
            Reason::ThreadCreated => "create:;".to_owned(),
            Reason::Exec(ref path) if features.exec_events => {
                Reply::default().hex_field("exec", bytes(path)).bytes().escape_ascii().to_string()
            }
            _ => String::new(),
        })
    }
}
