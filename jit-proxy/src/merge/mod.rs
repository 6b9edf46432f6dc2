//! Showing a debugger a few merged entries in place of the engines' many.
//!
//! A debugger pays a growing price for each entry. So new code is held back, and announced:
//!
//! - before any stop is reported, since the user is about to look;
//! - at once, if a breakpoint could lie in the new code or lay in code that has gone;
//! - at once, if that is not known: a thread is being stepped, or no [script](crate::script) says
//!   what the breakpoints are.

mod catalogue;
mod entry;
mod merged;
mod side_loading;
#[cfg(test)]
mod tests;

pub(crate) use self::catalogue::Scope;
pub(crate) use self::merged::Merged;
