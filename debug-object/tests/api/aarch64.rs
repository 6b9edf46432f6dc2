//! Unwind rules for raw AArch64 code, as gimli reads them.

use gimli::{AArch64, BaseAddresses, CfaRule, EhFrame, LittleEndian, RegisterRule, UnwindSection};
use jitscope_debug_object::Machine;
use jitscope_debug_object::described::{Function, Register, Unwind, UnwindRules};

const START: u64 = 0x1000;

/// For each instruction: the frame, whether `x30` is on the stack, and whether it is signed.
fn states(function: &Function) -> Vec<(&'static str, i64, bool, bool)> {
    function.to_debug_object().unwrap();
    let bytes = function.to_eh_frame().unwrap();
    let mut section = EhFrame::new(&bytes, LittleEndian);
    section.set_vendor(gimli::Vendor::AArch64);
    let (bases, mut context) = (BaseAddresses::default(), gimli::UnwindContext::new());
    let state = |address| {
        let row = section
            .unwind_info_for_address(&bases, &mut context, address, EhFrame::cie_from_offset)
            .unwrap();
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { panic!("{row:?}") };
        let has = |column, rule| row.registers().any(|it| it.0 == column && it.1 == rule);
        let is_saved = has(AArch64::X30, RegisterRule::Offset(-8));
        let is_signed = has(AArch64::RA_SIGN_STATE, RegisterRule::Constant(1));
        (AArch64::register_name(register).unwrap(), offset, is_saved, is_signed)
    };
    (START..function.range().end.0).step_by(4).map(state).collect()
}

fn function(instructions: usize, unwind: Unwind) -> Function {
    let mut function = Function::new("f", START, 4 * instructions);
    function.machine(Machine::Aarch64).unwind(unwind);
    function
}

#[test]
fn frame_pointer_rules_hold_at_every_instruction_of_every_exit() {
    const ENTRY: (&str, i64, bool, bool) = ("SP", 0, false, false);
    const BODY: (&str, i64, bool, bool) = ("X29", 16, true, false);
    const POP: u32 = 0xa8c1_7bfd;
    let program = [
        (0xa9bf_7bfd, ENTRY),                   // stp x29, x30, [sp, #-16]!
        (0x9100_03fd, ("SP", 16, true, false)), // mov x29, sp
        (POP, BODY),
        (0xd65f_03c0, ENTRY), // ret
        (0x1400_0002, BODY),  // b, over a constant
        (POP, BODY),
        (0xd63f_0000, BODY), // blr x0
        (0x1400_0001, BODY), // b
        (POP, BODY),
        (0xaa01_03e0, ENTRY), // mov x0, x1
        (0xd61f_0200, ENTRY), // br x16
        (POP, BODY),
        (0x1400_0100, ENTRY), // b
    ];
    let code = program.map(|(word, _)| u32::to_le_bytes(word));
    let exact = function(program.len(), Unwind::FramePointer).fitted_to_code(|address, into| {
        into.copy_from_slice(&code.as_flattened()[..into.len()]);
        address.0 == START
    });
    assert_eq!(states(&exact.unwrap().unwrap()), program.map(|(_, state)| state));
}

#[test]
fn a_return_address_is_signed_from_paciasp_to_autiasp() {
    // paciasp; stp x29, x30, [sp, #-16]!; ldp x29, x30, [sp], #16; autiasp; ret
    let mut rules = UnwindRules::new();
    rules.signing(4).frame(8, Register::SP, 16).saved(8, Register::X30, -8);
    rules.frame(12, Register::SP, 0).restored(12, Register::X30).signing(16);
    let signed = |unwind| Vec::from_iter(states(&function(5, unwind)).iter().map(|it| it.3));
    assert_eq!(signed(Unwind::Rules(rules)), [false, true, true, true, false]);
    let encoded = vec![0x41, 0x2d, 0x43, 0x2d];
    assert_eq!(signed(Unwind::Instructions(encoded)), [false, true, true, true, false]);
}
