//! One registered debug object, as part of an entry.

use std::borrow::{Borrow, BorrowMut};

use jitscope_debug_object::{Region, tiers};

use super::debugger::{Debugger, Fingerprint};
use super::ids::MemberId;
use crate::{Address, DebugObject};

pub(super) struct Member {
    pub(super) id: MemberId,
    pub(super) object: DebugObject,
    /// Kept here, where reading it misses no cache.
    pub(super) weight: usize,
    /// Its code before any debugger knew it, if one was attached at the time.
    pub(super) untouched: Option<Fingerprint>,
    pub(super) status: Status,
}

/// One that is no longer registered only waits for its entry to be rewritten.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Registered,
    Unregistered,
    /// Its id and its addresses have gone to other code, too.
    Displaced,
}

impl Member {
    pub(super) fn new(id: MemberId, object: DebugObject, debugger: Option<&Debugger>) -> Self {
        let untouched = debugger.map(|debugger| debugger.fingerprint(object.regions()));
        Self { id, weight: tiers::weight(&object), object, untouched, status: Status::Registered }
    }

    pub(super) fn has_left(&self) -> bool {
        self.status != Status::Registered
    }

    /// Whether a call in its code can return to `address`.
    pub(super) fn can_return_to(&self, address: Address) -> bool {
        let is_inside = |it: &Region| it.range.start < address && address < it.range.end;
        self.object.regions().iter().any(is_inside)
    }

    pub(super) fn may_have_breakpoint(&self, debugger: &Debugger) -> bool {
        self.untouched.unwrap_or(Fingerprint::CLEAN) != debugger.fingerprint(self.object.regions())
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
