//! What is kept of a lazy module: its objects, and which of them have been linked.

use foldhash::HashMap;
use jitscope_linker::input::Part;
use jitscope_linker::resolve::ObjectId;
use jitscope_rpc_schema::ExecutorAddr;

use super::entry::{Entry, Name};
use super::request::{FailureHandler, Options};

pub(super) struct Lazy {
    pub(super) on_failure: FailureHandler,
    /// What the runtime archives define, which other modules must not see.
    pub(super) private: HashMap<Name, Entry>,
    /// By [`ObjectId`].
    pub(super) units: Vec<Unit>,
    pub(super) libraries: Vec<Part>,
    pub(super) options: Options,
    pub(super) first_slot: ExecutorAddr,
    /// A name for the function behind each slot.
    pub(super) slots: Vec<Name>,
    pub(super) has_exit_handlers: bool,
}

pub(super) struct Unit {
    pub(super) part: Part,
    /// The objects that define what this one cannot reach through a stub.
    pub(super) needs: Vec<ObjectId>,
    pub(super) state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Waiting,
    Linking,
    Linked,
}

impl Lazy {
    pub(super) fn is_linking(&self, object: ObjectId) -> bool {
        self.units[object.0 as usize].state == State::Linking
    }

    /// Marks the waiting objects that `roots` lead to as being linked, and lists them in order.
    pub(super) fn claim(&mut self, mut roots: Vec<ObjectId>) -> Vec<ObjectId> {
        let mut claimed = Vec::new();
        while let Some(object) = roots.pop() {
            let unit = &mut self.units[object.0 as usize];
            if unit.state == State::Waiting {
                unit.state = State::Linking;
                roots.extend(&unit.needs);
                claimed.push(object);
            }
        }
        claimed.sort();
        claimed
    }
}
