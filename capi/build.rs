//! Gives the shared library its soname, and exports the two symbols that debuggers look for.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// They have a version of their own, so that the loader binds no other JIT's versioned uses to them.
const EXPORTS: &str = "JITSCOPE { global: __jit_debug_descriptor; __jit_debug_register_code; };";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libjitscope.so.0");

    let folder = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    let script = Path::new(&folder).join("exports.map");
    fs::write(&script, EXPORTS)?;
    let argument = format!("-Wl,--version-script={}", script.display());
    // rustc passes a version script of its own. lld, its default, takes a second, and GNU ld does
    // not. The symbols then stay local, which works until the library is stripped.
    if links_with(&argument, Path::new(&folder))? {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}

fn links_with(argument: &str, folder: &Path) -> io::Result<bool> {
    fs::write(folder.join("probe.rs"), "")?;
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.current_dir(folder).args(["--crate-type=cdylib", "probe.rs"]);
    rustc.arg(format!("-Clink-arg={argument}")).arg("-Clink-arg=-Wl,--undefined-version");
    rustc.args(env::var("TARGET").map(|target| format!("--target={target}")));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    Ok(rustc.output()?.status.success())
}
