//! `jitscope gdb` and `jitscope lldb`: the user's own debugger, with a server that merges JIT entries.
//! gdb reaches that through a shim, and lldb starts it in place of lldb-server.
//!
//! This process becomes the debugger, so its signals, terminal and exit status are the debugger's
//! own. The server is the debugger's child. What they share has no name in the file system, and
//! goes when they do.
//!
//! `jitscope run --debug` starts its [`Debugger`] here too, as a child.

mod cores;
mod gdb;
mod installed;
mod launcher;
mod lldb;
mod scripts;
pub(crate) mod server;
pub(crate) mod shim_server;
mod unnamed;

use std::ffi::OsString;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Child;

pub(crate) use self::installed::installed;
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
/// No parser may see these words, since even `--` and `@FILE` are the debugger's.
pub(crate) fn become_debugger(words: &[OsString]) -> Option<anyhow::Error> {
    let (command, words) = command_of(words)?;
    let debugger = match (command, words.split_first()) {
        ("--gpu", Some((name, words))) if name == "gdb" => gdb::with_gpu(words),
        ("--gpu", Some((name, words))) if name == "lldb" => lldb::with_gpu(lldb::find(), words),
        ("--gpu", Some((name, words))) if name == "lldb-dap" => {
            lldb::with_gpu(lldb::find_adapter(), words)
        }
        ("--gpu", _) => Err(anyhow::anyhow!("--gpu must be followed by gdb, lldb or lldb-dap")),
        ("gdb", _) => gdb::wrapped(words),
        ("lldb", _) => lldb::wrapped(lldb::find(), words),
        ("lldb-dap", _) => lldb::wrapped(lldb::find_adapter(), words),
        _ => return None,
    };
    let debugger = jitscope_engines::sets_switches().map_err(Into::into).and(debugger);
    debugger.and_then(|it| it.start(|command| Err::<(), _>(command.exec()))).err()
}

/// The command and its arguments. A link to this program named `jitscope-gdb` means `jitscope gdb`.
fn command_of(words: &[OsString]) -> Option<(&str, &[OsString])> {
    let (program, words) = words.split_first()?;
    let name = Path::new(program).file_name().and_then(|it| it.to_str()?.strip_prefix("jitscope-"));
    if let Some(command @ ("gdb" | "lldb" | "lldb-dap")) = name {
        return Some((command, words));
    }
    let (command, words) = words.split_first()?;
    Some((command.to_str()?, words))
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Debugger {
    Gdb,
    Lldb,
}

impl Debugger {
    /// Starts the debugger for an executor. It connects to the returned listeners in their order, at
    /// once and again at each `run`.
    ///
    /// With a socket for its `script`, which tells the server of its breakpoints, the executor's
    /// files are this machine's. Without one it fetches them.
    pub(crate) fn spawn(
        self,
        arguments: &[OsString],
        script: Option<UnnamedSocket>,
    ) -> anyhow::Result<(Child, Vec<UnixListener>)> {
        let (launcher, listeners) = match self {
            Self::Gdb => gdb::for_executor(script)?,
            Self::Lldb => lldb::for_executor(script)?,
        };
        Ok((launcher.start(|command| command.args(arguments).spawn())?, listeners))
    }
}
