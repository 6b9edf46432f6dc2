//! What must run before a link's code may: IFUNC resolvers and constructors, and with them the
//! destructors that are to follow.

use jitscope_rpc_schema::{self as rpc, ExecutorAddr, Finalizer, Segments};

use super::placed::Placed;
use crate::input::{Priority, Stage};
use crate::layout::Position;

#[derive(Default)]
pub struct Startup {
    indirect_slots: Vec<ExecutorAddr>,
    /// A fragment has no priority, and so is before every constructor and after every destructor.
    functions: Vec<(Stage, Option<Priority>, Finalizer)>,
}

impl Startup {
    pub fn is_empty(&self) -> bool {
        self.indirect_slots.is_empty() && self.functions.is_empty()
    }

    pub(super) fn has_finalizers(&self) -> bool {
        self.functions.iter().any(|(stage, ..)| *stage == Stage::Fini)
    }

    /// Takes out what must run even before the constructors of libraries.
    pub fn take_preinitializers(&mut self) -> Vec<ExecutorAddr> {
        let early = self.functions.extract_if(.., |(stage, ..)| *stage == Stage::Preinit);
        early.map(|(.., entry)| entry.function).collect()
    }

    /// Starts several links as if they had been one: by priority first, and then in order.
    pub fn combine(links: impl IntoIterator<Item = Self>) -> rpc::Startup {
        let mut startup = rpc::Startup::default();
        let mut functions = Vec::new();
        for link in links {
            startup.indirect_slots.extend(link.indirect_slots);
            functions.extend(link.functions);
        }
        functions.sort_by_key(|&(stage, priority, _)| (stage, priority));
        // Finalizers run backwards, but the fragments of `_fini` do not.
        let start = functions.partition_point(|it| it.0 < Stage::Fini);
        let end = functions.partition_point(|it| (it.0, it.1) <= (Stage::Fini, None));
        functions[start..end].reverse();
        for (stage, _, entry) in functions {
            match stage {
                Stage::Preinit | Stage::Init => startup.initializers.push(entry.function),
                Stage::Fini => startup.finalizers.push(entry),
            }
        }
        startup
    }

    /// Lists the fragments, and reads the arrays of function pointers out of the relocated `segments`.
    pub(super) fn new(placed: &Placed<'_, '_>, segments: &Segments<Vec<u8>>) -> Self {
        let Placed { plan, prepared } = placed;
        let dso_handle = prepared.address(plan.symbols.synthetic.dso_handle);
        let fragment = |&(stage, place): &_| {
            let function = prepared.address(place);
            (stage, None, Finalizer { function, dso_handle })
        };
        let mut functions: Vec<_> = plan.layout.fragments.iter().map(fragment).collect();
        for &(stage, priority, chunk) in &plan.layout.arrays {
            let chunk = &plan.layout.chunks[chunk];
            let section = plan.resolution[chunk.object].section(chunk.section);
            let Position::Memory(place) = chunk.to else { continue };
            let bytes = &segments[place.segment][place.offset as usize..][..chunk.bytes.len()];
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            // Old start-up files mark the ends of the list with these.
            let entries = words.filter(|word| !matches!(*word, 0 | u64::MAX)).map(ExecutorAddr);
            let first = functions.len();
            functions.extend(
                entries.map(|it| (stage, Some(priority), Finalizer { function: it, dso_handle })),
            );
            if section.is_reversed_array() {
                functions[first..].reverse();
            }
        }
        let slots = plan.symbols.indirects.iter().map(|it| prepared.address(it.slot));
        Self { indirect_slots: slots.collect(), functions }
    }
}
