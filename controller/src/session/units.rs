//! What is kept of a lazy module: its objects, and which of them have been linked.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jitscope_linker::input::Part;
use jitscope_linker::resolve::ObjectId;
use jitscope_rpc_schema::ExecutorAddr;

use super::request::{FailureHandler, Options};
use super::symbol::{Name, SymbolDef};

pub(super) struct Lazy {
    pub(super) on_failure: FailureHandler,
    /// What the runtime archives define, which other modules must not see.
    pub(super) private: HashMap<Name, SymbolDef>,
    /// By [`ObjectId`].
    pub(super) units: Vec<Unit>,
    pub(super) libraries: Vec<Part>,
    pub(super) options: Options,
    /// A name for the function behind each slot: the module's own, or one to ask for.
    pub(super) slots: BTreeMap<ExecutorAddr, Name>,
    /// Whether a stub can count on the controller, which a forked child does not have.
    pub(super) can_call_back: bool,
    pub(super) has_exit_handlers: bool,
}

pub(super) struct Unit {
    pub(super) part: Part,
    /// The objects that define what this one cannot reach through a stub.
    pub(super) needs: Vec<ObjectId>,
    pub(super) progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Waiting,
    Linking,
    Linked,
}

impl Lazy {
    pub(super) fn is_linking(&self, object: ObjectId) -> bool {
        self.units[object.0 as usize].progress == Progress::Linking
    }

    /// Marks the waiting objects that `roots` lead to as being linked, and lists them in order.
    pub(super) fn begin_linking(&mut self, mut roots: Vec<ObjectId>) -> Vec<ObjectId> {
        let mut linking = Vec::new();
        while let Some(object) = roots.pop() {
            let unit = &mut self.units[object.0 as usize];
            if unit.progress == Progress::Waiting {
                unit.progress = Progress::Linking;
                roots.extend(&unit.needs);
                linking.push(object);
            }
        }
        linking.sort();
        linking
    }
}
