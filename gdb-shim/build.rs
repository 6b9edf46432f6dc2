//! Compiles this crate a second time, as the shared library that it embeds. Cargo cannot make one
//! crate depend on another's shared library, so the crate has no dependencies and rustc is enough.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(shared_library)");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["src/lib.rs", "--crate-type=cdylib", "--crate-name=jitscope_shim"]);
    rustc.args(["--edition=2024", "--cfg=shared_library", "--cap-lints=allow"]);
    rustc.args(["-Copt-level=2", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.arg("--target").arg(env::var("TARGET")?);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg("-o").arg(Path::new(&env::var("OUT_DIR")?).join("shim.so"));
    if rustc.status()?.success() { Ok(()) } else { Err("rustc could not build the shim".into()) }
}
