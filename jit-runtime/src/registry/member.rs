//! One registered debug object, as part of an entry.

use std::borrow::{Borrow, BorrowMut};

use jitscope_debug_object::tiers;

use super::breakpoints::{Fingerprint, Memory};
use super::ids::MemberId;
use crate::DebugObject;

pub(super) struct Member {
    pub(super) id: MemberId,
    pub(super) object: DebugObject,
    /// Kept here, where reading it misses no cache.
    pub(super) weight: usize,
    /// Its code before any debugger knew it, if one was attached at the time.
    pub(super) untouched: Option<Fingerprint>,
    /// Whether it has been unregistered, and only waits for its entry to be rewritten.
    pub(super) has_left: bool,
}

impl Member {
    pub(super) fn new(id: MemberId, object: DebugObject, memory: Option<&Memory>) -> Self {
        let untouched = memory.map(|memory| memory.fingerprint(object.regions()));
        Self { id, weight: tiers::weight(&object), object, untouched, has_left: false }
    }

    pub(super) fn may_have_breakpoint(&self, memory: &Memory) -> bool {
        self.untouched.unwrap_or(Fingerprint::CLEAN) != memory.fingerprint(self.object.regions())
    }
}

pub(super) fn weight(members: &[Member]) -> usize {
    members.iter().map(|member| member.weight).sum()
}

impl Borrow<DebugObject> for Member {
    fn borrow(&self) -> &DebugObject {
        &self.object
    }
}

impl BorrowMut<DebugObject> for Member {
    fn borrow_mut(&mut self) -> &mut DebugObject {
        &mut self.object
    }
}
