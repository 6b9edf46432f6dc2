//! A small language compiled by Cranelift, which gdb and lldb step through by its own lines.
//!
//! ```text
//! cargo build
//! gdb -ex 'set breakpoint pending on' -ex 'break squares.calc:9' -ex run --args target/debug/calc
//! ```
//!
//! With no argument it runs `squares.calc` from a copy in memory, as a REPL would. All that is
//! specific to jitscope is here and in `describe.rs`.

mod compile;
mod describe;

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use jitscope_jit_runtime::{AutoRegister, SourceText, flush, register_function};

fn main() -> Result<()> {
    match env::args_os().nth(1) {
        Some(path) => {
            let path = fs::canonicalize(&path).with_context(|| path.display().to_string())?;
            run(&fs::read_to_string(&path)?, &path)
        }
        None => {
            let text = include_str!("../squares.calc");
            run(text, SourceText::new("squares.calc", text)?.as_ref())
        }
    }
}

fn run(text: &str, path: &Path) -> Result<()> {
    let mut module = JITModule::new(JITBuilder::new(default_libcall_names())?);
    let functions = compile::program(text, &mut module)?;
    module.finalize_definitions()?;

    // The debugger hears of all functions at once, which is faster than one by one.
    let mut registrations = Vec::new();
    for function in &functions {
        let start = module.get_finalized_function(function.id);
        let description = describe::function(function, start, path, module.isa())?;
        // SAFETY: the unwind rules are Cranelift's own, and the code has returned by the time the
        // registrations are dropped.
        registrations.push(unsafe { register_function(&description, AutoRegister::Off) }?);
    }
    flush();

    let main = functions.iter().find(|function| function.name == "main");
    let main = module.get_finalized_function(main.context("there is no `def main(n)`")?.id);
    // SAFETY: every function in the language takes and returns one integer.
    let main: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(main) };
    println!("main(3) = {}", main(3));
    Ok(())
}
