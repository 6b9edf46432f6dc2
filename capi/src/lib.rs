//! The C interface to jitscope.
//!
//! Items have their C names, and their comments become those of `include/jitscope.h`. Choices are
//! plain integers, since C may pass any value where a Rust enum allows only its own.

#![allow(unsafe_code, reason = "every entry point takes raw pointers")]
#![allow(non_camel_case_types)]
#![allow(clippy::missing_safety_doc, reason = "the header states the one contract for pointers")]

mod boundary;
// The header has its declarations in this order.
pub mod status;

pub mod registry;

pub mod objects;

pub mod function;
pub mod types;
pub mod unwind_rules;
pub mod variables;

pub mod link;
pub mod session;

pub mod calls;
pub mod control;
pub mod demand;
pub mod remote;
pub mod settings;
pub mod sysroot;
