//! What the debugger is using: where its breakpoints could be, and which frames it has been shown.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use jitscope_debug_object::DebugObject;
use jitscope_debug_target::{Address, Client, Tid};

use super::catalogue::Usage;
use super::entry::{Entry, Id, Member};
use super::side_loading::module_name;
use super::stacks::Stack;
use crate::client::ClientConfig;
use crate::script::{BreakpointFilter, NearestLines};

/// Whether the debugger has a breakpoint in a range.
pub(crate) type HasBreakpoint<'a> = &'a dyn Fn(Range<Address>) -> bool;

/// The engines' images, judged by the debugger's breakpoints.
#[derive(Clone)]
pub(super) struct Matches {
    client: Client,
    filter: Option<Rc<BreakpointFilter>>,
    nearest: NearestLines,
    images: BTreeMap<Id, Rc<[u8]>>,
    matching: BTreeSet<Id>,
}

impl Matches {
    pub(super) fn new(client: Client) -> Self {
        let (filter, nearest, images, matching) = Default::default();
        Self { client, filter, nearest, images, matching }
    }

    pub(super) fn filter(&self) -> Option<&BreakpointFilter> {
        self.filter.as_deref()
    }

    pub(super) fn image(&self, id: Id) -> Option<&Rc<[u8]>> {
        self.images.get(&id)
    }

    pub(super) fn contains(&self, id: Id) -> bool {
        self.matching.contains(&id)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = Id> {
        self.matching.iter().copied()
    }

    /// Says whether a breakpoint could lie in the new image.
    pub(super) fn add(&mut self, id: Id, image: Rc<[u8]>) -> bool {
        let is_match = self
            .filter
            .as_ref()
            .is_some_and(|it| it.could_match(&image, self.client, &mut self.nearest));
        self.matching.extend(is_match.then_some(id));
        self.images.insert(id, image);
        is_match
    }

    pub(super) fn remove(&mut self, id: Id) {
        self.images.remove(&id);
        // It may have had the nearest line, and now another image has.
        if self.matching.remove(&id) && self.client == Client::Gdb {
            self.filter.take_if(|filter| filter.has_lines());
        }
    }

    /// Judges every image again if `filter` is new, and says whether it was.
    pub(super) fn set_filter(&mut self, filter: Option<Rc<BreakpointFilter>>) -> bool {
        if filter.as_ref().map(Rc::as_ptr) == self.filter.as_ref().map(Rc::as_ptr) {
            return false;
        }
        (self.filter, self.nearest) = (filter, NearestLines::default());
        let mut matches = |id: &Id| {
            self.filter
                .as_ref()
                .is_some_and(|it| it.could_match(&self.images[id], self.client, &mut self.nearest))
        };
        // The first round finds the nearest lines.
        let candidates: Vec<_> = self.images.keys().copied().filter(&mut matches).collect();
        self.matching = candidates.into_iter().filter(matches).collect();
        true
    }

    /// Whether a breakpoint could lie in code that has no image of an engine's.
    pub(super) fn could_match(&self, object: &DebugObject) -> bool {
        let mut filter = self.filter.iter().filter(|filter| !filter.is_empty());
        filter.any(|it| {
            it.could_match(object.to_elf().bytes(), self.client, &mut NearestLines::default())
        })
    }

    /// Whether the debugger would set a breakpoint in `member` again, were that in another entry.
    fn finds_again(&self, member: &Member) -> bool {
        self.contains(member.id) || member.original.is_none() && self.could_match(&member.object)
    }
}

/// The merged entries in which the debugger has been shown a thread's frames.
///
/// `finish`, `next` and `watch` keep pointers to a frame's symbols. Each also has a breakpoint on a
/// return address of that thread, so when there is none, the debugger has let go.
#[derive(Clone, Default)]
pub(super) struct ShownFrames(BTreeMap<Tid, (BTreeSet<Address>, Stack)>);

impl ShownFrames {
    pub(super) fn set(&mut self, stack: Stack, entries: BTreeSet<Address>) {
        if entries.is_empty() {
            self.0.remove(&stack.tid);
        } else {
            self.0.insert(stack.tid, (entries, stack));
        }
    }
}

/// All of that, at one moment.
pub(super) struct InUse<'a> {
    pub(super) client: &'a ClientConfig,
    pub(super) matches: &'a Matches,
    pub(super) shown: &'a ShownFrames,
    pub(super) stacks: &'a [Stack],
    pub(super) has_breakpoint: HasBreakpoint<'a>,
    /// Whether lldb can take its breakpoints out of an entry at present.
    pub(super) can_unload: &'a dyn Fn(Address) -> bool,
}

impl InUse<'_> {
    fn is_in_frame(&self, entry: Address) -> bool {
        let awaits_return =
            |stack: &Stack| stack.returns.iter().any(|&at| (self.has_breakpoint)(at..at + 1));
        self.shown.0.values().filter(|(entries, _)| entries.contains(&entry)).any(|(_, then)| {
            awaits_return(then)
                || self.stacks.iter().any(|now| now.tid == then.tid && awaits_return(now))
        })
    }

    /// Whether lldb has a breakpoint that would not survive a move. It ties one that was set by address
    /// to its section, while gdb keeps it whatever happens.
    fn is_tied(&self, address: Address, entry: &Entry) -> bool {
        let is_lost = |(index, member): (usize, &Member)| {
            member.ranges().any(self.has_breakpoint)
                && !entry.departed.contains(&index)
                && !((self.can_unload)(address) && self.matches.finds_again(member))
        };
        self.client.client == Client::Lldb
            && (self
                .matches
                .filter()
                .is_some_and(|filter| filter.is_tied_to(&module_name(address)))
                || entry.members.iter().enumerate().any(is_lost))
    }
}

impl Usage for InUse<'_> {
    fn stacks(&self) -> &[Stack] {
        self.stacks
    }

    fn holds_breakpoint(&self, member: &Member) -> bool {
        self.matches.contains(member.id) || member.ranges().any(self.has_breakpoint)
    }

    fn is_pinned(&self, address: Address, entry: &Entry) -> bool {
        self.is_in_frame(address) || self.is_tied(address, entry)
    }

    /// lldb would confuse two sections at one address, and write breakpoints into the wrong code.
    fn gives_up(&self, address: Address, entry: &Entry) -> bool {
        let gives_up = (self.can_unload)(address) && !self.is_in_frame(address);
        if gives_up && self.is_tied(address, entry) {
            let mut members =
                entry.members.iter().filter(|it| it.ranges().any(self.has_breakpoint));
            let start = members.find_map(|member| member.object.start());
            self.client.warn(&format!(
                "a breakpoint that was set by address in {} has been lost, because code beside it was \
                 replaced; set it again, and it will last",
                start.map_or_else(|| module_name(address), |it| format!("the JIT code at {it}"))
            ));
        }
        gives_up
    }
}
