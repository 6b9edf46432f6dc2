//! Parameters and locals: a scalar type, and one place for the whole function.

use gimli::constants as dw;

use super::{Register, write};

/// The type of a variable or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the numeric types are Rust's")]
pub enum Type {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// One byte that is 0 or 1.
    Bool,
    /// An address, shown as C's `void *`.
    Pointer,
}

impl Type {
    /// The name, DWARF encoding and size of a base type. lldb maps those it knows from C.
    pub(super) fn base(self) -> Option<(&'static str, dw::DwAte, u8)> {
        Some(match self {
            Self::I8 => ("signed char", dw::DW_ATE_signed, 1),
            Self::I16 => ("short", dw::DW_ATE_signed, 2),
            Self::I32 => ("int", dw::DW_ATE_signed, 4),
            Self::I64 => ("long", dw::DW_ATE_signed, 8),
            Self::U8 => ("unsigned char", dw::DW_ATE_unsigned, 1),
            Self::U16 => ("unsigned short", dw::DW_ATE_unsigned, 2),
            Self::U32 => ("unsigned int", dw::DW_ATE_unsigned, 4),
            Self::U64 => ("unsigned long", dw::DW_ATE_unsigned, 8),
            Self::F32 => ("float", dw::DW_ATE_float, 4),
            Self::F64 => ("double", dw::DW_ATE_float, 8),
            Self::Bool => ("bool", dw::DW_ATE_boolean, 1),
            Self::Pointer => return None,
        })
    }
}

/// Where a variable is, from the end of the prologue to the return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// In a register.
    Register(Register),
    /// In memory, at the register's value plus an offset in bytes.
    Memory(Register, i32),
}

impl Location {
    /// Appends the DWARF expression, preceded by its length.
    pub(super) fn write(self, output: &mut Vec<u8>) {
        let length = output.len();
        output.push(0);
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
        }
        output[length] = (output.len() - length - 1) as u8;
    }
}

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) of: Type,
    pub(super) at: Location,
    pub(super) is_parameter: bool,
}
