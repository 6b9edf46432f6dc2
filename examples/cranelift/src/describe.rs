//! From what Cranelift knows about a compiled function to what a debugger needs.

use std::path::Path;

use anyhow::{Context, Result, bail};
use cranelift_codegen::gimli::LittleEndian;
use cranelift_codegen::gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::{CompiledCode, LabelValueLoc};
use jitscope_jit_runtime::{Function, Location, Register, Type, TypeId, Unwind};

use crate::lower::{Home, Instance, Notes};
use crate::syntax::{Kind, Program};

pub struct Compiled<'a> {
    pub program: &'a Program<'a>,
    pub notes: Notes<'a>,
    pub code: &'a CompiledCode,
    pub start: *const u8,
    pub isa: &'a dyn TargetIsa,
}

impl Compiled<'_> {
    pub fn describe(&self, source: &Path) -> Result<Function> {
        let (own, size) = (self.notes.instances[0].definition, self.code.code_buffer().len());
        let mut function = Function::new(own.name, self.start, size);
        let rules = eh_frame(self.code, self.start, self.isa)?;
        function.file(source).returns(Type::I64).unwind(Unwind::EhFrame(rules));

        // Debuggers take the second row for the end of the prologue, so a statement must not get a
        // row for each instruction.
        let mut current = own.position;
        function.line_and_column(0, current.line, current.column);
        let mut ranges = vec![Vec::new(); self.notes.instances.len()];
        for run in self.code.buffer.get_srclocs_sorted().iter().filter(|it| !it.loc.is_default()) {
            let (position, instance) = self.notes.origins[run.loc.bits() as usize];
            ranges[instance].push(run.start as usize..run.end as usize);
            if position != current {
                current = position;
                function.line_and_column(run.start as usize, position.line, position.column);
            }
        }

        let records = self.records(&mut function);
        for (instance, ranges) in self.notes.instances.iter().zip(ranges) {
            if let Some(call) = instance.call {
                function.begin_inlined(instance.definition.name, ranges, call.line, call.column);
                self.variables(&mut function, instance, &records)?;
                function.end_scope();
            } else {
                self.variables(&mut function, instance, &records)?;
            }
        }
        Ok(function)
    }

    fn records(&self, function: &mut Function) -> Vec<TypeId> {
        let mut types = Vec::new();
        for record in &self.program.records {
            let structure = function.structure(record.name, 8 * record.fields.len());
            for (index, &field) in record.fields.iter().enumerate() {
                function.field(structure, field, Type::I64, 8 * index);
            }
            types.push(structure);
        }
        types
    }

    fn variables(
        &self,
        function: &mut Function,
        instance: &Instance<'_>,
        records: &[TypeId],
    ) -> Result<()> {
        let frame = self.code.buffer.frame_layout().context("Cranelift gave no frame layout")?;
        for (index, &(name, kind)) in instance.definition.variables.iter().enumerate() {
            let of = match kind {
                Kind::Integer => Type::I64.into(),
                Kind::Text => Type::String.into(),
                Kind::Record(record) => records[record],
            };
            let (at, moves) = match instance.homes[index] {
                Home::Slot(slot) => {
                    let offset =
                        frame.stackslots[slot].offset as i32 - frame.frame_to_fp_offset as i32;
                    (Location::Memory(Register::RBP, offset), None)
                }
                Home::Allocated(_, label) => {
                    (Location::Nowhere, self.code.value_labels_ranges.get(&label))
                }
            };
            match index {
                0 => function.parameter_of_type(name, of, at),
                _ => function.local_of_type(name, of, at),
            };
            for stay in moves.into_iter().flatten() {
                let at = match stay.loc {
                    LabelValueLoc::CFAOffset(offset) => Location::Frame(offset.try_into()?),
                    LabelValueLoc::Reg(register) => {
                        Location::Register(Register(self.isa.map_regalloc_reg_to_dwarf(register)?))
                    }
                };
                function.during(stay.start as usize..stay.end as usize, at);
            }
        }
        Ok(())
    }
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
