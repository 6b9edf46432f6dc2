//! `jitscope-jit-runtime` 0.1.0.

use std::ffi::c_void;
use std::fmt::Debug;
use std::fmt::Display;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::Path;
use std::path::PathBuf;

use jitscope_jit_runtime as api;

const _: fn(api::Address) -> jitscope_debug_object::Address = |same| same;

fn auto_register_variants(it: &api::AutoRegister) {
    match it {
        api::AutoRegister::On => {}
        api::AutoRegister::Off => {}
    }
}
implements!(api::AutoRegister: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq);

const _: fn(api::DebugObject) -> jitscope_debug_object::DebugObject = |same| same;

fn error_variants(it: &api::Error) {
    match it {
        api::Error::Invalid(field_0) => {
            let _: &jitscope_debug_object::Error = field_0;
        }
        api::Error::Overlap { new, registered } => {
            let _: &Range<jitscope_debug_object::Address> = new;
            let _: &Range<jitscope_debug_object::Address> = registered;
        }
        api::Error::HiddenSymbols { path, is_program } => {
            let _: &PathBuf = path;
            let _: &bool = is_program;
        }
        api::Error::DescriptorInUse => {}
        api::Error::DescriptorVersion(field_0) => {
            let _: &u32 = field_0;
        }
        api::Error::File { path, cause } => {
            let _: &PathBuf = path;
            let _: &std::io::Error = cause;
        }
        _ => {}
    }
}
implements!(api::Error: Send, Sync, Unpin, Debug, std::error::Error, Display, From<jitscope_debug_object::Error>);

const _: fn(api::Frame) -> jitscope_debug_object::Frame = |same| same;

const _: fn(api::Function) -> jitscope_debug_object::described::Function = |same| same;

const _: fn(api::Location) -> jitscope_debug_object::described::Location = |same| same;

fn perf_format_variants(it: &api::PerfFormat) {
    match it {
        api::PerfFormat::Map => {}
        api::PerfFormat::Jitdump => {}
        _ => {}
    }
}
implements!(api::PerfFormat: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

const _: fn(api::Register) -> jitscope_debug_object::described::Register = |same| same;

implements!(api::Registration: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
fn registration_unregister(
    it: api::Registration,
    when: api::AutoRegister,
    release: impl FnOnce() + Send + 'static,
) {
    api::Registration::unregister(it, when, release)
}

implements!(api::SourceText: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug, AsRef<Path>);
fn source_text_new(name: &str, text: impl AsRef<[u8]>) -> Result<api::SourceText, api::Error> {
    api::SourceText::new(name, text)
}

fn statistics_fields(
    api::Statistics { rendezvous, registrations, entries, pending, bytes, unwind_tables, .. }: &api::Statistics,
) {
    let _: &u64 = rendezvous;
    let _: &usize = registrations;
    let _: &usize = entries;
    let _: &usize = pending;
    let _: &usize = bytes;
    let _: &usize = unwind_tables;
}
implements!(api::Statistics: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq);

const _: fn(api::Type) -> jitscope_debug_object::described::Type = |same| same;

const _: fn(api::Unwind) -> jitscope_debug_object::described::Unwind = |same| same;

implements!(api::UnwindTable: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
unsafe fn unwind_table_register(
    eh_frame: *const u8,
    size: usize,
    code: Range<jitscope_debug_object::Address>,
) -> Result<api::UnwindTable, api::Error> {
    unsafe { api::UnwindTable::register(eh_frame, size, code) }
}

fn enable_perf(format: api::PerfFormat) -> Result<(), api::Error> {
    api::enable_perf(format)
}

fn flush() {
    api::flush()
}

fn register(
    object: jitscope_debug_object::DebugObject,
    when: api::AutoRegister,
) -> Result<api::Registration, api::Error> {
    api::register(object, when)
}

fn register_elf(
    image: impl Into<Vec<u8>>,
    when: api::AutoRegister,
) -> Result<api::Registration, api::Error> {
    api::register_elf(image, when)
}

unsafe fn register_function(
    function: &jitscope_debug_object::described::Function,
    when: api::AutoRegister,
) -> Result<api::Registration, api::Error> {
    unsafe { api::register_function(function, when) }
}

fn self_check() -> Result<(), api::Error> {
    api::self_check()
}

fn set_compaction(enabled: bool) {
    api::set_compaction(enabled)
}

fn statistics() -> api::Statistics {
    api::statistics()
}

fn symbolize(
    address: impl Into<jitscope_debug_object::Address>,
) -> Vec<jitscope_debug_object::Frame> {
    api::symbolize(address)
}

unsafe fn use_descriptor(
    descriptor: *mut c_void,
    rendezvous: unsafe extern "C" fn(),
    with_lock: impl Fn(&mut dyn FnMut()) + Send + 'static,
) -> Result<(), api::Error> {
    unsafe { api::use_descriptor(descriptor, rendezvous, with_lock) }
}
