//! Engines that embed jitscope, in C, C++ and Rust, under real debuggers, unwinders and perf.

mod adoption;
mod c_interface;
mod cranelift;
mod debugging;
mod hosts;
mod images;
mod manual;
mod perf;
mod released;
mod sessions;
mod support;
mod swapping;
