//! `jitscope stacks` and `jitscope profile` on C programs. `engines` has them on real engines.

mod commands;
mod cores;
mod processes;
mod profiles;
mod support;
mod tail_calls;
