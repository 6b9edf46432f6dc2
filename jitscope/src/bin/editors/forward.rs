//! All of `jitscope-NAME`: it becomes `jitscope NAME`, by the command in its own folder.

use std::ffi::c_int;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The status for a failure of jitscope itself.
const FAILURE: c_int = 125;

// The linker leads the C runtime's call here in every program of this package.
#[allow(unsafe_code)]
#[unsafe(export_name = "__wrap_main")]
extern "C" fn enter() -> c_int {
    let complaint = match std::env::current_exe() {
        Ok(own) => {
            let command = own.with_file_name("jitscope");
            let debugger = env!("CARGO_BIN_NAME").trim_start_matches("jitscope-");
            let cause =
                Command::new(&command).arg(debugger).args(std::env::args_os().skip(1)).exec();
            format!("cannot start {}: {cause}; keep it beside {}", command.display(), own.display())
        }
        Err(cause) => format!("cannot find this program's folder: {cause}"),
    };
    // With the stream closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "error: {complaint}");
    FAILURE
}
