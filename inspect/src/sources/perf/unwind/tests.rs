use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection,
};
use jitscope_debug_object::Machine;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::arch;

/// The frame address at each of the `instructions`, such as `sp+8`.
fn frames(machine: Machine, entry: Entry, instructions: &[&[u8]]) -> String {
    let (states, _) = states(arch::cpu(machine).unwrap(), entry, &instructions.concat());
    let starts =
        instructions.iter().scan(0, |next, it| Some(std::mem::replace(next, *next + it.len())));
    let frames =
        starts.map(|start| match states.get(start).copied().flatten().unwrap_or(State::CHAINED) {
            State::Unlinked { sp, .. } => format!("sp+{}", -sp),
            State::Linked { slot, .. } => format!("fp+{}", -slot),
            State::Returning(register) => format!("r{register}"),
        });
    Vec::from_iter(frames).join(" ")
}

fn x86_64(entry: Entry, instructions: &[&[u8]]) -> String {
    frames(Machine::X86_64, entry, instructions)
}

const PUSH_RBP: &[u8] = b"\x55";
const MOV_RBP_RSP: &[u8] = b"\x48\x8b\xec";
const MOV_RSP_RBP: &[u8] = b"\x48\x8b\xe5";
const POP_RBP: &[u8] = b"\x5d";
const SUB_RSP_8: &[u8] = b"\x48\x83\xec\x08";
const ADD_RSP_8: &[u8] = b"\x48\x83\xc4\x08";
const CALL_RCX: &[u8] = b"\xff\xd1";
const JMP_RAX: &[u8] = b"\xff\xe0";
const NOP: &[u8] = b"\x90";
const RET: &[u8] = b"\xc3";

#[test]
fn a_function_need_keep_no_frame_pointer() {
    let code = [SUB_RSP_8, CALL_RCX, ADD_RSP_8, RET];
    assert_eq!(x86_64(Entry::Unknown, &code), "sp+8 sp+16 sp+16 sp+8");
}

#[test]
fn a_frame_that_a_helper_makes_is_found_by_the_frame_pointer() {
    let code = [NOP, CALL_RCX, NOP, MOV_RSP_RBP, POP_RBP, RET];
    assert_eq!(x86_64(Entry::Call, &code), "sp+8 sp+8 fp+16 fp+16 fp+16 sp+8");
}

#[test]
fn a_shared_epilogue_starts_in_the_frame_that_it_ends() {
    let code = [NOP, MOV_RSP_RBP, POP_RBP, b"\x59", ADD_RSP_8, b"\x51", RET];
    assert_eq!(x86_64(Entry::Call, &code), "fp+16 fp+16 fp+16 sp+8 r2 r2 sp+8");
}

#[test]
fn code_that_does_not_show_itself_to_be_a_function_is_left_to_the_frame_pointer() {
    assert_eq!(x86_64(Entry::Unknown, &[NOP, NOP, JMP_RAX]), "sp+8 fp+16 fp+16");
    assert_eq!(x86_64(Entry::Unknown, &[NOP, NOP, ADD_RSP_8, RET]), "sp+8 fp+16 fp+16 fp+16");
    assert_eq!(x86_64(Entry::Call, &[NOP, NOP, JMP_RAX]), "sp+8 sp+8 sp+8");
}

#[test]
fn the_cases_of_a_switch_have_its_frame_but_a_blobs_other_routines_do_not() {
    let (start, case) = ([SUB_RSP_8, b"\x74\x02", JMP_RAX], [NOP, ADD_RSP_8, RET]);
    let switch = x86_64(Entry::Unknown, &[&start[..], &case, &case].concat());
    assert!(switch.ends_with("sp+8 sp+16 sp+16 sp+8"), "{switch}");
    let blob = x86_64(Entry::Unknown, &[SUB_RSP_8, CALL_RCX, ADD_RSP_8, RET, CALL_RCX, NOP]);
    assert!(blob.ends_with("sp+8 fp+16 fp+16"), "{blob}");
}

#[test]
fn a_branch_knows_better_than_a_call_that_never_returns() {
    let code = [b"\x74\x06", PUSH_RBP, MOV_RBP_RSP, CALL_RCX, NOP, RET];
    assert_eq!(x86_64(Entry::Call, &code), "sp+8 sp+8 sp+16 fp+16 sp+8 sp+8");
}

#[test]
fn a_frame_record_on_aarch64_may_lie_anywhere_in_the_frame() {
    let code: [u32; 7] = [
        0xd100_c3ff, // sub sp, sp, #48
        0xa901_7bfd, // stp x29, x30, [sp, #16]
        0x9100_43fd, // add x29, sp, #16
        0xd63f_0000, // blr x0
        0xa941_7bfd, // ldp x29, x30, [sp, #16]
        0x9100_c3ff, // add sp, sp, #48
        0xd65f_03c0, // ret
    ];
    let code = code.map(u32::to_le_bytes);
    let frames = frames(Machine::Aarch64, Entry::Unknown, &code.each_ref().map(|it| &it[..]));
    assert_eq!(frames, "sp+0 sp+48 sp+48 fp+32 fp+32 sp+48 sp+0");
}

/// This very program is megabytes of code that comes with the right answers.
#[test]
fn the_frames_are_those_that_a_compiler_describes() {
    let bytes = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let [text, rules] = [".text", ".eh_frame"].map(|name| file.section_by_name(name).unwrap());
    let mut section = EhFrame::new(rules.data().unwrap(), LittleEndian);
    let cpu = arch::cpu(Machine::HOST).unwrap();
    section.set_vendor(cpu.dialect);
    let (bases, mut context) =
        (BaseAddresses::default().set_eh_frame(rules.address()), UnwindContext::new());
    let fp = gimli::Register(cpu.frame_pointer as u16);
    let (mut right, mut wrong, mut unknown) = (0, Vec::new(), 0);
    let mut entries = section.entries(&bases);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = fde.parse(EhFrame::cie_from_offset).unwrap();
        let Ok(Some(code)) = text.data_range(fde.initial_address(), fde.len()) else { continue };
        let (states, _) = states(cpu, Entry::Unknown, code);
        let mut rows = fde.rows(&section, &bases, &mut context).unwrap();
        while let Some(row) = rows.next_row().unwrap() {
            let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { continue };
            let at = (row.start_address() - fde.initial_address()) as usize;
            let is_from_sp = usize::from(register.0) == cpu.registers.stack_pointer;
            // The cold part of a function has rules of its own, and starts inside the frame.
            if at == 0 && (!is_from_sp || offset != cpu.call_pushes) {
                break;
            }
            match states.get(at).copied().flatten() {
                Some(State::Unlinked { sp, .. }) if is_from_sp && sp != -offset => {
                    wrong.push(row.start_address());
                }
                Some(State::Unlinked { .. }) => right += 1,
                Some(State::Linked { slot, .. })
                    if row.register(fp) == Some(RegisterRule::Offset(slot)) =>
                {
                    right += 1
                }
                _ => unknown += 1,
            }
        }
    }
    // LLVM gives some unreachable instructions the rules of the entry point.
    assert!(right > 200 * wrong.len(), "{right} rows are right, but not {wrong:x?}");
    assert!(right > 4 * unknown, "{right} rows are right, and {unknown} are unknown");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn any_bytes_get_rules_that_can_be_written(code in prop::collection::vec(any::<u8>(), 1..2000)) {
        fuzz(&code);
    }
}
