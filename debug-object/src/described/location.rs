//! Where a variable's value is.

use gimli::constants as dw;

use super::write;
use crate::Address;
use crate::arch::Register;

/// Where a variable is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// In a register.
    Register(Register),
    /// In memory, at the register's value plus an offset in bytes.
    Memory(Register, i32),
    /// In memory, at an offset from where the stack pointer was before the call (DWARF's CFA). This
    /// stays right as the stack pointer moves, and needs the function to have unwind rules.
    Frame(i32),
    /// In memory, at a fixed address.
    Address(Address),
    /// Not stored, but known to be this number. For a float, give its bits.
    Constant(i64),
    /// Not stored, but equal to the register's value plus this.
    Computed(Register, i32),
    /// Gone. Debuggers show it as optimised out.
    Nowhere,
}

impl Location {
    /// Appends the DWARF expression, which has fewer than 128 bytes.
    pub(super) fn write(self, output: &mut Vec<u8>) {
        match self {
            Self::Register(register) => {
                output.push(dw::DW_OP_regx.0);
                write::unsigned(output, register.0.into());
            }
            Self::Memory(register, offset) => {
                output.push(dw::DW_OP_bregx.0);
                write::unsigned(output, register.0.into());
                write::signed(output, offset.into());
            }
            Self::Frame(offset) => {
                output.extend_from_slice(&[dw::DW_OP_call_frame_cfa.0, dw::DW_OP_consts.0]);
                write::signed(output, offset.into());
                output.push(dw::DW_OP_plus.0);
            }
            // Not DW_OP_addr, for which lldb wants a section of the file that holds the address.
            Self::Address(address) => {
                output.push(dw::DW_OP_constu.0);
                write::unsigned(output, address.0);
            }
            Self::Constant(value) => {
                output.push(dw::DW_OP_consts.0);
                write::signed(output, value);
                output.push(dw::DW_OP_stack_value.0);
            }
            Self::Computed(register, offset) => {
                Self::Memory(register, offset).write(output);
                output.push(dw::DW_OP_stack_value.0);
            }
            Self::Nowhere => {}
        }
    }

    /// Appends the expression after its length, which takes `width` bytes.
    pub(super) fn write_counted(self, output: &mut Vec<u8>, width: usize) {
        let start = output.len();
        output.resize(start + width, 0);
        self.write(output);
        output[start] = (output.len() - start - width) as u8;
    }
}
