//! Links at fixed addresses, with nothing run. The objects come from the system's assembler.

use std::io::Write;
use std::process::{Command, Stdio};

use jitscope_debug_object::Machine;
use jitscope_rpc_schema::{ExecutorAddr, ModuleId, Segment};

use crate::error::Result;
use crate::fake_executor::{BASE, FAR, NEAR, SPACING, prepare};
use crate::image::LinkedImage;
use crate::input::{Blob, Part};
use crate::plan::{DebugOptions, Plan};
use crate::resolve::{PriorDefinition, Scope, resolve};

struct Nothing;

impl Scope for Nothing {
    fn find(&self, _: &[u8]) -> Option<PriorDefinition> {
        None
    }

    fn describe(&self, _: ModuleId) -> String {
        String::new()
    }
}

fn assemble(text: &str) -> Part {
    let object = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new("timeout");
    command.args(["60", "as", "-o"]).arg(object.path()).stdin(Stdio::piped());
    let mut assembler = command.spawn().unwrap();
    assembler.stdin.take().unwrap().write_all(format!("{text}\n").as_bytes()).unwrap();
    assert!(assembler.wait().unwrap().success());
    Part::Object(Blob::new(b"test.o", std::fs::read(object.path()).unwrap()))
}

/// The code and the read-only segment, and the part of that which is `.eh_frame`.
fn link(texts: &[&str]) -> Result<[Vec<u8>; 3]> {
    let inputs: Vec<_> = texts.iter().map(|text| assemble(text)).collect();
    let parts: Vec<_> = inputs.iter().collect();
    let plan = Plan::new(
        resolve(Machine::X86_64, &parts, &[], &Nothing)?,
        DebugOptions::default(),
        |_| None,
    )?;
    let prepared = prepare(&plan.request());
    let image = LinkedImage::new(plan, &prepared)?;
    let [code, read_only, _] = Segment::ALL.map(|segment| image.segments[segment].clone());
    let offset = |address: ExecutorAddr| (address.0 - BASE - SPACING) as usize;
    let table = image.unwind_table.map_or(0..0, |it| offset(it.start)..offset(it.end));
    let eh_frame = read_only[table].to_vec();
    Ok([code, read_only, eh_frame])
}

/// Where the displacement at `field` leads.
fn follow(code: &[u8], field: usize) -> u64 {
    let displacement = i32::from_le_bytes(*code[field..].first_chunk().unwrap());
    (BASE + field as u64 + 4).wrapping_add_signed(displacement.into())
}

fn load(read_only: &[u8], address: u64) -> u64 {
    u64::from_le_bytes(*read_only[(address - BASE - SPACING) as usize..].first_chunk().unwrap())
}

#[test]
fn a_call_goes_through_a_stub_only_when_it_must() {
    let [code, read_only, _] = link(&["call near; call far"]).unwrap();
    assert_eq!(follow(&code, 1), NEAR);
    let stub = (follow(&code, 6) - BASE) as usize;
    assert_eq!(code[stub..stub + 2], [0xff, 0x25]);
    assert_eq!(load(&read_only, follow(&code, stub + 2)), FAR);
}

#[test]
fn a_got_load_is_relaxed_only_within_range() {
    for (instruction, kept, relaxed) in [
        ("mov NAME@GOTPCREL(%rip), %rax", &[0x48, 0x8b, 0x05][..], &[0x48, 0x8d, 0x05][..]),
        ("call *NAME@GOTPCREL(%rip)", &[0xff, 0x15], &[0x67, 0xe8]),
        ("jmp *NAME@GOTPCREL(%rip)", &[0xff, 0x25], &[0x90, 0xe9]),
    ] {
        let [code, ..] = link(&[&instruction.replace("NAME", "near")]).unwrap();
        assert_eq!((&code[..relaxed.len()], follow(&code, relaxed.len())), (relaxed, NEAR));
        let [code, read_only, _] = link(&[&instruction.replace("NAME", "far")]).unwrap();
        assert_eq!((&code[..kept.len()], load(&read_only, follow(&code, kept.len()))), (kept, FAR));
    }
    let [code, read_only, _] = link(&["add near@GOTPCREL(%rip), %rax"]).unwrap();
    assert_eq!(load(&read_only, follow(&code, 3)), NEAR);
}

#[test]
fn an_overflow_names_the_place_the_symbol_and_the_remedy() {
    assert_eq!(
        link(&["nop; movq $far, %rax"]).unwrap_err().to_string(),
        "test.o: .text+0x4: R_X86_64_32S cannot reach `far` at 0x6ffffffff000; recompile with -fPIC"
    );
    let fits = link(&[".byte small", ".globl small; small = 255"]).unwrap();
    assert_eq!(fits[0][0], 255);
    let error = link(&[".byte small", ".globl small; small = 256"]).unwrap_err().to_string();
    assert!(
        error.ends_with("R_X86_64_8 cannot hold 0x100, the value for `small`, in 8 bits"),
        "{error}"
    );
}

#[test]
fn eh_frame_has_one_cie_no_dead_fde_and_one_terminator() {
    let inline = ".section .text.f,\"axG\",@progbits,f,comdat; .weak f; f: .cfi_startproc; ret; .cfi_endproc";
    let terminated = ".section .eh_frame,\"a\",@unwind; .long 0";
    let plain = "g: .cfi_startproc; ret; .cfi_endproc";
    let [_, _, table] = link(&[inline, terminated, inline, plain]).unwrap();
    let word = |at: usize| u32::from_le_bytes(*table[at..].first_chunk().unwrap()) as usize;
    let (mut at, mut records) = (0, Vec::new());
    while word(at) != 0 {
        records.push(if word(at + 4) == 0 { None } else { Some(at + 4 - word(at + 4)) });
        at += 4 + word(at);
    }
    assert_eq!((records, at + 4), (vec![None, Some(0), Some(0)], table.len()));
}

#[test]
fn sections_keep_their_ties_when_idle_ones_are_left_out() {
    let object = |byte| {
        format!(
            ".section .idle,\"\",@progbits; .quad nowhere
             .section .text.f,\"axG\",@progbits,f,comdat; .weak f; f: ret
             .section .about,\"ao\",@progbits,f; .byte {byte}"
        )
    };
    let label = ".section .text.end,\"ax\"; .globl end_of_code; end_of_code:";
    let user = ".section .rodata; .quad end_of_code";
    let [_, read_only, _] = link(&[user, &object(7), &object(8), label]).unwrap();
    assert_eq!(load(&read_only, BASE + SPACING), BASE + 1);
    assert_eq!(read_only[8..10], [7, 0]);
}
