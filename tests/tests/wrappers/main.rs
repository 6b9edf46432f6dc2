//! `jitscope gdb` and `jitscope lldb`, with the plain debuggers as the oracle.

mod adapter;
mod benchmark;
mod containers;
mod debug_files;
mod editors;
mod engines;
#[cfg(target_arch = "x86_64")]
mod i386;
mod in_use;
mod jvm;
mod libraries;
mod native;
mod own_format;
mod perf_files;
mod perf_forks;
#[cfg(target_arch = "x86_64")]
mod perf_frames;
mod plug_ins;
mod registered_frames;
mod running;
mod session;
mod stops;
mod support;
mod terminal;
