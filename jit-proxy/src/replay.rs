//! Showing a debugger the engines' own entries, and with them those that it would miss.
//!
//! At a rendezvous a debugger reads only the entry that the descriptor names, and lldb watches only
//! one engine. So each change becomes a notice, and any beyond the one that a real stop can carry
//! get a synthetic stop.

use std::collections::{BTreeMap, HashSet, VecDeque};

use jitscope_debug_target::{Address, overlay};
use jitscope_inspect::Memory;
use jitscope_inspect::process::list;
use jitscope_inspect::sources::jit::{Action, CodeEntry, Descriptor};

use crate::announcer::Notice;
use crate::monitor::Change;

#[derive(Default)]
pub(crate) struct Replay {
    /// An unregistered entry comes with a copy, since lldb reads it to learn what to forget.
    notices: VecDeque<(Notice, Option<CodeEntry>)>,
    /// Entries that were found on a list, and that their engine may yet announce.
    unannounced: HashSet<Address>,
    /// What the debugger is to read in place of the program's bytes, until it resumes that.
    patches: BTreeMap<Address, Vec<u8>>,
}

impl Replay {
    pub(crate) fn owed(&self) -> usize {
        self.notices.len()
    }

    /// The debugger is reading no entries.
    pub(crate) fn drop_notices(&mut self) {
        self.notices.clear();
    }

    /// Takes what has changed by the time of a rendezvous, at which the descriptor is `own`.
    pub(crate) fn rendezvous(
        &mut self,
        memory: &dyn Memory,
        changes: &[Change],
        own: Descriptor,
        is_watched: bool,
    ) {
        let is_untold = self.forget_removed(changes).contains(&own.relevant);
        let added = changes.iter().filter_map(|change| match *change {
            Change::Added(entry, _) => Some(entry),
            _ => None,
        });
        let (named, missed): (Vec<_>, Vec<_>) = added.partition(|&entry| entry == own.relevant);
        let is_repeat = self.unannounced.remove(&own.relevant);
        match own.action {
            Action::Unregister if !is_untold => {
                let copy = list::read_aligned(memory, own.relevant).ok();
                self.notices.push_back((Notice::Unregister(own.relevant), copy));
            }
            _ if !named.is_empty()
                || own.action == Action::Register && is_watched && !is_repeat =>
            {
                self.notices.push_back((Notice::Register(own.relevant), None));
            }
            _ => {}
        }
        self.unannounced.extend(&missed);
        self.notices.extend(missed.into_iter().map(|entry| (Notice::Register(entry), None)));
    }

    /// Drops the notices of entries that have gone before the debugger read them, and returns those.
    pub(crate) fn forget_removed(&mut self, changes: &[Change]) -> Vec<Address> {
        let mut untold = Vec::new();
        for change in changes {
            if let Change::Removed(entry) | Change::Unlisted(entry) = *change
                && let Some(index) =
                    self.notices.iter().position(|it| it.0 == Notice::Register(entry))
            {
                self.notices.remove(index);
                untold.push(entry);
            }
        }
        untold
    }

    /// What a descriptor is to say from its action on, to a debugger that is at a rendezvous.
    pub(crate) fn next_notice(&mut self) -> Vec<u8> {
        let (notice, copy) = self.notices.pop_front().unzip();
        let (action, entry) = Notice::fields(notice);
        if let Some(copy) = copy.flatten() {
            self.patches.insert(entry, copy.encode());
        }
        [&(action as u32).to_le_bytes()[..], &entry.0.to_le_bytes()].concat()
    }

    /// Shows the lists of all `descriptors` as the first one's. On attaching, lldb reads only that.
    pub(crate) fn join_lists(&mut self, memory: &dyn Memory, descriptors: &[Address]) {
        let Some(&watched) = descriptors.first() else { return };
        let mut end = watched + Descriptor::FIRST;
        for descriptor in descriptors.iter().flat_map(|&address| Descriptor::read(memory, address))
        {
            if let Some(&(last, _)) =
                list::walk::<CodeEntry>(memory, descriptor.first).entries.last()
            {
                self.patches.insert(end, descriptor.first.0.to_le_bytes().into());
                end = last + CodeEntry::NEXT;
            }
        }
        self.patches.insert(end, vec![0; size_of::<u64>()]);
    }

    pub(crate) fn patch(&self, address: Address, bytes: &mut [u8]) {
        for (&place, patch) in &self.patches {
            overlay(bytes, address, place, patch);
        }
    }

    pub(crate) fn resumed(&mut self) {
        self.patches.clear();
    }
}
