//! Sending threads on [detours](Detour), and back.

use super::detour::Detour;
use super::inferior::Inferior;
use super::thread::Thread;
use crate::backend::error::Result;
use crate::ids::{Address, Tid};

impl Thread {
    /// The detour that it is at the end of.
    pub(super) fn finished_detour(&mut self) -> Option<Detour> {
        let (detour, now) = (*self.detours.last()?, self.general().ok()?);
        ((detour.end(), detour.returned.sp()) == (now.pc(), now.sp())).then_some(detour)
    }
}

impl Inferior {
    /// With no `function`, the thread only loses its turn. The observer must keep a probe on each
    /// of [`Self::detour_ends`].
    pub(crate) fn start_detour(
        &mut self,
        tid: Tid,
        detour: Detour,
        function: Option<Address>,
    ) -> Result<()> {
        let mut registers = if function.is_some() { detour.start } else { detour.returned };
        registers.set_pc(function.unwrap_or(detour.end()));
        self.set_general(tid, registers)?;
        self.thread(tid)?.detours.push(detour);
        Ok(())
    }

    pub(crate) fn detour_ends(&self) -> impl Iterator<Item = Address> {
        self.threads.values().flat_map(|thread| &thread.detours).map(Detour::end)
    }

    /// Sends a thread back to where it was, if it is at the end of a detour.
    pub(crate) fn finish_detour(&mut self, tid: Tid) -> bool {
        let Ok(thread) = self.thread(tid) else { return false };
        let detour = thread.finished_detour().and_then(|_| thread.detours.pop());
        detour.is_some_and(|detour| thread.set_general(detour.start).is_ok())
    }

    /// Sends back each thread that nobody will be there to catch.
    pub(super) fn abandon_detours(&mut self) {
        for thread in self.threads.values_mut() {
            if let Some(detour) = std::mem::take(&mut thread.detours).first() {
                // This fails only if it has been killed.
                let _ = thread.set_general(detour.start);
            }
        }
    }
}
