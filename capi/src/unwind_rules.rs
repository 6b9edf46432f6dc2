//! Unwind rules, given step by step.

use jitscope_jit_runtime::{Register, Unwind, UnwindRules};

use crate::boundary::{self, Result};
use crate::function::{build, jitscope_function};
use crate::status::{Failure, JITSCOPE_ERROR_INVALID};

/// What a jitscope_rule changes. The frame is where the stack pointer was before the call.
pub type jitscope_rule_kind = u32;
/// The frame is `number` bytes above the value of `reg`.
pub const JITSCOPE_RULE_FRAME: jitscope_rule_kind = 0;
/// The caller's `reg` is in memory at `number` bytes from the frame, a multiple of 8.
pub const JITSCOPE_RULE_SAVED: jitscope_rule_kind = 1;
/// The caller's `reg` is in the register `number`.
pub const JITSCOPE_RULE_MOVED: jitscope_rule_kind = 2;
/// `reg` has the caller's value again.
pub const JITSCOPE_RULE_RESTORED: jitscope_rule_kind = 3;
/// Notes the rules, before an epilogue that other code follows.
pub const JITSCOPE_RULE_REMEMBER: jitscope_rule_kind = 4;
/// The rules are those last remembered and not yet recalled.
pub const JITSCOPE_RULE_RECALL: jitscope_rule_kind = 5;
/// On AArch64, the return address has been signed with key A, or authenticated if it was signed.
pub const JITSCOPE_RULE_SIGNING: jitscope_rule_kind = 6;

/// One change to the unwind rules.
#[repr(C)]
pub struct jitscope_rule {
    /// From where it holds: the offset of the instruction after the one that made the change.
    pub offset: usize,
    /// What changes.
    pub kind: jitscope_rule_kind,
    /// A register's DWARF number, as in jitscope_location.
    pub reg: u16,
    /// As `kind` says.
    pub number: i32,
}

fn add(
    rules: &mut UnwindRules,
    &jitscope_rule { offset, kind, reg, number }: &jitscope_rule,
) -> Result {
    let invalid = |_| {
        Failure::new(
            JITSCOPE_ERROR_INVALID,
            format!("the rule at offset {offset} cannot take {number}"),
        )
    };
    let register = Register(reg);
    match kind {
        JITSCOPE_RULE_FRAME => rules.frame(offset, register, number.try_into().map_err(invalid)?),
        JITSCOPE_RULE_SAVED => rules.saved(offset, register, number),
        JITSCOPE_RULE_MOVED => {
            rules.moved(offset, register, Register(number.try_into().map_err(invalid)?))
        }
        JITSCOPE_RULE_RESTORED => rules.restored(offset, register),
        JITSCOPE_RULE_REMEMBER => rules.remember(offset),
        JITSCOPE_RULE_RECALL => rules.recall(offset),
        JITSCOPE_RULE_SIGNING => rules.signing(offset),
        _ => return Err(Failure::unknown("jitscope_rule_kind", kind)),
    };
    Ok(())
}

/// In place of jitscope_function_unwind: says how to find the caller by `count` changes to the state
/// on entry to a function. They must be correct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_unwind_rules(
    function: *mut jitscope_function,
    rules: *const jitscope_rule,
    count: usize,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            let (given, mut built) = (boundary::array(rules, count, "rules")?, UnwindRules::new());
            given.iter().try_for_each(|rule| add(&mut built, rule))?;
            Ok(function.unwind(Unwind::Rules(built)))
        });
    }
}
