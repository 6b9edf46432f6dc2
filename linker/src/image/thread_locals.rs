//! Where DWARF says that a thread-local variable is.
//!
//! Compilers write "this offset in the file's block", and a debug object is none of the loader's
//! files. gdb then takes the process's first block, and lldb gives up. lldb can count from the thread
//! pointer instead, which gdb 13 cannot. No one expression serves both, so the link has to know.

use crate::relocation::Field;

const DW_OP_CONST8U: u8 = 0x0e;
const DW_OP_BREGX: u8 = 0x92;
const DW_OP_FORM_TLS_ADDRESS: u8 = 0x9b;
const DW_OP_GNU_PUSH_TLS_ADDRESS: u8 = 0xe0;

/// An offset that makes a debugger fail, rather than show some other memory.
const UNREADABLE: u64 = 1 << 62;

/// Writes the distance `from_first_block` at `at`, in the relocation's `field` or wider.
pub(super) fn write_for_gdb(
    bytes: &mut [u8],
    at: usize,
    field: &Field,
    is_address: bool,
    from_first_block: Option<u64>,
) {
    // GCC relocates only the low half of this operand, and ours may be negative.
    let is_wide = is_address || bytes[..at].ends_with(&[DW_OP_CONST8U]);
    let field = if is_wide && bytes.len() >= at + 8 { Field::WORD_64 } else { field };
    field.write(&mut bytes[at..], from_first_block.unwrap_or(UNREADABLE));
}

/// Turns the expression whose operand is at `at` into `register` plus `offset`, if it is the usual one.
pub(super) fn write_for_lldb(bytes: &mut [u8], at: usize, register: u8, offset: u64) -> Option<()> {
    let expression = bytes.get_mut(at.checked_sub(1)?..)?.first_chunk_mut::<10>()?;
    let [DW_OP_CONST8U, .., DW_OP_FORM_TLS_ADDRESS | DW_OP_GNU_PUSH_TLS_ADDRESS] = expression
    else {
        return None;
    };
    // A LEB128 number, padded to fill the same room.
    let digit =
        |index: usize| (offset >> (7 * index)) as u8 & 0x7f | if index < 7 { 0x80 } else { 0 };
    expression[..2].copy_from_slice(&[DW_OP_BREGX, register]);
    expression[2..].copy_from_slice(&std::array::from_fn::<_, 8, _>(digit));
    Some(())
}
