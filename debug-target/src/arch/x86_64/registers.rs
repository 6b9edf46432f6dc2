//! Reading and writing a stopped thread's registers.

use std::io;
use std::ops::Range;

use super::layout::{Place, REGISTERS, enabled_xsave_components};
use crate::ids::{Address, Tid};
use crate::sys::ptrace;

const NT_PRSTATUS: usize = 1;
const NT_PRFPREG: usize = 2;
const NT_X86_XSTATE: usize = 0x202;
/// Where the XSAVE header says which components hold a value. The kernel resets the others.
const COMPONENTS_IN_USE: usize = 512;

/// The integer registers, laid out as `user_regs_struct`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct General([[u8; 8]; 27]);

impl General {
    pub(crate) fn read(tid: Tid) -> io::Result<Self> {
        let mut words = [[0; 8]; 27];
        if ptrace::read_registers(tid, NT_PRSTATUS, words.as_flattened_mut())? < size_of::<Self>() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it is not an x86-64 program"));
        }
        Ok(Self(words))
    }

    pub(crate) fn write(&self, tid: Tid) -> io::Result<()> {
        ptrace::write_registers(tid, NT_PRSTATUS, self.0.as_flattened())
    }

    /// The values of `numbers`, up to the first register that there is not. Those that are not
    /// among these are read from the thread.
    pub(crate) fn values(&self, tid: Tid, numbers: Range<usize>) -> io::Result<Vec<Vec<u8>>> {
        if let Some(values) = numbers.clone().map(|it| Some(self.bytes(it)?.to_vec())).collect() {
            return Ok(values);
        }
        let file = RegisterFile::read(tid, *self)?;
        Ok(numbers.map_while(|number| file.get(number)).collect())
    }

    /// A register by the client's number, if it is one of these.
    fn bytes(&self, number: usize) -> Option<&[u8]> {
        let register = REGISTERS.get(number)?;
        match register.place {
            Place::General(index) => Some(&self.0[index][..register.size]),
            _ => None,
        }
    }

    pub(crate) fn pc(&self) -> Address {
        Address(self.get(libc::RIP))
    }

    pub(crate) fn set_pc(&mut self, pc: Address) {
        self.set(libc::RIP, pc.0);
    }

    pub(crate) fn sp(&self) -> Address {
        Address(self.get(libc::RSP))
    }

    pub(crate) fn set_sp(&mut self, sp: Address) {
        self.set(libc::RSP, sp.0);
    }

    pub(crate) fn thread_pointer(&self) -> Address {
        Address(self.get(libc::FS_BASE))
    }

    /// One of the first six integer arguments, on entry to a function.
    pub(crate) fn argument(&self, index: usize) -> u64 {
        self.get([libc::RDI, libc::RSI, libc::RDX, libc::RCX, libc::R8, libc::R9][index])
    }

    /// The integer that a function or system call returned.
    pub(crate) fn result(&self) -> u64 {
        self.get(libc::RAX)
    }

    /// The system call that the thread is in.
    pub(crate) fn syscall(&self) -> u64 {
        self.get(libc::ORIG_RAX)
    }

    /// Keeps the kernel from backing up the program counter to restart an interrupted system call.
    fn cancel_syscall(&mut self) {
        self.set(libc::ORIG_RAX, u64::MAX);
    }

    /// Has the thread make the system call again from which it is returning, if it is.
    pub(crate) fn repeat_syscall(&mut self, _before: Option<(Address, u64)>) {
        const ERESTARTNOHAND: i64 = 514;
        if self.syscall() != u64::MAX {
            self.set(libc::RAX, (-ERESTARTNOHAND).cast_unsigned());
        }
    }

    /// Prepares to execute a `syscall` instruction.
    pub(crate) fn prepare_syscall(&mut self, number: i64, arguments: [u64; 6]) {
        self.cancel_syscall();
        self.set(libc::RAX, number.cast_unsigned());
        let places = [libc::RDI, libc::RSI, libc::RDX, libc::R10, libc::R8, libc::R9];
        for (index, value) in places.into_iter().zip(arguments) {
            self.set(index, value);
        }
    }

    pub(super) fn get(&self, index: i32) -> u64 {
        u64::from_le_bytes(self.0[index as usize])
    }

    pub(super) fn set(&mut self, index: i32, value: u64) {
        self.0[index as usize] = value.to_le_bytes();
    }
}

/// All of a thread's registers, by the client's numbers.
#[derive(Clone)]
pub(crate) struct RegisterFile {
    pub(crate) general: General,
    extended: Vec<u8>,
}

impl RegisterFile {
    pub(crate) fn read(tid: Tid, general: General) -> io::Result<Self> {
        // Room for the largest area so far, which has AMX's tiles.
        let mut extended = vec![0; 16 << 10];
        let length = ptrace::read_registers(tid, extended_note(), &mut extended)?;
        extended.truncate(length);
        Ok(Self { general, extended })
    }

    /// Writes all but the general registers, which the thread's owner keeps a copy of.
    pub(crate) fn write_extended(&self, tid: Tid) -> io::Result<()> {
        ptrace::write_registers(tid, extended_note(), &self.extended)
    }

    fn get(&self, number: usize) -> Option<Vec<u8>> {
        let register = REGISTERS.get(number)?;
        let mut value = match register.place {
            Place::General(index) => self.general.0[index].to_vec(),
            Place::Extended { offset, size, .. } => {
                self.extended.get(offset..offset + size)?.into()
            }
            Place::Tags => self.tags().to_le_bytes().to_vec(),
        };
        value.resize(register.size, 0);
        Some(value)
    }

    /// `None` if there is no such register, or the value has the wrong size.
    pub(crate) fn set(&mut self, number: usize, value: &[u8]) -> Option<()> {
        let register = REGISTERS.get(number).filter(|register| register.size == value.len())?;
        if self.get(number)? == value {
            return Some(());
        }
        let component = match register.place {
            Place::General(index) => {
                self.general.0[index][..value.len()].copy_from_slice(value);
                return Some(());
            }
            Place::Extended { component, offset, size } => {
                self.extended[offset..offset + size].copy_from_slice(&value[..size]);
                component as usize
            }
            Place::Tags => {
                let tags = u16::from_le_bytes([value[0], value[1]]);
                let in_use = (0..8).filter(|slot| tags >> (2 * slot) & 3 != 3);
                self.extended[4] = in_use.map(|slot| 1 << slot).sum();
                0
            }
        };
        if let Some(bits) = self.extended.get_mut(COMPONENTS_IN_USE + component / 8) {
            *bits |= 1 << (component % 8);
        }
        Some(())
    }

    /// The full x87 tag word. XSAVE keeps only whether each slot is empty; whether it holds a
    /// number (0), zero (1) or something special (2) has to be read off its value.
    fn tags(&self) -> u16 {
        let top = usize::from(self.extended[3] >> 3 & 7);
        let tag = |slot: usize| {
            let value = &self.extended[32 + 16 * ((slot + 8 - top) % 8)..][..10];
            match u16::from_le_bytes([value[8], value[9]]) & 0x7fff {
                _ if self.extended[4] >> slot & 1 == 0 => 3,
                0 if value[..8] == [0; 8] => 1,
                1..0x7fff if value[7] & 0x80 != 0 => 0,
                _ => 2,
            }
        };
        (0..8).map(|slot| tag(slot) << (2 * slot)).sum()
    }
}

fn extended_note() -> usize {
    if enabled_xsave_components().is_some() { NT_X86_XSTATE } else { NT_PRFPREG }
}
