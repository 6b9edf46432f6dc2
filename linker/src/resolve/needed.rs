//! ld's `--as-needed`: which shared libraries a program takes nothing from.

use jitscope_debug_object::Machine;
use jitscope_rpc_schema::ModuleId;

use super::global::Definition;
use super::resolver::resolve;
use super::scope::{PriorDefinition, Scope};
use crate::error::Result;
use crate::input::{Part, SharedObject};

/// For each of `parts`, whether a link of them all can do without it. Only a shared library that
/// `is_optional` can be spare.
pub fn spare_libraries(
    machine: Machine,
    parts: &[&Part],
    required: &[Vec<u8>],
    is_optional: impl Fn(usize) -> bool,
) -> Result<Vec<bool>> {
    let resolution = resolve(machine, parts, required, &EmptyScope)?;
    let globals = resolution.globals.iter();
    let undefined = globals.filter(|it| it.wanted && matches!(it.definition, Definition::None));
    let mut wanted: Vec<_> = undefined.map(|global| global.name).collect();
    let mut spare = vec![false; parts.len()];
    let mut libraries: Vec<(usize, &SharedObject)> = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        if let Part::Shared(library) = part {
            libraries.push((index, library));
            spare[index] = is_optional(index);
            wanted.extend(needs(library).filter(|_| !spare[index]));
        }
    }
    while let Some(name) = wanted.pop() {
        let plain = name.split(|byte| *byte == b'@').next().unwrap_or(name);
        if let Some((index, library)) = libraries.iter().find(|(_, it)| it.defines(plain))
            && std::mem::take(&mut spare[*index])
        {
            wanted.extend(needs(library));
        }
    }
    Ok(spare)
}

fn needs(library: &SharedObject) -> impl Iterator<Item = &[u8]> {
    library.open_names().filter(|(_, is_weak)| !is_weak).map(|(name, _)| name)
}

/// A process with no module in it yet.
struct EmptyScope;

impl Scope for EmptyScope {
    fn find(&self, _: &[u8]) -> Option<PriorDefinition> {
        None
    }

    fn is_program(&self) -> bool {
        true
    }

    fn describe(&self, _: ModuleId) -> String {
        String::new()
    }
}
