//! `jitscope gdb` and `jitscope lldb`, with the plain debuggers as the oracle.

mod adapter;
mod debug_files;
mod editors;
mod engines;
mod running;
mod session;
mod stops;
mod support;
mod terminal;
