//! `jitscope gdb` as one file, for an editor that takes no more than a debugger's path.

#![no_main]

mod forward;
