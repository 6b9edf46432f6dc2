//! The body of `jitscope executor`: an executor in a process of its own.
//!
//! ```text
//! spawn:   controller ── requests ── executor
//! stdio:   controller ── control ── supervisor ── executor
//! listen:  controller ── control ── supervisor          both forked by the listener
//!              └──────── requests ───── executor
//! ```
//!
//! These functions fork, take over signals and run the controller's code, so they need the whole
//! process to themselves. They also start the running binary again, as `executor --debug-attach`
//! and `executor --report-crash`.

mod children;
mod error;
mod hosted;
mod listener;
mod port;
mod positions;
#[allow(unsafe_code)]
mod process;
mod serve;
mod streams;
mod supervisor;

pub(crate) use listener::{Limits, Listener};
pub(crate) use process::{
    WholeProcess, heed_sigchld, report_crashes, restore_sigchld, restore_sigpipe,
};
pub(crate) use serve::{serve_inherited, serve_parent};
pub(crate) use supervisor::supervise_stdio;
