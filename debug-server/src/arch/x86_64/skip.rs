//! Doing for a thread what the first instruction of an empty function would.

use jitscope_inspect::memory::Memory;

use super::registers::General;
use crate::ids::Address;

/// The registers after the instruction at the program counter, if that is one of the few that such
/// a function starts with. A return is left to the thread if it has a shadow stack to pop.
pub(crate) fn skip(
    mut registers: General,
    memory: &dyn Memory,
    has_shadow_stack: bool,
) -> Option<General> {
    let mut code = [0; 4];
    memory.read(registers.pc(), &mut code).ok()?;
    let length = match code {
        [0x90, ..] => 1,
        // `endbr64`, and a `nop` with a 32-bit displacement.
        [0xf3, 0x0f, 0x1e, 0xfa] => 4,
        [0x0f, 0x1f, 0x80, _] => 7,
        [0xc3, ..] if !has_shadow_stack => {
            let [caller] = memory.words(registers.sp()).ok()?;
            registers.set_pc(Address(caller));
            registers.set_sp(registers.sp() + 8);
            return Some(registers);
        }
        _ => return None,
    };
    registers.set_pc(registers.pc() + length);
    Some(registers)
}
