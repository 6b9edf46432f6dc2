//! Requests about registers.

use jitscope_debug_target::{Error, Result, Target, Threads};

use super::Session;
use crate::protocol::{Registers, Reply};

/// lldb saves the registers for each call that it makes, and never discards an abandoned set.
const MOST_SAVED: usize = 1024;

impl Session {
    pub(super) fn registers(
        &mut self,
        request: Registers,
        thread: Option<Threads>,
    ) -> Result<Reply> {
        self.is_only_stepping = false;
        let thread = self.thread(thread)?;
        let cpu = self.target.cpu(thread.into());
        let in_bulk =
            if self.features.knows_registers { &cpu.in_bulk } else { &cpu.in_bulk_by_default };
        let add_value = |reply: Reply, (number, value): (usize, Vec<u8>)| match value.is_empty() {
            true => reply.text("xx".repeat(cpu.register_sizes[number])),
            false => reply.hex(value),
        };
        match request {
            Registers::Read(number) => {
                let value = <dyn Target>::register(&mut self.target, thread, number)?;
                if value.is_empty() && !self.dialect.knows_unavailable {
                    return Err(Error::Refused("that register's value is not known"));
                }
                return Ok(add_value(Reply::default(), (number, value)));
            }
            Registers::ReadAll => {
                let values = self.target.registers(thread, in_bulk.clone())?;
                return Ok(in_bulk.clone().zip(values).fold(Reply::default(), add_value));
            }
            Registers::Save => {
                let values = self.target.registers(thread, 0..cpu.register_sizes.len())?;
                let id =
                    self.saved_registers.last_key_value().map_or(1, |(id, _)| id.wrapping_add(1));
                self.saved_registers.insert(id, values);
                if self.saved_registers.len() > MOST_SAVED {
                    self.saved_registers.pop_first();
                }
                return Ok(Reply::new(id));
            }
            Registers::WriteAll(bytes) => {
                let mut rest = &bytes[..];
                let values = in_bulk.clone().map(|number| {
                    let value = rest.split_off(..cpu.register_sizes[number]);
                    Ok((number, value.ok_or(Error::NoRegister(number))?))
                });
                self.target.set_registers(thread, &values.collect::<Result<Vec<_>>>()?)?;
            }
            Registers::Write(number, value) => {
                let mut values = vec![(number, &value[..])];
                // A restarted system call would move the thread back.
                if number == cpu.pc && !self.dialect.cancels_syscalls {
                    values.extend(cpu.syscall_register.map(|number| (number, &[0xff; 8][..])));
                }
                self.target.set_registers(thread, &values)?;
            }
            Registers::Restore(id) => {
                let saved = self.saved_registers.remove(&id);
                let saved = saved.ok_or(Error::Refused("no such saved state"))?;
                let values: Vec<_> = saved.iter().map(Vec::as_slice).enumerate().collect();
                self.target.set_registers(thread, &values)?;
            }
        }
        Ok(Reply::ok())
    }
}
