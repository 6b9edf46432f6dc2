//! Reads GPU code and CUDA core files. This crate is internal to jitscope and changes freely.
//!
//! Each layer knows only those below it:
//!
//! ```text
//! cuda          a GPU's threads, in a core or alive, and their frames and variables
//! code_object   one AMDGPU code object, cubin or PTX text
//! container     the fatbins and offload bundles that code objects travel in
//! input         untrusted bytes
//! ```

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "an internal crate documents only what a name cannot say")]

pub mod code_object;
pub mod container;
pub mod cuda;
pub mod input;
