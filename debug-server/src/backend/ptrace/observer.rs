//! How the server's own code watches an inferior.
//!
//! An observer sets *probes* with [`Inferior::insert_probe`]. A probe is a breakpoint that the
//! client cannot see, and it can share its address with one of the client's.

use super::inferior::Inferior;
use crate::event::{Motion, Reason};
use crate::ids::{Address, Pid, Tid};

pub(crate) trait Observer {
    /// A program has been launched or attached to, or has replaced another by `exec`, or was there
    /// when the client connected. It has no probes.
    fn started(&mut self, _inferior: &mut Inferior) {}

    /// The client is about to hear of a child, which has its parent's probes. After `vfork` the
    /// two share their memory, and so their probes, until the child has `started` or `ended`.
    fn forked(&mut self, _parent: Pid, _child: &mut Inferior) {}

    /// A process has exited, or has been killed or detached.
    fn ended(&mut self, _pid: Pid) {}

    /// A thread is stopped at a probe, before the instruction there. Others may be running. This
    /// is called once for each arrival, and before the client hears of its own breakpoint.
    ///
    /// The thread then goes on as if there were no probe. If the observer has moved it, it hits
    /// whatever breakpoint or probe is at the new address.
    fn hit(&mut self, _inferior: &mut Inferior, _tid: Tid, _probe: Address) {}

    /// Whether a thread is to pass a probe in silence, whatever breakpoint the client has there.
    /// It may be asked again.
    fn absorbs(&mut self, _inferior: &mut Inferior, _tid: Tid, _address: Address) -> bool {
        false
    }

    /// A stop is about to be reported. Says whether an interlude is to come first, if one `may`.
    /// It is then asked again afterwards.
    fn precedes(&mut self, _: &mut Inferior, _: Tid, _: &Reason, _may: bool) -> bool {
        false
    }

    /// Whether it wants an interlude now, though there is nothing to report.
    fn interjects(&mut self, _inferior: &mut Inferior) -> bool {
        false
    }

    /// The next stop of a thread in an interlude, which the client has resumed. `None` ends it.
    fn acts(&mut self, _: &mut Inferior, _: Tid, _: &Motion, _has_floor: bool) -> Option<Reason> {
        None
    }
}

/// The observer of processes that have no client.
pub(crate) struct Unobserved;

impl Observer for Unobserved {}
