//! `jitscope-rpc-schema` 0.1.0.

use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::ops::Index;
use std::ops::IndexMut;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::sync::Arc;

use jitscope_rpc_schema as api;

fn action_variants(it: &api::Action) {
    match it {
        api::Action::DebugObject { bytes, auto_register } => {
            let _: &api::ByteBuf = bytes;
            let _: &api::AutoRegister = auto_register;
        }
        api::Action::UnwindTable(field_0) => {
            let _: &Range<api::ExecutorAddr> = field_0;
        }
        api::Action::ExitHandlers(field_0) => {
            let _: &api::ExecutorAddr = field_0;
        }
        api::Action::Interpose(field_0) => {
            let _: &Vec<(api::ByteBuf, api::ExecutorAddr)> = field_0;
        }
        _ => {}
    }
}
implements!(api::Action: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn allocation_id_fields(api::AllocationId(field_0): &api::AllocationId) {
    let _: &u64 = field_0;
}
implements!(api::AllocationId: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::de::DeserializeOwned);

fn auto_register_variants(it: &api::AutoRegister) {
    match it {
        api::AutoRegister::On => {}
        api::AutoRegister::Off => {}
    }
}
implements!(api::AutoRegister: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

const _: fn(api::ByteBuf) -> serde_bytes::ByteBuf = |same| same;

fn callback_variants(it: &api::Callback) {
    match it {
        api::Callback::LinkLazily { module, slot } => {
            let _: &api::ModuleId = module;
            let _: &api::ExecutorAddr = slot;
        }
        _ => {}
    }
}
implements!(api::Callback: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn commit_fields(api::Commit { allocation, module, uses, contents, actions }: &api::Commit) {
    let _: &api::AllocationId = allocation;
    let _: &api::ModuleId = module;
    let _: &Vec<api::ModuleId> = uses;
    let _: &api::Segments<api::ByteBuf> = contents;
    let _: &Vec<api::Action> = actions;
}
implements!(api::Commit: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn error_variants(it: &api::Error) {
    match it {
        api::Error::Fault(field_0) => {
            let _: &api::Fault = field_0;
        }
        api::Error::Ended(field_0) => {
            let _: &api::Termination = field_0;
        }
        api::Error::Closed => {}
        api::Error::Io(field_0) => {
            let _: &Arc<std::io::Error> = field_0;
        }
        api::Error::TimedOut => {}
        api::Error::Unauthenticated => {}
        api::Error::Dismissed(field_0) => {
            let _: &api::Fault = field_0;
        }
        api::Error::Stranger { expected, began } => {
            let _: &api::handshake::Role = expected;
            let _: &[u8; 8] = began;
        }
        api::Error::Version { us, ours, theirs } => {
            let _: &api::handshake::Role = us;
            let _: &api::handshake::Versions = ours;
            let _: &api::handshake::Versions = theirs;
        }
        api::Error::Target { us, ours, theirs } => {
            let _: &api::handshake::Role = us;
            let _: &String = ours;
            let _: &String = theirs;
        }
        api::Error::TooLarge { length, limit } => {
            let _: &usize = length;
            let _: &usize = limit;
        }
        api::Error::Malformed(field_0) => {
            let _: &String = field_0;
        }
        _ => {}
    }
}
implements!(api::Error: Send, Sync, Unpin, Clone, Debug, std::error::Error, Display, From<api::Fault>, From<std::io::Error>);

fn executor_addr_fields(api::ExecutorAddr(field_0): &api::ExecutorAddr) {
    let _: &u64 = field_0;
}
implements!(api::ExecutorAddr: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::de::DeserializeOwned, Display, Debug);
fn executor_addr_offset(it: api::ExecutorAddr, bytes: u64) -> api::ExecutorAddr {
    api::ExecutorAddr::offset(it, bytes)
}

fn extent_fields(api::Extent { size, align }: &api::Extent) {
    let _: &u64 = size;
    let _: &u64 = align;
}
implements!(api::Extent: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned, Default);

fn fault_fields(api::Fault(field_0): &api::Fault) {
    let _: &String = field_0;
}
implements!(api::Fault: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned, std::error::Error, Display);

fn finalizer_fields(api::Finalizer { function, dso_handle }: &api::Finalizer) {
    let _: &api::ExecutorAddr = function;
    let _: &api::ExecutorAddr = dso_handle;
}
implements!(api::Finalizer: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

const _: &str = api::LAZY_ENTRY;

fn main_fields(api::Main { function, then_exit }: &api::Main) {
    let _: &api::ExecutorAddr = function;
    let _: &bool = then_exit;
}
implements!(api::Main: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn message_variants(it: &api::Message<u64>) {
    match it {
        api::Message::Request(field_0, field_1) => {
            let _: &api::RequestId = field_0;
            let _: &u64 = field_1;
        }
        api::Message::Reply(field_0, field_1) => {
            let _: &api::RequestId = field_0;
            let _: &Result<api::Reply, api::Fault> = field_1;
        }
        _ => {}
    }
}
implements!(api::Message<u64>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn module_id_fields(api::ModuleId(field_0): &api::ModuleId) {
    let _: &u64 = field_0;
}
implements!(api::ModuleId: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::de::DeserializeOwned);

fn perf_format_variants(it: &api::PerfFormat) {
    match it {
        api::PerfFormat::Map => {}
        api::PerfFormat::Jitdump => {}
        _ => {}
    }
}
implements!(api::PerfFormat: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn place_fields(api::Place { segment, offset }: &api::Place) {
    let _: &api::Segment = segment;
    let _: &u64 = offset;
}
implements!(api::Place: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::de::DeserializeOwned);
fn place_offset(it: api::Place, bytes: u64) -> api::Place {
    api::Place::offset(it, bytes)
}

fn pointer_fields(api::Pointer { offset, base }: &api::Pointer) {
    let _: &u64 = offset;
    let _: &api::PointerBase = base;
}
implements!(api::Pointer: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn pointer_base_variants(it: &api::PointerBase) {
    match it {
        api::PointerBase::Place(field_0) => {
            let _: &api::Place = field_0;
        }
        api::PointerBase::Symbol(field_0) => {
            let _: &u32 = field_0;
        }
    }
}
implements!(api::PointerBase: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn prepare_fields(
    api::Prepare { libraries, symbols, segments, near, tls_image, tls_queries }: &api::Prepare,
) {
    let _: &Vec<api::SharedLibrary> = libraries;
    let _: &Vec<api::SymbolQuery> = symbols;
    let _: &api::Segments<api::Extent> = segments;
    let _: &Vec<api::ExecutorAddr> = near;
    let _: &Option<api::TlsImage> = tls_image;
    let _: &Vec<api::TlsQuery> = tls_queries;
}
implements!(api::Prepare: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn prepared_fields(
    api::Prepared { allocation, segments, symbols, tls_answers, tls_offset }: &api::Prepared,
) {
    let _: &api::AllocationId = allocation;
    let _: &api::Segments<Range<api::ExecutorAddr>> = segments;
    let _: &Vec<Option<api::ExecutorAddr>> = symbols;
    let _: &Vec<Option<[u64; 2]>> = tls_answers;
    let _: &Option<i64> = tls_offset;
}
implements!(api::Prepared: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);
fn prepared_address(it: &api::Prepared, place: api::Place) -> api::ExecutorAddr {
    api::Prepared::address(it, place)
}

fn registry_fields(api::Registry { rendezvous, entries, bytes }: &api::Registry) {
    let _: &u64 = rendezvous;
    let _: &u64 = entries;
    let _: &u64 = bytes;
}
implements!(api::Registry: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn reply_variants(it: &api::Reply) {
    match it {
        api::Reply::Done => {}
        api::Reply::Prepared(field_0) => {
            let _: &api::Prepared = field_0;
        }
        api::Reply::Registry(field_0) => {
            let _: &api::Registry = field_0;
        }
        api::Reply::Address(field_0) => {
            let _: &Option<api::ExecutorAddr> = field_0;
        }
        api::Reply::Value(field_0) => {
            let _: &u64 = field_0;
        }
        api::Reply::Bytes(field_0) => {
            let _: &api::ByteBuf = field_0;
        }
        _ => {}
    }
}
implements!(api::Reply: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn request_variants(it: &api::Request) {
    match it {
        api::Request::Prepare(field_0) => {
            let _: &api::Prepare = field_0;
        }
        api::Request::Commit(field_0) => {
            let _: &api::Commit = field_0;
        }
        api::Request::Abandon(field_0) => {
            let _: &api::AllocationId = field_0;
        }
        api::Request::Unload { module, auto_register } => {
            let _: &api::ModuleId = module;
            let _: &api::AutoRegister = auto_register;
        }
        api::Request::Flush => {}
        api::Request::Lookup(field_0) => {
            let _: &api::ByteBuf = field_0;
        }
        api::Request::Call { function, arguments } => {
            let _: &api::ExecutorAddr = function;
            let _: &Vec<u64> = arguments;
        }
        api::Request::Start(field_0) => {
            let _: &api::Startup = field_0;
        }
        api::Request::Read { address, length } => {
            let _: &api::ExecutorAddr = address;
            let _: &u64 = length;
        }
        api::Request::Write { address, bytes } => {
            let _: &api::ExecutorAddr = address;
            let _: &api::ByteBuf = bytes;
        }
        api::Request::Configure(field_0) => {
            let _: &api::Setting = field_0;
        }
        _ => {}
    }
}
implements!(api::Request: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn request_id_fields(api::RequestId(field_0): &api::RequestId) {
    let _: &u64 = field_0;
}
implements!(api::RequestId: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::de::DeserializeOwned);

fn segment_variants(it: &api::Segment) {
    match it {
        api::Segment::Code => {}
        api::Segment::ReadOnly => {}
        api::Segment::Data => {}
    }
}
implements!(api::Segment: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::de::DeserializeOwned);
const _: [api::Segment; 3] = api::Segment::ALL;

implements!(api::Segments<u64>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned, Index<api::Segment, Output = u64>, IndexMut<api::Segment>);
fn segments_from_fn(value: impl FnMut(api::Segment) -> u64) -> api::Segments<u64> {
    api::Segments::from_fn(value)
}

fn setting_variants(it: &api::Setting) {
    match it {
        api::Setting::Compaction(field_0) => {
            let _: &bool = field_0;
        }
        api::Setting::Perf(field_0) => {
            let _: &api::PerfFormat = field_0;
        }
        _ => {}
    }
}
implements!(api::Setting: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn shared_library_fields(api::SharedLibrary { path, soname }: &api::SharedLibrary) {
    let _: &api::ByteBuf = path;
    let _: &Option<api::ByteBuf> = soname;
}
implements!(api::SharedLibrary: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn startup_fields(
    api::Startup { arguments, indirect_slots, finalizers, initializers, main }: &api::Startup,
) {
    let _: &Vec<api::ByteBuf> = arguments;
    let _: &Vec<api::ExecutorAddr> = indirect_slots;
    let _: &Vec<api::Finalizer> = finalizers;
    let _: &Vec<api::ExecutorAddr> = initializers;
    let _: &Option<api::Main> = main;
}
implements!(api::Startup: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn symbol_query_fields(api::SymbolQuery { name, near, fallback }: &api::SymbolQuery) {
    let _: &api::ByteBuf = name;
    let _: &bool = near;
    let _: &Option<api::Place> = fallback;
}
implements!(api::SymbolQuery: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn termination_variants(it: &api::Termination) {
    match it {
        api::Termination::Exited(field_0) => {
            let _: &u8 = field_0;
        }
        api::Termination::Signalled(field_0) => {
            let _: &u8 = field_0;
        }
        _ => {}
    }
}
implements!(api::Termination: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned, Display);
fn termination_status(it: &api::Termination) -> u8 {
    api::Termination::status(it)
}

fn tls_access_variants(it: &api::TlsAccess) {
    match it {
        api::TlsAccess::Dynamic => {}
        api::TlsAccess::Static => {}
        api::TlsAccess::Descriptor => {}
    }
}
implements!(api::TlsAccess: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::de::DeserializeOwned);

fn tls_block_variants(it: &api::TlsBlock) {
    match it {
        api::TlsBlock::Own => {}
        api::TlsBlock::Earlier(field_0) => {
            let _: &api::AllocationId = field_0;
        }
        api::TlsBlock::Host(field_0) => {
            let _: &api::ByteBuf = field_0;
        }
    }
}
implements!(api::TlsBlock: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn tls_image_fields(api::TlsImage { extent, bytes, pointers }: &api::TlsImage) {
    let _: &api::Extent = extent;
    let _: &api::ByteBuf = bytes;
    let _: &Vec<api::Pointer> = pointers;
}
implements!(api::TlsImage: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn tls_query_fields(api::TlsQuery { block, offset, access }: &api::TlsQuery) {
    let _: &api::TlsBlock = block;
    let _: &u64 = offset;
    let _: &api::TlsAccess = access;
}
implements!(api::TlsQuery: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn control_channel_variants(it: &api::control::Channel) {
    match it {
        api::control::Channel::Stdin => {}
        api::control::Channel::Stdout => {}
        api::control::Channel::Stderr => {}
        api::control::Channel::Requests => {}
        api::control::Channel::Debug => {}
        api::control::Channel::SecondDebug => {}
    }
}
implements!(api::control::Channel: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);
const _: [api::control::Channel; 2] = api::control::Channel::DEBUG;

fn control_control_variants(it: &api::control::Control) {
    match it {
        api::control::Control::Flow(field_0, field_1) => {
            let _: &api::control::Channel = field_0;
            let _: &api::control::Flow = field_1;
        }
        api::control::Control::Notice(field_0) => {
            let _: &api::control::Notice = field_0;
        }
    }
}
implements!(api::control::Control: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn control_flow_variants(it: &api::control::Flow) {
    match it {
        api::control::Flow::Data(field_0) => {
            let _: &api::ByteBuf = field_0;
        }
        api::control::Flow::End => {}
        api::control::Flow::Delivered(field_0) => {
            let _: &u32 = field_0;
        }
        api::control::Flow::Unwanted => {}
    }
}
implements!(api::control::Flow: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn control_notice_variants(it: &api::control::Notice) {
    match it {
        api::control::Notice::Open(field_0) => {
            let _: &api::control::Open = field_0;
        }
        api::control::Notice::Opened => {}
        api::control::Notice::Signal(field_0) => {
            let _: &u8 = field_0;
        }
        api::control::Notice::Debug => {}
        api::control::Notice::Debugging(field_0) => {
            let _: &Result<(), api::Fault> = field_0;
        }
        api::control::Notice::Ended(field_0) => {
            let _: &api::Termination = field_0;
        }
        api::control::Notice::Failed(field_0) => {
            let _: &api::Fault = field_0;
        }
        _ => {}
    }
}
implements!(api::control::Notice: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn control_open_fields(
    api::control::Open { directory, environment, stdout, stderr }: &api::control::Open,
) {
    let _: &Option<api::ByteBuf> = directory;
    let _: &Vec<(api::ByteBuf, api::ByteBuf)> = environment;
    let _: &api::control::Output = stdout;
    let _: &Option<api::control::Output> = stderr;
}
implements!(api::control::Open: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn control_output_variants(it: &api::control::Output) {
    match it {
        api::control::Output::Pipe => {}
        api::control::Output::Terminal { rows, columns } => {
            let _: &u16 = rows;
            let _: &u16 = columns;
        }
    }
}
implements!(api::control::Output: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);

fn handshake_hello_fields(
    api::handshake::Hello { versions, triple, page_size }: &api::handshake::Hello,
) {
    let _: &api::handshake::Versions = versions;
    let _: &String = triple;
    let _: &u64 = page_size;
}
implements!(api::handshake::Hello: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned);
fn handshake_hello_ours() -> api::handshake::Hello {
    api::handshake::Hello::ours()
}

const _: [u8; 8] = api::handshake::MAGIC;

fn handshake_role_variants(it: &api::handshake::Role) {
    match it {
        api::handshake::Role::Controller => {}
        api::handshake::Role::Executor => {}
    }
}
implements!(api::handshake::Role: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Display);

fn handshake_versions_fields(
    api::handshake::Versions { oldest, newest }: &api::handshake::Versions,
) {
    let _: &u32 = oldest;
    let _: &u32 = newest;
}
implements!(api::handshake::Versions: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::de::DeserializeOwned, Display);
