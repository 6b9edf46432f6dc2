//! Showing a debugger a few merged entries in place of the engines' many.
//!
//! A debugger pays a growing price for each entry. So new code is held back, and announced:
//!
//! - before any stop is reported, since the user is about to look;
//! - at once, if a breakpoint could lie in the new code or lay in code that has gone;
//! - at once, if that is not known: a thread is being stepped, or no [script](crate::script) says
//!   what the breakpoints are.
//!
//! A debugger keeps pointers into the entries that hold its breakpoints and frames. So such code gets
//! an entry of its own, as the engine made it, and that is never moved. Merged entries serve lookups.
//! Where the debugger has got into one all the same, that is *pinned* until it has left.
//!
//! ```text
//! merged         when the debugger must be told
//! usage          what it is using
//! catalogue      how the code is divided among entries
//! list, entry    the entries as the debugger reads them
//! withdrawn      code that has been unregistered, and may still run
//! stacks         where the threads have frames
//! side_loading   telling lldb with no rendezvous
//! unreadable     entries that wait for a plug-in
//! ```

mod catalogue;
mod entry;
mod list;
mod merged;
mod side_loading;
mod stacks;
#[cfg(test)]
mod tests;
mod unreadable;
mod usage;
mod withdrawn;

pub(crate) use self::merged::{Merged, Scope};
pub(crate) use self::stacks::{Stack, Stacks};
