//! From what Cranelift knows about a compiled function to what a debugger needs.

use std::path::Path;

use anyhow::{Context, Result, bail};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::gimli::LittleEndian;
use cranelift_codegen::gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use jitscope_jit_runtime::{Function, Location, Register, Type, Unwind};

use crate::compile::Compiled;

pub fn function(
    compiled: &Compiled<'_>,
    start: *const u8,
    source: &Path,
    isa: &dyn TargetIsa,
) -> Result<Function> {
    let code = &compiled.code;
    let mut function = Function::new(compiled.name, start, code.code_buffer().len());
    function.returns(Type::I64).unwind(Unwind::EhFrame(eh_frame(code, start, isa)?));

    // The compiler stored a line in each source location. Debuggers take the second row for the end
    // of the prologue, so a line must not get a row for each instruction.
    function.file(source).line(0, compiled.line);
    let mut current = compiled.line;
    for range in code.buffer.get_srclocs_sorted() {
        if !range.loc.is_default() && range.loc.bits() != current {
            current = range.loc.bits();
            function.line(range.start as usize, current);
        }
    }

    let frame = code.buffer.frame_layout().context("Cranelift gave no frame layout")?;
    for (index, &(name, slot)) in compiled.variables.iter().enumerate() {
        let offset = frame.stackslots[slot].offset as i32 - frame.frame_to_fp_offset as i32;
        let location = Location::Memory(Register::RBP, offset);
        match index {
            0 => function.parameter(name, Type::I64, location),
            _ => function.local(name, Type::I64, location),
        };
    }
    Ok(function)
}

fn eh_frame(code: &CompiledCode, start: *const u8, isa: &dyn TargetIsa) -> Result<Vec<u8>> {
    let (Some(cie), Some(UnwindInfo::SystemV(rules))) =
        (isa.create_systemv_cie(), code.create_unwind_info(isa)?)
    else {
        bail!("Cranelift gave no System V unwind rules");
    };
    let mut table = FrameTable::default();
    let cie = table.add_cie(cie);
    table.add_fde(cie, rules.to_fde(Address::Constant(start as u64)));
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section)?;
    Ok(section.0.into_vec())
}
