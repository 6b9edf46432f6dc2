//! `jitscope gdb` and `jitscope lldb`: the user's own debugger, with the merging debug server
//! between it and the program.
//!
//! This process becomes the debugger, so its signals, terminal and exit status are the debugger's
//! own. The server is the debugger's child. What they share has no name in the file system, and
//! goes when they do.

mod cores;
mod gdb;
mod lldb;
pub(crate) mod server;
mod unnamed;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub(crate) use self::gdb::Gdb;
pub(crate) use self::lldb::Lldb;
pub(crate) use self::unnamed::UnnamedSocket;

/// The commands whose arguments are a debugger's. They are defined for the help and the manual.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Arguments {
    /// The debugger's own command line
    #[arg(value_name = "ARG", trailing_var_arg = true, allow_hyphen_values = true)]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    words: Vec<OsString>,
}

/// Runs a debugger if the command line asks for one, and then returns only if that fails.
/// No parser may see these words, since
/// even `--` and `@FILE` are the debugger's.
pub(crate) fn become_debugger(words: &[OsString]) -> Option<anyhow::Error> {
    let (command, words) = words.get(1..)?.split_first()?;
    let debugger = match command.to_str()? {
        "gdb" => gdb::command(words),
        "lldb" => lldb::command(Lldb::find(), words),
        "lldb-dap" => lldb::command(Lldb::find_adapter(), words),
        _ => return None,
    };
    Some(debugger.map_or_else(|error| error, |mut it| cannot_start(it.exec(), &it)))
}

pub(crate) fn cannot_start(cause: std::io::Error, debugger: &Command) -> anyhow::Error {
    let name = debugger.get_program().display();
    let advice = "install it, or name it in JITSCOPE_GDB, JITSCOPE_LLDB or JITSCOPE_LLDB_DAP";
    anyhow::anyhow!("cannot start {name}: {cause}; {advice}")
}
