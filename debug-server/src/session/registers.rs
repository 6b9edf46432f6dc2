//! Requests about registers.

use super::{Client, Session};
use crate::ids::Threads;
use crate::protocol::{Registers, Reply};
use crate::target::{Error, Result};
use crate::x86_64::{PC, RegisterFile};

/// lldb saves the registers for each call that it makes, and never discards an abandoned set.
const MOST_SAVED: usize = 1024;

impl Session {
    pub(super) fn registers(
        &mut self,
        request: Registers,
        thread: Option<Threads>,
    ) -> Result<Reply> {
        self.is_only_stepping = false;
        let thread = self.target.find(thread.unwrap_or(self.selected))?;
        let (inferior, tid) = (self.target.inferior(thread.pid)?, thread.tid);
        if let Registers::Read(number) = request {
            return Ok(Reply::default().hex(inferior.register(tid, number)?));
        }
        let described = self.features.knows_registers;
        let mut file = inferior.registers(tid)?;
        match request {
            Registers::Read(_) | Registers::ReadAll => {
                let values =
                    RegisterFile::in_bulk(described).map_while(|(number, _)| file.get(number));
                return Ok(values.fold(Reply::default(), Reply::hex));
            }
            Registers::Save => {
                let id =
                    self.saved_registers.last_key_value().map_or(1, |(id, _)| id.wrapping_add(1));
                self.saved_registers.insert(id, file);
                if self.saved_registers.len() > MOST_SAVED {
                    self.saved_registers.pop_first();
                }
                return Ok(Reply::new(id));
            }
            Registers::WriteAll(bytes) => {
                let mut rest = &bytes[..];
                for (number, size) in RegisterFile::in_bulk(described) {
                    let value = rest.split_off(..size);
                    value
                        .and_then(|value| file.set(number, value))
                        .ok_or(Error::NoRegister(number))?;
                }
            }
            Registers::Write(number, value) => {
                file.set(number, &value).ok_or(Error::NoRegister(number))?;
                // gdb sees to this itself.
                if number == PC && self.client == Client::Lldb {
                    file.general.cancel_syscall();
                }
            }
            Registers::Restore(id) => {
                file = self
                    .saved_registers
                    .remove(&id)
                    .ok_or(Error::Refused("no such saved state"))?;
            }
        }
        inferior.set_registers(tid, &file)?;
        Ok(Reply::ok())
    }
}
