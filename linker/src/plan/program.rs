//! What the dynamic loader is told of a link of the program: all that `-rdynamic` would export.

use jitscope_rpc_schema::{Export, Program, Segment, Site};
use object::elf;

use super::symbols::{Referent, Symbols};
use super::tables::Tables;
use crate::layout::Position;
use crate::resolve::{Definition, Resolution};

pub(super) fn describe(resolution: &Resolution<'_>, symbols: &Symbols, tables: &Tables) -> Program {
    let mut exports = Vec::with_capacity(resolution.globals.len());
    for (id, global) in resolution.globals().filter(|(_, global)| !global.hidden) {
        let Some((_, symbol)) = resolution.definer(global) else { continue };
        let is_inline = matches!(global.definition, Definition::Own { is_inline: true, .. });
        let site = |referent| match referent {
            Referent::Own(Position::Memory(place)) => Some(Site::Place(place)),
            Referent::Own(Position::Tls(offset)) => Some(Site::ThreadLocal(offset)),
            Referent::Fixed(address) => Some(Site::Address(address)),
            // A variable that gives way to a library's is the library's to export.
            Referent::Import(_) if !resolution.shared.defines(global.name) => {
                symbols.fallbacks.get(&id).copied().map(Site::Place)
            }
            Referent::Import(_) | Referent::EarlierTls { .. } | Referent::NewStub(_) => None,
        };
        let export = |site, size| Export {
            name: global.name.to_vec().into(),
            site,
            size,
            is_function: match site {
                Site::Place(place) => place.segment == Segment::Code,
                _ => symbol.kind == elf::STT_FUNC,
            },
            is_inline,
        };
        let [named, defined] = [symbols.named(id), symbols.definition(id)].map(|it| site(it?));
        // A stub is the function's address, and comes first.
        exports.extend(named.filter(|_| named != defined).map(|stub| export(stub, 1)));
        let size = if symbol.kind == elf::STT_GNU_IFUNC { 1 } else { symbol.size };
        exports.extend(defined.map(|site| export(site, size)));
    }
    let executable_stack = resolution.objects.iter().any(|object| object.asks_for_executable_stack);
    Program { exports, executable_stack, is_compact: tables.is_compact, ..Program::default() }
}
