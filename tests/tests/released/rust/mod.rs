//! A client of every item that `cargo doc` showed, derived from rustdoc's JSON. It passes by
//! compiling. Each function is called from one with its released signature, and a pattern is
//! exhaustive wherever a user's could be.

#![allow(dead_code, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

macro_rules! implements {
    ($type:ty: $($trait:path),+) => {
        const _: () = {
            const fn check<T: $($trait +)+>() {}
            check::<$type>()
        };
    };
}

mod controller;
mod debug_object;
mod debug_server;
mod facade;
mod jit_runtime;
mod rpc_schema;
