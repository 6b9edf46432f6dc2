//! `jitscope debug-server`, driven by real gdb and lldb, and by a client that misbehaves.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod access;
mod command_line;
mod cpu;
mod like_gdbserver;
mod like_lldb_server;
mod non_stop;
mod platform;
mod robustness;
mod round_trips;
mod shared_code;
mod support;
mod with_gdb;
mod with_lldb;
