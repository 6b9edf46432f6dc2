//! Exports the two symbols that debuggers look for, so that they survive `strip`, and leaves the
//! name `main` to the programs that the command runs.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=__jit_debug_descriptor");
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=__jit_debug_register_code");
    println!("cargo::rustc-link-arg-bins=-Wl,--wrap=main");
}
