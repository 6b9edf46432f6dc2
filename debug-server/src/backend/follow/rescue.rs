//! Telling a debugger of the JIT entries that it would miss.
//!
//! At a rendezvous a debugger reads only the entry that the descriptor names, and lldb watches only
//! one engine. So before a thread goes through its own rendezvous, it is sent on an *errand* for
//! each entry that the client would miss: it calls a rendezvous that the client does watch, while
//! the client's reads of that engine's descriptor are made to name the entry.
//!
//! The errand is a real call, after which the thread is put back. It therefore works however the
//! client steps past its breakpoint, and ends well if the client detaches halfway. The program's
//! descriptors and lists are never written to.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use jitscope_inspect::Memory;
use jitscope_inspect::process::list;
use jitscope_inspect::sources::jit::{Action, CodeEntry, Descriptor};

use super::tracker::{Change, Tracker};
use crate::arch::native::{self, General};
use crate::backend::error::Result;
use crate::backend::overlay::overlay;
use crate::backend::ptrace::{Detour, Inferior};
use crate::ids::{Address, Tid};

/// What a descriptor says at a rendezvous.
type Notice = (Action, Address);

/// The errands of one thread.
struct Errands {
    /// From its own rendezvous.
    detour: Detour,
    /// The rendezvous that the client watches.
    destination: Address,
    notices: VecDeque<Notice>,
    /// Whether the client has had the entry of the thread's own rendezvous already.
    repeats: bool,
}

#[derive(Default)]
pub(super) struct Rescue {
    /// The rendezvous that the client has had a breakpoint on.
    watched: HashSet<Address>,
    /// The thread that the client was last shown at each of those.
    visitors: HashMap<Address, Tid>,
    errands: HashMap<Tid, Errands>,
    /// Entries that the client got by errand, and that their engine may yet announce.
    unannounced: HashSet<Address>,
    /// What the client is to read in descriptors, by their addresses, and for which thread.
    notices: BTreeMap<Address, (Tid, Notice)>,
    /// Pointers that the client is to read otherwise, until it resumes the program.
    splices: BTreeMap<Address, Address>,
}

impl Rescue {
    pub(super) fn patch_read(&self, address: Address, bytes: &mut [u8]) {
        let mut patch = |place, new: &[u8]| overlay(bytes, address, place, new);
        for (&descriptor, &(_, (action, entry))) in &self.notices {
            patch(descriptor + Descriptor::ACTION, &(action as u32).to_le_bytes());
            patch(descriptor + Descriptor::RELEVANT, &entry.0.to_le_bytes());
        }
        for (&place, pointer) in &self.splices {
            patch(place, &pointer.0.to_le_bytes());
        }
    }

    /// On attaching, lldb sets its breakpoint and then reads that one engine's list. The other
    /// engines' lists are spliced on to its end for the occasion.
    pub(super) fn lldb_inserted(&mut self, memory: &dyn Memory, engines: &[Tracker], at: Address) {
        let Some(chosen) = engines.iter().find(|engine| engine.rendezvous == at) else { return };
        if engines.iter().any(|engine| self.watched.contains(&engine.rendezvous)) {
            return;
        }
        self.watched.insert(at);
        let others = engines.iter().filter(|engine| engine.rendezvous != at);
        let mut end = chosen.engine.descriptor + Descriptor::FIRST;
        for tracker in [chosen].into_iter().chain(others) {
            let Ok(descriptor) = Descriptor::read(memory, tracker.engine.descriptor) else {
                continue;
            };
            if let Some(&(last, _)) =
                list::walk::<CodeEntry>(memory, descriptor.first).entries.last()
            {
                self.splices.insert(end, descriptor.first);
                end = last + CodeEntry::NEXT;
            }
        }
        self.splices.insert(end, Address::NULL);
    }

    pub(super) fn resuming(&mut self) {
        self.splices.clear();
    }

    /// The engine's file has been unloaded.
    pub(super) fn forget(&mut self, tracker: &Tracker) {
        self.watched.remove(&tracker.rendezvous);
        self.notices.remove(&tracker.engine.descriptor);
    }

    /// A thread is at the rendezvous of `engines[index]`.
    pub(super) fn hit(
        &mut self,
        memory: &dyn Memory,
        engines: &mut [Tracker],
        index: usize,
        inferior: &mut Inferior,
        tid: Tid,
    ) -> Result<()> {
        let rendezvous = engines.iter().map(|engine| engine.rendezvous);
        self.watched.extend(rendezvous.filter(|&address| inferior.has_breakpoint(address)));
        let (here, descriptor) = (engines[index].rendezvous, engines[index].engine.descriptor);
        let registers = inferior.general(tid)?;

        // Two engines' threads can meet here, and one descriptor cannot show two notices at once.
        // The later one goes round a loop until the client has moved the earlier one on.
        let other = self.visitors.get(&here).filter(|&&other| other != tid);
        if (self.notices.contains_key(&descriptor) || self.errands.contains_key(&tid))
            && other.is_some_and(|&other| inferior.general(other).is_ok_and(|it| it.pc() == here))
            && let Some(detour) = Detour::new(memory, registers)
        {
            return inferior.start_detour(tid, detour, None);
        }
        self.visitors.insert(here, tid);
        self.notices.retain(|&shown, &mut (thread, _)| shown != descriptor && thread != tid);

        let errands = match self.errands.remove(&tid) {
            Some(errands) => Some(errands),
            None => self.plan(memory, engines, index, registers, tid),
        };
        let Some(mut errands) = errands else { return Ok(()) };
        let own = errands.detour.start;
        if (here, registers.sp()) == (own.pc(), own.sp()) {
            if errands.notices.is_empty() {
                if errands.repeats {
                    self.notices.insert(descriptor, (tid, (Action::None, Address::NULL)));
                }
                return Ok(());
            }
            inferior.start_detour(tid, errands.detour, Some(errands.destination))?;
        }
        if here == errands.destination {
            self.notices
                .extend(errands.notices.pop_front().map(|notice| (descriptor, (tid, notice))));
        }
        self.errands.insert(tid, errands);
        Ok(())
    }

    /// Decides what the client must be told beyond what this rendezvous would tell it.
    fn plan(
        &mut self,
        memory: &dyn Memory,
        engines: &mut [Tracker],
        index: usize,
        registers: General,
        tid: Tid,
    ) -> Option<Errands> {
        let changes = engines[index].changes(memory);
        let here = engines[index].rendezvous;
        let others = engines.iter().map(|engine| engine.rendezvous);
        let destination = [here].into_iter().chain(others).find(|it| self.watched.contains(it))?;
        let own = Descriptor::read(memory, engines[index].engine.descriptor).ok()?;

        // An entry that left unannounced may have been freed, and lldb would read it to learn what
        // to forget. So only additions are made up for.
        let added = changes.into_iter().filter_map(|change| match change {
            Change::Added(entry, _) => Some((Action::Register, entry)),
            Change::Removed(_) => None,
        });
        let (announced, mut notices): (VecDeque<_>, VecDeque<_>) =
            added.partition(|&notice| notice == (own.action, own.relevant));
        let was_rescued = self.unannounced.remove(&own.relevant);
        let repeats = was_rescued && own.action == Action::Register && announced.is_empty();
        self.unannounced.extend(notices.iter().map(|&(_, entry)| entry));
        if destination != here && (own.action == Action::Unregister || !announced.is_empty()) {
            notices.push_back((own.action, own.relevant));
        }
        if notices.is_empty() && !repeats || native::has_shadow_stack(tid) {
            return None;
        }
        Some(Errands { detour: Detour::new(memory, registers)?, destination, notices, repeats })
    }
}
