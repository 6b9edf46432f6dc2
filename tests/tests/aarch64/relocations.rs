//! Every relocation, at fixed addresses. The assembler, given the number, is the oracle.

use std::collections::BTreeSet;
use std::fs;

use jitscope::Machine;
use jitscope_linker::image::LinkedImage;
use jitscope_linker::input::{Blob, Part};
use jitscope_linker::plan::{DebugOptions, Plan};
use jitscope_linker::resolve::{PriorDefinition, Scope, resolve};
use jitscope_linker::{arch, fake_executor};
use jitscope_rpc_schema::{ExecutorAddr, ModuleId, Segment};
use jitscope_tests::{Scratch, aarch64};
use object::elf;

const CODE: u64 = 0x7000_0000_0000;
/// Near enough for the tiny code model.
const READ_ONLY: u64 = CODE + 0x4_5100;
const THREAD_OFFSET: u64 = 0x10;

struct Nothing;

impl Scope for Nothing {
    fn find(&self, _: &[u8]) -> Option<PriorDefinition> {
        None
    }

    fn describe(&self, _: ModuleId) -> String {
        String::new()
    }
}

/// The code that `text` links to. It may use `zero`, which is 0, `start`, which is where it starts,
/// and the thread-local `variable`, which is 16 bytes into its block.
fn link(text: &str) -> Result<Vec<u8>, String> {
    let scratch = Scratch::new();
    let others = ".globl zero, variable; zero = 0; .section .tbss; .zero 16; variable: .zero 8";
    let parts = [&format!(".globl start; start:\n{text}\n"), others].map(|text| {
        let source = scratch.write("test.s", text);
        let object = aarch64::build(&scratch, "clang", &[source], &["-c"], "test.o");
        Part::Object(Blob::new(b"test.o", fs::read(object).unwrap()))
    });
    let resolution = resolve(Machine::Aarch64, &parts.each_ref(), &[], &Nothing).unwrap();
    let plan = Plan::new(resolution, DebugOptions::default(), |_| None).unwrap();
    let mut prepared = fake_executor::prepare(&plan.request());
    for (segment, start) in [(Segment::Code, CODE), (Segment::ReadOnly, READ_ONLY)] {
        prepared.segments[segment] = ExecutorAddr(start)..ExecutorAddr(start + 0x1000);
    }
    prepared.tls_answers.fill(Some([THREAD_OFFSET, 0]));
    let image = LinkedImage::new(plan, &prepared);
    image.map(|image| image.segments[Segment::Code].clone()).map_err(|error| error.to_string())
}

/// A relocation, its target, an instruction with `?` for its field, and what belongs there. In
/// that, `pc` is the instruction's address and `got` the table's. Entries are in order of first use.
const ROWS: &str = "
    NONE                | zero                    | add x1, x2, #?      | 0
    ABS64               | start+3                 | .quad ?             | code+3
    ABS32               | zero+0xfedcba98         | .long ?             | 0xfedcba98
    ABS16               | zero-2                  | .short ?, 0         | -2
    PREL64              | zero                    | .quad ?             | -pc
    PREL32              | start                   | .long ?             | code-pc
    PREL16              | start                   | .short ?, 0         | code-pc
    PLT32               | start                   | .long ?             | code-pc
    GOTPCREL32          | zero+4                  | .long ?             | got+4-pc
    GOTREL64            | zero                    | .quad ?             | -got
    GOTREL32            | start                   | .long ?             | code-got
    CALL26              | start+0x7fff000         | bl #?               | code+0x7fff000-pc
    JUMP26              | start                   | b #?                | code-pc
    CONDBR19            | start+0xff000           | b.ne #?             | code+0xff000-pc
    TSTBR14             | start                   | tbz x3, #33, #?     | code-pc
    LD_PREL_LO19        | start-0xf0000           | ldr q3, #?          | code-0xf0000-pc
    ADR_PREL_LO21       | start+0x12347           | adr x3, #?          | code+0x12347-pc
    ADR_PREL_PG_HI21    | start-0x12345678        | adrp x3, #?         | -0x12346000
    ADR_PREL_PG_HI21_NC | zero+0x12345678         | adrp x3, #?         | 0x12345000
    ADD_ABS_LO12_NC     | zero+0x12fed            | add x1, x2, #?      | 0xfed
    LDST*_ABS_LO12_NC   | zero+0x12ff0            | ldr *1, [x2, #?]    | 0xff0
    MOVW_UABS_G0        | zero+0xfedc             | movz x1, #?         | 0xfedc
    MOVW_UABS_G1        | zero+0xfedc1234         | movz x1, #?, lsl 16 | 0xfedc
    MOVW_UABS_G2        | start                   | movz x1, #?, lsl 32 | 0x7000
    MOVW_UABS_G3        | zero-1                  | movz x1, #?, lsl 48 | 0xffff
    MOVW_UABS_G0_NC     | zero+0x4444333322221111 | movk x1, #?         | 0x1111
    MOVW_UABS_G1_NC     | zero+0x4444333322221111 | movk x1, #?, lsl 16 | 0x2222
    MOVW_UABS_G2_NC     | zero+0x4444333322221111 | movk x1, #?, lsl 32 | 0x3333
    MOVW_SABS_G0        | zero-0xfedc             | mov x1, #?          | -0xfedc
    MOVW_SABS_G1        | zero+0xfedc0000         | movz x1, #?, lsl 16 | 0xfedc
    MOVW_SABS_G2        | zero-0x500000001        | .inst 0xd2c00001+?  | 5*32-0x40000000
    MOVW_PREL_G0        | start                   | mov x1, #?          | code-pc
    MOVW_PREL_G1        | start+0x5f000           | movz x1, #?, lsl 16 | 5
    MOVW_PREL_G2        | start+0x500001000       | movz x1, #?, lsl 32 | 5
    MOVW_PREL_G3        | zero                    | movk x1, #?, lsl 48 | 0xffff
    MOVW_PREL_G0_NC     | zero                    | movk x1, #?         | -pc&0xffff
    MOVW_PREL_G1_NC     | zero+0x50000            | movk x1, #?, lsl 16 | 4
    MOVW_PREL_G2_NC     | zero                    | movk x1, #?, lsl 32 | 0x8fff
    ADR_GOT_PAGE        | start                   | adrp x3, #?         | 0x45000
    LD64_GOT_LO12_NC    | start                   | ldr x1, [x2, #?]    | (got+8)&0xfff
    GOT_LD_PREL19       | start                   | ldr x1, #?          | got+8-pc
    LD64_GOTOFF_LO15    | start                   | ldr x1, [x2, #?]    | 8
    LD64_GOTPAGE_LO15   | start                   | ldr x1, [x2, #?]    | (got+8)&0xfff
    MOVW_GOTOFF_G0      | start                   | movz x1, #?         | 8
    MOVW_GOTOFF_G0_NC   | start                   | movk x1, #?         | 8
    MOVW_GOTOFF_G1      | start+0x20000           | movz x1, #?, lsl 16 | 2
    MOVW_GOTOFF_G1_NC   | start+0x20000           | movk x1, #?, lsl 16 | 2
    MOVW_GOTOFF_G2      | start+0x300000000       | movz x1, #?, lsl 32 | 3
    MOVW_GOTOFF_G2_NC   | start+0x300000000       | movk x1, #?, lsl 32 | 3
    MOVW_GOTOFF_G3      | start+0x4000000000000   | movz x1, #?, lsl 48 | 4

    TLSGD_ADR_PREL21            | variable         | adr x0, #?          | got+16-pc
    TLSGD_ADR_PAGE21            | variable         | adrp x0, #?         | 0x45000
    TLSGD_ADD_LO12_NC           | variable         | add x0, x0, #?      | (got+16)&0xfff
    TLSGD_MOVW_G1               | variable+0x20000 | movz x0, #?, lsl 16 | 2
    TLSGD_MOVW_G0_NC            | variable         | movk x0, #?         | 16
    TLSLD_ADR_PREL21            | variable         | adr x0, #?          | got+32-pc
    TLSLD_ADR_PAGE21            | variable         | adrp x0, #?         | 0x45000
    TLSLD_ADD_LO12_NC           | variable         | add x0, x0, #?      | (got+32)&0xfff
    TLSLD_MOVW_G1               | variable+0x20000 | movz x0, #?, lsl 16 | 2
    TLSLD_MOVW_G0_NC            | variable         | movk x0, #?         | 32
    TLSLD_LD_PREL19             | variable         | ldr x0, #?          | got+32-pc
    TLSIE_ADR_GOTTPREL_PAGE21   | variable         | adrp x0, #?         | 0x45000
    TLSIE_LD64_GOTTPREL_LO12_NC | variable         | ldr x0, [x0, #?]    | (got+48)&0xfff
    TLSIE_LD_GOTTPREL_PREL19    | variable         | ldr x0, #?          | got+48-pc
    TLSIE_MOVW_GOTTPREL_G1      | variable+0x20000 | movz x0, #?, lsl 16 | 2
    TLSIE_MOVW_GOTTPREL_G0_NC   | variable         | movk x0, #?         | 48
    TLSDESC_ADR_PAGE21          | variable         | adrp x0, #?         | 0x45000
    TLSDESC_LD64_LO12           | variable         | ldr x1, [x0, #?]    | (got+64)&0xfff
    TLSDESC_ADD_LO12            | variable         | add x0, x0, #?      | (got+64)&0xfff
    TLSDESC_ADR_PREL21          | variable         | adr x0, #?          | got+64-pc
    TLSDESC_LD_PREL19           | variable         | ldr x1, #?          | got+64-pc
    TLSDESC_OFF_G1              | variable+0x20000 | movz x0, #?, lsl 16 | 2
    TLSDESC_OFF_G0_NC           | variable         | movk x0, #?         | 64
    TLSDESC_LDR                 | variable         | ldr x1, [x0, #?]    | 0
    TLSDESC_ADD                 | variable         | add x0, x0, #?      | 0
    TLSDESC_CALL                | variable         | blr x?              | 0

    TLS_DTPREL64         | variable+1           | .quad ?                | 17
    @_MOVW_%_G0          | variable             | movz x0, #?            | 16
    @_MOVW_%_G0_NC       | variable+0x20000     | movk x0, #?            | 16
    @_MOVW_%_G1          | variable+0x20000     | movz x0, #?, lsl 16    | 2
    @_MOVW_%_G1_NC       | variable+0x300020000 | movk x0, #?, lsl 16    | 2
    @_MOVW_%_G2          | variable+0x300020000 | movz x0, #?, lsl 32    | 3
    @_ADD_%_HI12         | variable+0xfed000    | add x0, x0, #?, lsl 12 | 0xfed
    @_ADD_%_LO12         | variable+0xf00       | add x0, x0, #?         | 0xf10
    @_ADD_%_LO12_NC      | variable+0x1f00      | add x0, x0, #?         | 0xf10
    @_LDST*_%_LO12       | variable+0xf00       | ldr *0, [x0, #?]       | 0xf10
    @_LDST*_%_LO12_NC    | variable+0x1f00      | ldr *0, [x0, #?]       | 0xf10";

/// [`ROWS`], with each width of load for `*`, and each kind of thread-local offset for `@` and `%`.
fn rows() -> Vec<[String; 4]> {
    let widths = [("8", "b"), ("16", "h"), ("32", "s"), ("64", "d"), ("128", "q")];
    let mut rows = Vec::new();
    for line in ROWS.lines().filter(|line| !line.is_empty()) {
        for (model, offset) in [("TLSLD", "DTPREL"), ("TLSLE", "TPREL")] {
            for (bits, register) in widths {
                let line = line.replace('@', model).replace('%', offset);
                let line = line.replace("LDST*", &format!("LDST{bits}"));
                let line = line.replace("ldr *", &format!("ldr {register}"));
                let row = Vec::from_iter(line.split('|').map(|it| it.trim().to_owned()));
                rows.extend(row.try_into().ok().filter(|row| !rows.contains(row)));
            }
        }
    }
    rows
}

fn relocated(name: &str, target: &str, instruction: &str) -> String {
    format!(".reloc ., R_AARCH64_{name}, {target}\n{}\n", instruction.replace('?', "0"))
}

#[test]
fn each_relocation_makes_the_instruction_that_the_assembler_would() {
    let rows = rows();
    // Each row gets 8 bytes, after the table's address.
    let lines =
        rows.iter().map(|[name, target, it, _]| relocated(name, target, it) + ".p2align 3\n");
    let ours = link(&format!(".quad _GLOBAL_OFFSET_TABLE_\n{}", String::from_iter(lines))).unwrap();
    let (got, ours) = ours.as_chunks::<8>().0.split_first().unwrap();

    let lines = (1..).zip(&rows).map(|(index, [_, _, instruction, value])| {
        let value = value.replace("pc", &(CODE + 8 * index).to_string());
        let value = value.replace("got", &u64::from_le_bytes(*got).to_string());
        let value = value.replace("code", &CODE.to_string());
        let value = if value == "0" { value } else { format!("({value})") };
        instruction.replace('?', &value) + "\n.p2align 3\n"
    });
    let expected = link(&String::from_iter(lines)).unwrap();
    for (index, row) in rows.iter().enumerate() {
        assert_eq!(ours[index], expected.as_chunks::<8>().0[index], "{row:?}");
    }

    let cpu = arch::cpu(Machine::Aarch64).unwrap();
    let known = (0..2048).filter(|&kind| cpu.howto(elf::RelocationType(kind)).is_some());
    assert_eq!(known.count(), BTreeSet::from_iter(rows.iter().map(|row| &row[0])).len());
}

#[test]
fn a_value_that_would_lose_bits_is_refused() {
    for (name, target, why) in [
        ("CALL26", "start+0x8000000", "cannot hold 0x8000000, the value for `start`, in 28 bits"),
        ("CALL26", "start+6", "needs a multiple of 4"),
        ("TSTBR14", "start+0x8000", "in 16 bits"),
        ("LDST64_ABS_LO12_NC", "zero+4", "needs a multiple of 8"),
        ("ADR_PREL_PG_HI21", "zero", "cannot reach `zero` at 0x0; recompile with -fPIC"),
        ("MOVW_UABS_G0", "zero+0x10000", "in 16 bits"),
        ("MOVW_SABS_G0", "zero-0x10001", "in 17 bits"),
        ("TLSLE_ADD_TPREL_HI12", "variable+0x1000000", "in 24 bits"),
    ] {
        let error = link(&relocated(name, target, "nop")).unwrap_err();
        assert!(error.starts_with(&format!("test.o: .text+0x0: R_AARCH64_{name} ")), "{error}");
        assert!(error.contains(why), "{error}");
    }
}
