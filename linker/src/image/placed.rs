//! A plan with its addresses.

use jitscope_rpc_schema::{ExecutorAddr, Prepared, TlsAccess};
use object::elf;

use crate::layout::Position;
use crate::plan::{Plan, Referent};
use crate::resolve::{Export, Global, Value};

pub(super) struct Placed<'p, 'a> {
    pub(super) plan: &'p Plan<'a>,
    pub(super) prepared: &'p Prepared,
}

impl<'a> Placed<'_, 'a> {
    /// Zero for a weak symbol that nobody defines, and an offset for a thread-local one.
    pub(super) fn address(&self, target: Referent) -> ExecutorAddr {
        match target {
            Referent::Own(Position::Memory(place)) => self.prepared.address(place),
            Referent::Own(Position::Tls(offset)) | Referent::EarlierTls { offset, .. } => {
                ExecutorAddr(offset)
            }
            Referent::Fixed(address) => address,
            Referent::NewStub(index) => self.plan.new_stubs[index as usize],
            Referent::Import(id) => {
                let index = self.plan.tables.imports.get_index_of(&id);
                index.and_then(|index| self.prepared.symbols[index]).unwrap_or_default()
            }
        }
    }

    pub(super) fn tls_answer(&self, target: Referent, access: TlsAccess) -> [u64; 2] {
        let index = self.plan.tables.tls.get_index_of(&(target, access));
        index.and_then(|index| self.prepared.tls_answers[index]).unwrap_or_default()
    }

    pub(super) fn exports(&self) -> Vec<Export<'a>> {
        let resolution = &self.plan.resolution;
        let export = |(id, global): (_, &Global<'a>)| {
            let (object, symbol) = resolution.definer(global)?;
            let value = match self.plan.symbols.definition(id)? {
                Referent::Own(Position::Tls(offset)) => {
                    Value::ThreadLocal { block: self.prepared.allocation, offset }
                }
                Referent::EarlierTls { block, offset } => Value::ThreadLocal { block, offset },
                // A library's thread-local variable, which later links will find there too.
                Referent::Import(_) if symbol.kind == elf::STT_TLS => return None,
                target => Value::Address(self.address(target)),
            };
            let (name, hidden, size) = (global.name, global.hidden, symbol.size);
            let export =
                Export { name, hidden, can_interpose: global.can_interpose(), value, size };
            (!resolution.is_private(object)).then_some(export)
        };
        resolution.globals().filter_map(export).collect()
    }
}
