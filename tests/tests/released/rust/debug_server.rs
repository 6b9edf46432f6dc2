//! `jitscope-debug-server` 0.1.0.

use std::ffi::OsString;
use std::fmt::Debug;
use std::fmt::Display;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::fd::OwnedFd;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::Path;
use std::path::PathBuf;
use std::str::FromStr;

use jitscope_debug_server as api;

fn disabled_packet_variants(it: &api::DisabledPacket) {
    match it {
        api::DisabledPacket::Resume => {}
        api::DisabledPacket::DetailedStop => {}
        api::DisabledPacket::ThreadInStop => {}
        api::DisabledPacket::CurrentThread => {}
        api::DisabledPacket::ThreadList => {}
        _ => {}
    }
}
implements!(api::DisabledPacket: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

fn listen_address_variants(it: &api::ListenAddress) {
    match it {
        api::ListenAddress::Stdio => {}
        api::ListenAddress::Tcp { host, port } => {
            let _: &String = host;
            let _: &u16 = port;
        }
        api::ListenAddress::Unix(field_0) => {
            let _: &PathBuf = field_0;
        }
        _ => {}
    }
}
implements!(api::ListenAddress: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, FromStr<Err = api::ServerError>, Display);

implements!(api::Listener: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug, AsFd);
fn listener_bind(address: &api::ListenAddress) -> Result<api::Listener, api::ServerError> {
    api::Listener::bind(address)
}
fn listener_address(it: &api::Listener) -> &api::ListenAddress {
    api::Listener::address(it)
}
fn listener_accept(it: &api::Listener) -> std::io::Result<OwnedFd> {
    api::Listener::accept(it)
}

implements!(api::Server: Unpin);
fn server_builder() -> api::ServerBuilder {
    api::Server::builder()
}
fn server_serve(it: api::Server, input: OwnedFd, output: OwnedFd) -> Result<(), api::ServerError> {
    api::Server::serve(it, input, output)
}
fn server_serve_sockets(
    it: api::Server,
    sockets: impl IntoIterator<Item = OwnedFd>,
) -> Result<(), api::ServerError> {
    api::Server::serve_sockets(it, sockets)
}
fn server_serve_stdio(it: api::Server) -> Result<(), api::ServerError> {
    api::Server::serve_stdio(it)
}
fn server_listen(it: api::Server, listener: api::Listener) -> Result<(), api::ServerError> {
    api::Server::listen(it, listener)
}

implements!(api::ServerBuilder: Send, Unpin);
fn server_builder_launch(
    it: api::ServerBuilder,
    command: impl IntoIterator<Item: Into<OsString>>,
) -> api::ServerBuilder {
    api::ServerBuilder::launch(it, command)
}
fn server_builder_attach(it: api::ServerBuilder, pid: u32) -> api::ServerBuilder {
    api::ServerBuilder::attach(it, pid)
}
fn server_builder_wrapper(
    it: api::ServerBuilder,
    command: impl IntoIterator<Item: Into<OsString>>,
) -> api::ServerBuilder {
    api::ServerBuilder::wrapper(it, command)
}
fn server_builder_startup_with_shell(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::startup_with_shell(it, on)
}
fn server_builder_disable_randomization(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::disable_randomization(it, on)
}
fn server_builder_reserve_stdio(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::reserve_stdio(it, on)
}
fn server_builder_multi(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::multi(it, on)
}
fn server_builder_once(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::once(it, on)
}
fn server_builder_platform(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::platform(it, on)
}
fn server_builder_jit_rescue(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::jit_rescue(it, on)
}
fn server_builder_disable_packet(
    it: api::ServerBuilder,
    packet: api::DisabledPacket,
) -> api::ServerBuilder {
    api::ServerBuilder::disable_packet(it, packet)
}
fn server_builder_on_notice(
    it: api::ServerBuilder,
    receiver: impl Fn(&str) + Send + 'static,
) -> api::ServerBuilder {
    api::ServerBuilder::on_notice(it, receiver)
}
fn server_builder_log_events(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::log_events(it, on)
}
fn server_builder_log_packets(it: api::ServerBuilder, on: bool) -> api::ServerBuilder {
    api::ServerBuilder::log_packets(it, on)
}
fn server_builder_start(it: api::ServerBuilder) -> Result<api::Server, api::ServerError> {
    api::ServerBuilder::start(it)
}

fn server_error_variants(it: &api::ServerError) {
    match it {
        api::ServerError::Address(field_0) => {
            let _: &String = field_0;
        }
        api::ServerError::Resolve(field_0, field_1) => {
            let _: &api::ListenAddress = field_0;
            let _: &String = field_1;
        }
        api::ServerError::Bind(field_0, field_1) => {
            let _: &api::ListenAddress = field_0;
            let _: &String = field_1;
        }
        api::ServerError::Program(field_0) => {
            let _: &String = field_0;
        }
        api::ServerError::System(field_0) => {
            let _: &std::io::Error = field_0;
        }
        _ => {}
    }
}
implements!(api::ServerError: Send, Sync, Unpin, Debug, std::error::Error, Display, From<std::io::Error>);

const _: u64 = api::inspect::DEFAULT_SIZE_LIMIT;

fn inspect_error_variants(it: &api::inspect::Error) {
    match it {
        api::inspect::Error::NoProcess(field_0) => {
            let _: &i32 = field_0;
        }
        api::inspect::Error::Denied(field_0) => {
            let _: &i32 = field_0;
        }
        api::inspect::Error::Unreadable(field_0) => {
            let _: &String = field_0;
        }
        api::inspect::Error::Write { path, cause } => {
            let _: &PathBuf = path;
            let _: &std::io::Error = cause;
        }
        _ => {}
    }
}
implements!(api::inspect::Error: Send, Sync, Unpin, Debug, std::error::Error, Display);

fn inspect_format_variants(it: &api::inspect::Format) {
    match it {
        api::inspect::Format::Text => {}
        api::inspect::Format::Json => {}
        _ => {}
    }
}
implements!(api::inspect::Format: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

fn inspect_lookup_fields(api::inspect::Lookup { found, output, .. }: &api::inspect::Lookup) {
    let _: &bool = found;
    let _: &String = output;
}
implements!(api::inspect::Lookup: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);

implements!(api::inspect::Snapshot: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
fn inspect_snapshot_take(
    subject: &api::inspect::Subject,
    size_limit: u64,
) -> Result<api::inspect::Snapshot, api::inspect::Error> {
    api::inspect::Snapshot::take(subject, size_limit)
}
fn inspect_snapshot_listing(it: &api::inspect::Snapshot, format: api::inspect::Format) -> String {
    api::inspect::Snapshot::listing(it, format)
}
fn inspect_snapshot_warnings(it: &api::inspect::Snapshot) -> String {
    api::inspect::Snapshot::warnings(it)
}
fn inspect_snapshot_lookup(
    it: &api::inspect::Snapshot,
    address: u64,
    format: api::inspect::Format,
) -> api::inspect::Lookup {
    api::inspect::Snapshot::lookup(it, address, format)
}
fn inspect_snapshot_extract(
    it: &api::inspect::Snapshot,
    folder: &Path,
) -> Result<Vec<PathBuf>, api::inspect::Error> {
    api::inspect::Snapshot::extract(it, folder)
}

fn inspect_subject_variants(it: &api::inspect::Subject) {
    match it {
        api::inspect::Subject::Process(field_0) => {
            let _: &i32 = field_0;
        }
        api::inspect::Subject::Core(field_0) => {
            let _: &PathBuf = field_0;
        }
        api::inspect::Subject::File(field_0) => {
            let _: &PathBuf = field_0;
        }
        _ => {}
    }
}
implements!(api::inspect::Subject: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);

fn inspect_watch(
    pid: i32,
    format: api::inspect::Format,
    extract: Option<&Path>,
    print: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> Result<(), api::inspect::Error> {
    api::inspect::watch(pid, format, extract, print)
}
