//! A two-tier engine on Cranelift, for a small language that gdb and lldb step through by its lines.
//!
//! ```text
//! cargo build --target-dir target
//! gdb -ex 'set breakpoint pending on' -ex 'break square' -ex run --args target/debug/calc hot.calc
//! ```
//!
//! With no argument it runs `squares.calc` from a copy in memory, as a REPL would. All that is
//! specific to jitscope is in `describe.rs`, but for one call here and two in `engine.rs`.

mod describe;
mod engine;
mod lower;
mod parse;
mod syntax;
mod tokens;

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use jitscope_cranelift::runtime::SourceText;

use crate::engine::Engine;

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
    let program = parse::program(text)?;
    let main = program.functions.iter().rposition(|function| function.name == "main");
    let engine = Engine::new(&program, path)?;
    let main = engine.code_to_run(main.context("there is no `def main(n)`")?)?;
    // SAFETY: every function in the language takes and returns one integer, and the engine lives.
    let main: extern "C" fn(i64) -> i64 = unsafe { std::mem::transmute(main) };
    println!("main(3) = {}", main(3));
    Ok(())
}
