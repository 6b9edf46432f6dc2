//! What only the engine knows about a compiled function: its lines, variables and inlined calls.

use std::path::Path;

use jitscope_cranelift::{Description, Position, Type, TypeId};

use crate::lower::{Home, Instance, Notes};
use crate::syntax::{Kind, Program};
use crate::tokens;

pub fn function(out: &mut Description, program: &Program<'_>, notes: &Notes<'_>, file: &Path) {
    let own = notes.instances[0].definition;
    let in_file = |tokens::Position { line, column }| Position { file, line, column };
    out.name(own.name).function().returns(Type::I64);
    out.lines(in_file(own.position), |origin| in_file(notes.origins[origin.bits() as usize].0));

    let mut ranges = vec![Vec::new(); notes.instances.len()];
    for (offsets, origin) in out.source_locations() {
        let (_, instance) = notes.origins[origin.bits() as usize];
        ranges[instance].push(offsets.clone());
    }

    let records = records(out, program);
    for (instance, ranges) in notes.instances.iter().zip(ranges) {
        if let Some(call) = instance.call {
            out.function().begin_inlined(instance.definition.name, ranges, call.line, call.column);
            variables(out, instance, &records);
            out.function().end_scope();
        } else {
            variables(out, instance, &records);
        }
    }
}

fn records(out: &mut Description, program: &Program<'_>) -> Vec<TypeId> {
    let mut types = Vec::new();
    for record in &program.records {
        let structure = out.function().structure(record.name, 8 * record.fields.len());
        for (index, &field) in record.fields.iter().enumerate() {
            out.function().field(structure, field, Type::I64, 8 * index);
        }
        types.push(structure);
    }
    types
}

fn variables(out: &mut Description, instance: &Instance<'_>, records: &[TypeId]) {
    for (index, &(name, kind)) in instance.definition.variables.iter().enumerate() {
        let of = match kind {
            Kind::Integer => Type::I64.into(),
            Kind::Text => Type::String.into(),
            Kind::Record(record) => records[record],
        };
        let home: jitscope_cranelift::Home = match instance.homes[index] {
            Home::Slot(slot) => slot.into(),
            Home::Allocated(_, label) => label.into(),
        };
        match index {
            0 => out.parameter(name, of, home),
            _ => out.local(name, of, home),
        };
    }
}
