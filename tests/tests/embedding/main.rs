//! Engines that embed jitscope, in C, C++ and Rust, under real debuggers, unwinders and perf.

mod adoption;
mod c_interface;
mod churn;
mod cmake;
mod cranelift;
mod daemons;
mod debugging;
mod epilogues;
mod hosts;
mod images;
mod lookup;
mod manual;
mod neighbours;
mod notebooks;
mod object_files;
mod optimised;
mod options;
mod orc;
mod other_jits;
mod perf;
mod released;
mod sessions;
mod support;
mod swapping;
mod thread_locals;
