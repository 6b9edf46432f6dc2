//! Reading and writing a stopped thread's registers.

use std::io;
use std::ops::Range;

use super::debug_registers;
use super::layout::{self, PC, PSTATE, Place, REGISTERS, SP, THREAD_POINTER};
use crate::ids::{Address, Tid};
use crate::sys::ptrace;

const NT_PRSTATUS: usize = 1;
const NT_PRFPREG: usize = 2;
const NT_ARM_TLS: usize = 0x401;
const NT_ARM_SYSTEM_CALL: usize = 0x404;
const NT_ARM_PAC_MASK: usize = 0x406;
const NT_ARM_GCS: usize = 0x410;
/// The bits of `pstate` that say what kind of branch led here, and so which `bti` must follow.
const BRANCH_TYPE: u64 = 0b11 << 10;
/// The bit of `pstate` that a step leaves set, even one of the server's own. The kernel owns it.
const SOFTWARE_STEP: u64 = 1 << 21;

/// `user_pt_regs` and the thread pointer, with the system call that the thread is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct General {
    words: [[u8; 8]; THREAD_POINTER + 1],
    syscall: [u8; 4],
}

impl General {
    pub(crate) fn read(tid: Tid) -> io::Result<Self> {
        let mut general = Self { words: [[0; 8]; _], syscall: [0; 4] };
        let [integers @ .., thread_pointer] = &mut general.words;
        let integers = integers.as_flattened_mut();
        if ptrace::read_registers(tid, NT_PRSTATUS, integers)? < integers.len() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it is not an AArch64 program"));
        }
        ptrace::read_registers(tid, NT_ARM_TLS, thread_pointer)?;
        ptrace::read_registers(tid, NT_ARM_SYSTEM_CALL, &mut general.syscall)?;
        general.set(PSTATE, general.get(PSTATE) & !SOFTWARE_STEP);
        debug_registers::learn_counts(tid);
        Ok(general)
    }

    pub(crate) fn write(&self, tid: Tid) -> io::Result<()> {
        let [integers @ .., thread_pointer] = &self.words;
        ptrace::write_registers(tid, NT_PRSTATUS, integers.as_flattened())?;
        ptrace::write_registers(tid, NT_ARM_TLS, thread_pointer)?;
        ptrace::write_registers(tid, NT_ARM_SYSTEM_CALL, &self.syscall)
    }

    /// The values of `numbers`, up to the first register that there is not. Those that are not
    /// among these are read from the thread.
    pub(crate) fn values(&self, tid: Tid, numbers: Range<usize>) -> io::Result<Vec<Vec<u8>>> {
        if let Some(values) = numbers.clone().map(|it| Some(self.bytes(it)?.to_vec())).collect() {
            return Ok(values);
        }
        let file = RegisterFile::read(tid, *self)?;
        Ok(numbers.map_while(|number| Some(file.get(number)?.to_vec())).collect())
    }

    /// A register by the client's number, if it is one of these.
    fn bytes(&self, number: usize) -> Option<&[u8]> {
        let register = REGISTERS.get(number)?;
        match register.place {
            Place::General(index) => Some(&self.words[index][..register.size]),
            _ => None,
        }
    }

    pub(crate) fn pc(&self) -> Address {
        Address(self.get(PC))
    }

    pub(crate) fn sp(&self) -> Address {
        Address(self.get(SP))
    }

    /// The branch that led to the old place makes no demands on a new one.
    pub(crate) fn set_pc(&mut self, pc: Address) {
        if pc != self.pc() {
            self.set(PC, pc.0);
            self.set(PSTATE, self.get(PSTATE) & !BRANCH_TYPE);
        }
    }

    pub(crate) fn thread_pointer(&self) -> Address {
        Address(self.get(THREAD_POINTER))
    }

    /// One of the first six integer arguments, on entry to a function.
    pub(crate) fn argument(&self, index: usize) -> u64 {
        self.get(index)
    }

    /// The integer that a function or system call returned.
    pub(crate) fn result(&self) -> u64 {
        self.get(0)
    }

    /// The system call that the thread is in.
    pub(crate) fn syscall(&self) -> u64 {
        i64::from(i32::from_le_bytes(self.syscall)).cast_unsigned()
    }

    /// Has the thread make the system call again from which it is returning, if it is. The result has
    /// replaced the first argument, so that must be known from `before`, with the program counter.
    pub(crate) fn repeat_syscall(&mut self, before: Option<(Address, u64)>) {
        if let Some((pc, argument)) = before.filter(|&(pc, _)| pc == self.pc()) {
            self.set(0, argument);
            self.set_pc(pc - 4);
        }
    }

    /// Prepares to execute an `svc` instruction, and cancels any call that is being entered.
    pub(crate) fn prepare_syscall(&mut self, number: i64, arguments: [u64; 6]) {
        self.syscall = (-1_i32).to_le_bytes();
        self.set(8, number.cast_unsigned());
        for (index, value) in arguments.into_iter().enumerate() {
            self.set(index, value);
        }
    }

    pub(super) fn get(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.words[index])
    }

    pub(super) fn set(&mut self, index: usize, value: u64) {
        self.words[index] = value.to_le_bytes();
    }
}

/// All of a thread's registers, by the client's numbers.
#[derive(Clone)]
pub(crate) struct RegisterFile {
    pub(crate) general: General,
    vectors: [u8; size_of::<libc::user_fpsimd_struct>()],
    /// Writing them clears the upper parts of SVE's registers, so that is not done idly.
    have_vectors_changed: bool,
    masks: [u8; 16],
}

impl RegisterFile {
    pub(crate) fn read(tid: Tid, general: General) -> io::Result<Self> {
        let mut file =
            Self { general, vectors: [0; _], have_vectors_changed: false, masks: [0; _] };
        ptrace::read_registers(tid, NT_PRFPREG, &mut file.vectors)?;
        if layout::signs_pointers() {
            ptrace::read_registers(tid, NT_ARM_PAC_MASK, &mut file.masks)?;
        }
        Ok(file)
    }

    /// Writes all but the general registers, which the thread's owner keeps a copy of.
    pub(crate) fn write_extended(&self, tid: Tid) -> io::Result<()> {
        if self.have_vectors_changed {
            ptrace::write_registers(tid, NT_PRFPREG, &self.vectors)?;
        }
        Ok(())
    }

    fn get(&self, number: usize) -> Option<&[u8]> {
        let register = REGISTERS.get(number)?;
        match register.place {
            Place::General(_) => self.general.bytes(number),
            Place::Vector(offset) => Some(&self.vectors[offset..][..register.size]),
            Place::Mask(offset) => Some(&self.masks[offset..][..register.size]),
        }
    }

    /// `None` if there is no such register, it cannot be changed, or the value has the wrong size.
    pub(crate) fn set(&mut self, number: usize, value: &[u8]) -> Option<()> {
        let register = REGISTERS.get(number).filter(|register| register.size == value.len())?;
        match register.place {
            _ if self.get(number)? == value => {}
            Place::General(PC) => {
                self.general.set_pc(Address(u64::from_le_bytes(*value.as_array()?)));
            }
            Place::General(index) => {
                self.general.words[index][..value.len()].copy_from_slice(value);
            }
            Place::Vector(offset) => {
                self.vectors[offset..][..value.len()].copy_from_slice(value);
                self.have_vectors_changed = true;
            }
            Place::Mask(_) => return None,
        }
        Some(())
    }
}

/// A guarded control stack makes a return fault unless a real call came before it.
pub(crate) fn has_shadow_stack(tid: Tid) -> bool {
    let mut features = [0; 8];
    ptrace::read_registers(tid, NT_ARM_GCS, &mut features).is_ok() && features[0] & 1 == 1
}
