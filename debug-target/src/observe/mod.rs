//! Tracing a program without debugging it: no breakpoint is set, and no signal is held back.
//!
//! The kernel forgets a thread's signal once its tracer has consumed that stop. Nothing here does, so if
//! the tracer is killed at any point, the program goes on as if it had never been traced.

mod crashes;
mod family;
mod pause;
mod thread;
mod untraced;

pub use self::crashes::Crashes;
pub use self::family::{Family, Observer};
pub use self::pause::stacks_of;
