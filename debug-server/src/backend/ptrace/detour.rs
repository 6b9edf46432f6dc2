//! Having a thread call a function, and come back to where it was by way of a springboard.

use super::inferior::Inferior;
use crate::arch::Springboard;
use crate::arch::native::{self, General};
use crate::backend::error::Result;
use crate::ids::{Address, Tid};

impl Inferior {
    /// With `registers` the thread is at the start of a function, where nothing below its stack
    /// pointer is in use. The observer must keep a probe on each of [`Self::springboards`].
    pub(crate) fn start_detour(
        &mut self,
        tid: Tid,
        registers: General,
        function: Address,
        springboard: Springboard,
    ) -> Result<()> {
        let (at_entry, stack) = native::call(registers, function, springboard.address);
        self.write(at_entry.sp(), &stack)?;
        self.set_general(tid, at_entry)?;
        if springboard.needs_probe {
            self.thread(tid)?.detours.push((springboard.address, registers));
        }
        Ok(())
    }

    /// Where threads have to be caught.
    pub(crate) fn springboards(&self) -> impl Iterator<Item = Address> {
        self.threads.values().flat_map(|thread| &thread.detours).map(|&(address, _)| address)
    }

    /// Sends a thread back to where it was, if `probe` is its springboard.
    pub(crate) fn finish_detour(&mut self, tid: Tid, probe: Address) -> bool {
        let Ok(thread) = self.thread(tid) else { return false };
        let detour = thread.detours.pop_if(|(address, _)| *address == probe);
        detour.is_some_and(|(_, registers)| thread.set_general(registers).is_ok())
    }

    /// Sends back each thread that nobody will be there to catch.
    pub(super) fn abandon_detours(&mut self) {
        for thread in self.threads.values_mut() {
            if let Some(&(_, registers)) = std::mem::take(&mut thread.detours).first() {
                // This fails only if it has been killed.
                let _ = thread.set_general(registers);
            }
        }
    }
}
