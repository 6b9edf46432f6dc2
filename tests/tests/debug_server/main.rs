//! `jitscope debug-server`, driven by real gdb and lldb, and by a client that misbehaves.

mod command_line;
mod like_gdbserver;
mod like_lldb_server;
mod non_stop;
mod platform;
mod robustness;
mod round_trips;
mod support;
mod with_gdb;
mod with_lldb;
