//! `jitscope-controller` 0.1.0.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::Path;
use std::path::PathBuf;
use std::time::Duration;

use jitscope_controller as api;

fn debug_info_variants(it: &api::DebugInfo) {
    match it {
        api::DebugInfo::Full => {}
        api::DebugInfo::Symbols => {}
        api::DebugInfo::None => {}
        _ => {}
    }
}
implements!(api::DebugInfo: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq);

implements!(api::Error: Send, Sync, Unpin, Debug, std::error::Error, Display);
fn error_kind(it: &api::Error) -> api::ErrorKind {
    api::Error::kind(it)
}
fn error_termination(it: &api::Error) -> Option<&jitscope_rpc_schema::Termination> {
    api::Error::termination(it)
}

fn error_kind_variants(it: &api::ErrorKind) {
    match it {
        api::ErrorKind::Input => {}
        api::ErrorKind::Undefined => {}
        api::ErrorKind::Duplicate => {}
        api::ErrorKind::Relocation => {}
        api::ErrorKind::InUse => {}
        api::ErrorKind::Refused => {}
        api::ErrorKind::Disconnected => {}
        _ => {}
    }
}
implements!(api::ErrorKind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

implements!(api::Input: Send, Sync, Unpin, Clone, Debug);
fn input_open(path: impl AsRef<Path>) -> Result<api::Input, api::Error> {
    api::Input::open(path)
}
fn input_from_bytes(
    name: &str,
    bytes: impl AsRef<[u8]> + Send + Sync + 'static,
) -> Result<api::Input, api::Error> {
    api::Input::from_bytes(name, bytes)
}
fn input_library(name: &str, folders: &[PathBuf]) -> Result<api::Input, api::Error> {
    api::Input::library(name, folders)
}
fn input_is_object(it: &api::Input) -> bool {
    api::Input::is_object(it)
}

implements!(api::Link: Send, Sync, Unpin, Clone, Default, From<api::Input>, Debug);
fn link_new() -> api::Link {
    api::Link::new()
}
fn link_input(it: api::Link, input: api::Input) -> api::Link {
    api::Link::input(it, input)
}
fn link_inputs(it: api::Link, inputs: impl IntoIterator<Item = api::Input>) -> api::Link {
    api::Link::inputs(it, inputs)
}
fn link_require(it: api::Link, symbol: &str) -> api::Link {
    api::Link::require(it, symbol)
}
fn link_auto_register(it: api::Link, when: jitscope_rpc_schema::AutoRegister) -> api::Link {
    api::Link::auto_register(it, when)
}
fn link_debug_info(it: api::Link, info: api::DebugInfo) -> api::Link {
    api::Link::debug_info(it, info)
}
fn link_require_debug_sections(it: api::Link, required: bool) -> api::Link {
    api::Link::require_debug_sections(it, required)
}
fn link_interpose(it: api::Link, interpose: bool) -> api::Link {
    api::Link::interpose(it, interpose)
}
fn link_defer_initializers(it: api::Link, deferred: bool) -> api::Link {
    api::Link::defer_initializers(it, deferred)
}
fn link_lazy(it: api::Link, on_failure: impl Fn(&api::Error) + Send + Sync + 'static) -> api::Link {
    api::Link::lazy(it, on_failure)
}

implements!(api::Module: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Hash);

implements!(api::Namespace<'static>: Send, Sync, Unpin, Clone, Copy, Debug);
fn namespace_set_search_order(
    it: &api::Namespace<'_>,
    order: &[api::Namespace<'_>],
) -> Result<(), api::Error> {
    api::Namespace::set_search_order(it, order)
}
fn namespace_link(
    it: &api::Namespace<'_>,
    link: impl Into<api::Link>,
) -> Result<api::Module, api::Error> {
    api::Namespace::link(it, link)
}
fn namespace_define(
    it: &api::Namespace<'_>,
    name: &str,
    address: jitscope_rpc_schema::ExecutorAddr,
) -> Result<api::Module, api::Error> {
    api::Namespace::define(it, name, address)
}
fn namespace_lookup(
    it: &api::Namespace<'_>,
    name: &str,
) -> Result<jitscope_rpc_schema::ExecutorAddr, api::Error> {
    api::Namespace::lookup(it, name)
}
fn namespace_call(
    it: &api::Namespace<'_>,
    name: &str,
    arguments: &[u64],
) -> Result<u64, api::Error> {
    api::Namespace::call(it, name, arguments)
}

implements!(api::Session: Send, Sync, Unpin, Debug);
fn session_namespace<'it>(it: &'it api::Session, name: &str) -> api::Namespace<'it> {
    api::Session::namespace(it, name)
}
fn session_link(it: &api::Session, link: impl Into<api::Link>) -> Result<api::Module, api::Error> {
    api::Session::link(it, link)
}
fn session_define(
    it: &api::Session,
    name: &str,
    address: jitscope_rpc_schema::ExecutorAddr,
) -> Result<api::Module, api::Error> {
    api::Session::define(it, name, address)
}
fn session_lookup(
    it: &api::Session,
    name: &str,
) -> Result<jitscope_rpc_schema::ExecutorAddr, api::Error> {
    api::Session::lookup(it, name)
}
fn session_call(it: &api::Session, name: &str, arguments: &[u64]) -> Result<u64, api::Error> {
    api::Session::call(it, name, arguments)
}
fn session_call_at(
    it: &api::Session,
    function: jitscope_rpc_schema::ExecutorAddr,
    arguments: &[u64],
) -> Result<u64, api::Error> {
    api::Session::call_at(it, function, arguments)
}
fn session_initialize(it: &api::Session) -> Result<(), api::Error> {
    api::Session::initialize(it)
}
fn session_run_main(
    it: &api::Session,
    main: jitscope_rpc_schema::ExecutorAddr,
    arguments: &[impl AsRef<OsStr>],
) -> Result<i32, api::Error> {
    api::Session::run_main(it, main, arguments)
}
fn session_run_program(
    it: &api::Session,
    main: jitscope_rpc_schema::ExecutorAddr,
    arguments: &[impl AsRef<OsStr>],
) -> Result<jitscope_rpc_schema::Termination, api::Error> {
    api::Session::run_program(it, main, arguments)
}
fn session_unload(
    it: &api::Session,
    module: api::Module,
    auto_register: jitscope_rpc_schema::AutoRegister,
) -> Result<(), api::Error> {
    api::Session::unload(it, module, auto_register)
}
fn session_flush(it: &api::Session) -> Result<(), api::Error> {
    api::Session::flush(it)
}
fn session_read(
    it: &api::Session,
    address: jitscope_rpc_schema::ExecutorAddr,
    length: usize,
) -> Result<Vec<u8>, api::Error> {
    api::Session::read(it, address, length)
}
fn session_write(
    it: &api::Session,
    address: jitscope_rpc_schema::ExecutorAddr,
    bytes: &[u8],
) -> Result<(), api::Error> {
    api::Session::write(it, address, bytes)
}
fn session_set_compaction(it: &api::Session, enabled: bool) -> Result<(), api::Error> {
    api::Session::set_compaction(it, enabled)
}
fn session_enable_perf(
    it: &api::Session,
    format: jitscope_rpc_schema::PerfFormat,
) -> Result<(), api::Error> {
    api::Session::enable_perf(it, format)
}
fn session_statistics(it: &api::Session) -> api::Statistics {
    api::Session::statistics(it)
}

fn statistics_fields(
    api::Statistics {
        links,
        objects,
        code_bytes,
        data_bytes,
        debug_bytes,
        round_trips,
        rendezvous,
        entries,
        registered_bytes,
        resolve_time,
        layout_time,
        prepare_time,
        relocate_time,
        commit_time,
        ..
    }: &api::Statistics,
) {
    let _: &u64 = links;
    let _: &u64 = objects;
    let _: &u64 = code_bytes;
    let _: &u64 = data_bytes;
    let _: &u64 = debug_bytes;
    let _: &u64 = round_trips;
    let _: &u64 = rendezvous;
    let _: &u64 = entries;
    let _: &u64 = registered_bytes;
    let _: &Duration = resolve_time;
    let _: &Duration = layout_time;
    let _: &Duration = prepare_time;
    let _: &Duration = relocate_time;
    let _: &Duration = commit_time;
}
implements!(api::Statistics: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default);
