//! One JIT entry or perf record. It is parsed when a frame is first found in it.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use jitscope_debug_object::image::Image;
use jitscope_debug_object::{Address, DebugObject, Frame, Symbolizer};
use jitscope_gpu::input::Budget;

use super::rules::Rules;
use super::unwind_table::UnwindTable;
use crate::arch::Cpu;
use crate::process::Program;
use crate::sources::perf::{Record, RecordId};

pub(super) enum Description {
    Entry(Rc<[u8]>),
    Record(Box<Record>),
    Nameless(Box<DebugObject>),
}

pub(super) struct Unit {
    pub(super) id: RecordId,
    description: Description,
    table: OnceCell<Box<UnwindTable>>,
    symbolizer: OnceCell<Symbolizer>,
    frames: RefCell<HashMap<Address, Rc<[Frame]>>>,
}

impl Unit {
    pub(super) fn new(id: RecordId, description: Description) -> Self {
        let (table, symbolizer, frames) = Default::default();
        Self { id, description, table, symbolizer, frames }
    }

    pub(super) fn rules(
        &self,
        cpu: &Cpu,
        program: &dyn Program,
        address: Address,
    ) -> Option<Rc<Rules>> {
        let elf = |object: &DebugObject| object.to_elf().bytes().to_vec();
        let file = || match &self.description {
            // Adopting an object file relocates its rules.
            Description::Entry(image) if Image::parse(image).ok()?.is_unlinked() => {
                DebugObject::adopt(image).map(|it| elf(&it)).ok().or_else(|| linked(image))
            }
            Description::Entry(image) => linked(image),
            Description::Record(record) => record.describe(program).as_ref().map(elf),
            Description::Nameless(object) => Some(elf(object)),
        };
        let table = self.table.get_or_init(|| UnwindTable::new(file().unwrap_or_default()).into());
        table.rules(cpu, address.0)
    }

    /// The functions that `address` is in, innermost first.
    pub(super) fn frames(&self, address: Address) -> Rc<[Frame]> {
        let find = || match &self.description {
            Description::Entry(_) => {
                self.symbolizer().iter().flat_map(|it| it.frames(address)).collect()
            }
            Description::Record(record) => [record.frame_at(address)].into(),
            Description::Nameless(_) => [].into(),
        };
        self.frames.borrow_mut().entry(address).or_insert_with(find).clone()
    }

    /// Only an entry has one.
    pub(super) fn symbolizer(&self) -> Option<&Symbolizer> {
        let Description::Entry(image) = &self.description else { return None };
        Some(
            self.symbolizer
                .get_or_init(|| Symbolizer::from_bytes(linked(image).unwrap_or_default())),
        )
    }
}

fn linked(image: &[u8]) -> Option<Vec<u8>> {
    Image::parse(image).ok()?.to_linked(Budget::default().left()).ok()
}
