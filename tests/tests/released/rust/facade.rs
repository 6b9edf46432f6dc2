//! `jitscope` 0.1.0.

use std::ffi::OsString;
use std::fmt::Debug;
use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::Path;
use std::path::PathBuf;
use std::str::FromStr;

use jitscope as api;

const _: fn(api::AutoRegister) -> jitscope_rpc_schema::AutoRegister = |same| same;

const _: fn(api::DebugInfo) -> jitscope_controller::DebugInfo = |same| same;

const _: fn(api::Error) -> jitscope_controller::Error = |same| same;

const _: fn(api::ErrorKind) -> jitscope_controller::ErrorKind = |same| same;

const _: fn(api::ExecutorAddr) -> jitscope_rpc_schema::ExecutorAddr = |same| same;

const _: fn(api::Input) -> jitscope_controller::Input = |same| same;

const _: fn(api::Link) -> jitscope_controller::Link = |same| same;

const _: fn(api::Module) -> jitscope_controller::Module = |same| same;

const _: fn(api::Namespace<'static>) -> jitscope_controller::Namespace<'static> = |same| same;

const _: fn(api::PerfFormat) -> jitscope_rpc_schema::PerfFormat = |same| same;

implements!(api::Process: Send, Sync, Unpin, Clone, Debug);
fn process_signal(it: &api::Process, signal: i32) {
    api::Process::signal(it, signal)
}
fn process_termination(it: &api::Process) -> Option<jitscope_rpc_schema::Termination> {
    api::Process::termination(it)
}
fn process_debug(it: &api::Process) -> Result<[UnixStream; 2], api::RemoteError> {
    api::Process::debug(it)
}

implements!(api::Remote: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug, FromStr<Err = api::RemoteError>);
fn remote_spawn(binary: impl Into<PathBuf>) -> api::Remote {
    api::Remote::spawn(binary)
}
fn remote_tcp(address: impl Into<String>) -> api::Remote {
    api::Remote::tcp(address)
}
fn remote_unix(path: impl Into<PathBuf>) -> api::Remote {
    api::Remote::unix(path)
}
fn remote_exec(command: impl Into<OsString>) -> api::Remote {
    api::Remote::exec(command)
}
fn remote_key_file(it: api::Remote, path: impl Into<PathBuf>) -> api::Remote {
    api::Remote::key_file(it, path)
}
fn remote_current_dir(it: api::Remote, path: impl Into<PathBuf>) -> api::Remote {
    api::Remote::current_dir(it, path)
}
fn remote_env(
    it: api::Remote,
    name: impl Into<OsString>,
    value: impl Into<OsString>,
) -> api::Remote {
    api::Remote::env(it, name, value)
}
fn remote_stdin(it: api::Remote, source: impl Into<OwnedFd>) -> api::Remote {
    api::Remote::stdin(it, source)
}
fn remote_stdout(it: api::Remote, sink: impl Into<OwnedFd>) -> api::Remote {
    api::Remote::stdout(it, sink)
}
fn remote_stderr(it: api::Remote, sink: impl Into<OwnedFd>) -> api::Remote {
    api::Remote::stderr(it, sink)
}
fn remote_connect(it: api::Remote) -> Result<jitscope_controller::Session, api::RemoteError> {
    api::Remote::connect(it)
}
fn remote_connect_process(
    it: api::Remote,
) -> Result<(jitscope_controller::Session, api::Process), api::RemoteError> {
    api::Remote::connect_process(it)
}

implements!(api::RemoteError: Send, Sync, Unpin, Debug, std::error::Error, Display);

const _: fn(api::Session) -> jitscope_controller::Session = |same| same;

const _: fn(api::Statistics) -> jitscope_controller::Statistics = |same| same;

const _: fn(api::Termination) -> jitscope_rpc_schema::Termination = |same| same;

unsafe fn in_process() -> jitscope_controller::Session {
    unsafe { api::in_process() }
}

const _: fn(&Path) -> std::io::Result<()> = api::report_crashes;
