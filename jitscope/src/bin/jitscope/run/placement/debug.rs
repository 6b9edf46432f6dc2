//! `--debug` and `--debug-listen`: joining a debugger here to the debug server over there.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};

use anyhow::Context;
use jitscope::{Process, Remote};
use jitscope_debug_server::ListenAddress;

use super::debugger_child::DebuggerChild;
use super::splice::{accept, join};
use crate::debug_server::listen;
use crate::executor::announce;
use crate::wrapper::Debugger;

#[derive(clap::Args)]
pub(super) struct Debugging {
    /// Start this debugger on the executor, stopped before JIT'd code runs.
    #[arg(long, value_name = "DEBUGGER")]
    debug: Option<Debugger>,

    /// Give the debugger of --debug one more argument.
    #[arg(long, value_name = "ARG", requires = "debug", allow_hyphen_values = true)]
    debug_arg: Vec<OsString>,

    /// Wait for a debugger of your own at [HOST]:PORT or unix://PATH, or on standard input and output (-).
    #[arg(long, value_name = "ADDR", conflicts_with = "debug")]
    debug_listen: Option<ListenAddress>,

    /// Let this user, by name or number, connect to the loopback port of --debug-listen too.
    #[arg(long, value_name = "USER", requires = "debug_listen")]
    allow_user: Vec<String>,
}

impl Debugging {
    pub(super) fn is_wanted(&self) -> bool {
        self.debug.is_some() || self.debug_listen.is_some()
    }

    pub(super) fn starts_lldb(&self) -> bool {
        self.debug == Some(Debugger::Lldb)
    }

    /// Whether a debugger shares this terminal, and so takes Ctrl-C for itself.
    pub(super) fn takes_terminal(&self) -> bool {
        self.debug.is_some()
    }

    /// Keeps the program off the streams that the debugger uses.
    pub(super) fn share_streams(&self, mut remote: Remote) -> io::Result<Remote> {
        let on_stdio = matches!(self.debug_listen, Some(ListenAddress::Stdio));
        if on_stdio {
            remote = remote.stdout(own(io::stderr())?);
        }
        if on_stdio || self.takes_terminal() {
            remote = remote.stdin(File::open("/dev/null")?);
        }
        Ok(remote)
    }

    /// Stops the executor and hands it to the debugger, if one is wanted. The debugger fetches the
    /// executor's files through the connection, unless they `are_here`.
    pub(super) fn attach(
        &self,
        attached: &mut Attached,
        process: &Process,
        are_here: bool,
    ) -> anyhow::Result<()> {
        const MISSED: &str = "the debugger or the executor ended before they met";
        match (self.debug, &self.debug_listen) {
            (None, None) => {}
            (None, Some(address)) => {
                let Some(listener) = listen(address, &self.allow_user)? else {
                    let (input, output) =
                        (File::from(own(io::stdin())?), File::from(own(io::stdout())?));
                    let [server, _] = process.debug()?;
                    attached.threads.push(join(server, input, output, || ())?);
                    return Ok(());
                };
                let [first, second] = process.debug()?;
                announce(listener.address())?;
                attached.threads.push(accept(&listener, first, None)?.context(MISSED)?);
                // Only lldb makes a second connection, so that may come at any time.
                attached.threads.push(thread::Builder::new().spawn(move || {
                    let replies = accept(&listener, second, None);
                    drop(listener);
                    replies.ok().flatten().map(JoinHandle::join);
                })?);
            }
            (Some(debugger), _) => {
                let mut servers = Vec::from(process.debug()?);
                let child = match &mut attached.child {
                    Some(child) => child,
                    none => {
                        let spare = servers.pop_if(|_| are_here);
                        none.insert(DebuggerChild::start(debugger, &self.debug_arg, spare)?)
                    }
                };
                attached.threads.extend(child.accept(servers)?.context(MISSED)?);
            }
        }
        Ok(())
    }
}

/// Dropping this waits until the debugger has all that the server said, and has quit if it is ours.
#[derive(Default)]
pub(super) struct Attached {
    threads: Vec<JoinHandle<()>>,
    child: Option<DebuggerChild>,
}

impl Attached {
    /// Once the executor has ended, waits to hear whether the debugger wants another run.
    pub(super) fn wants_more(&mut self) -> io::Result<bool> {
        self.finish();
        self.child.as_ref().map_or(Ok(false), DebuggerChild::wants_more)
    }

    fn finish(&mut self) {
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.finish();
    }
}

fn own(stream: impl AsFd) -> io::Result<OwnedFd> {
    stream.as_fd().try_clone_to_owned()
}
