//! The executor's side of a link: [`prepare`] reserves and [`install`] fills.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jitscope_debug_object::DebugObject;
use jitscope_jit_runtime::{self as runtime, AutoRegister};
use jitscope_rpc_schema::{
    self as rpc, Action, AllocationId, ByteBuf, ExecutorAddr, PointerBase, Prepare, Prepared,
    Segment, Segments, SymbolQuery, TlsImage, TlsQuery,
};

use crate::error::RequestError;
use crate::loader::Library;
use crate::memory::{Memory, Reservation};
use crate::module::{Link, Undo};
use crate::native::Trust;
use crate::patches::Patches;
use crate::{interpose, tls};

/// The most thread-local storage that one link may have, or be aligned to.
const TLS_LIMIT: u64 = 1 << 30;

/// Unique in the process, since it names a link's thread-local block to the dynamic loader.
static NEXT_ALLOCATION: AtomicU64 = AtomicU64::new(0);

/// What waits for a commit.
pub(crate) struct Reserved {
    pub(crate) reservation: Reservation,
    pub(crate) tls: Option<tls::Storage>,
}

pub(crate) fn prepare(
    trust: Trust,
    request: Prepare,
    lookup: impl Fn(&[u8]) -> Option<ExecutorAddr>,
) -> Result<(Reserved, Prepared), RequestError> {
    let symbols: Vec<_> = request.symbols.iter().map(|query| lookup(&query.name)).collect();
    let found = request.symbols.iter().zip(&symbols);
    let near = found.filter_map(|(query, address)| address.filter(|_| query.near));
    let near: Vec<_> = near.chain(request.near).map(|address| address.0).collect();
    let reservation = Reservation::new(&request.segments, &near)?;

    let mut prepared = initial_reply(&reservation);
    answer_symbols(&mut prepared, &request.symbols, symbols);
    let image = request.tls_image.map(|image| relocate(image, &prepared)).transpose()?;
    let block = image.map(|image| tls::Block { image, exports: Vec::new(), is_static: false });
    let tls = answer_tls(trust, &mut prepared, block.as_ref(), &request.tls_queries)?;
    Ok((Reserved { reservation, tls }, prepared))
}

/// A reply that says where the memory is, and nothing else yet.
pub(crate) fn initial_reply(reservation: &Reservation) -> Prepared {
    Prepared {
        allocation: AllocationId(NEXT_ALLOCATION.fetch_add(1, Ordering::Relaxed)),
        segments: Segments::from_fn(|segment| reservation.range(segment)),
        symbols: Vec::new(),
        tls_answers: Vec::new(),
        tls_offset: None,
    }
}

pub(crate) fn answer_symbols(
    prepared: &mut Prepared,
    queries: &[SymbolQuery],
    found: Vec<Option<ExecutorAddr>>,
) {
    prepared.symbols = (queries.iter().zip(found))
        .map(|(query, found)| found.or(query.fallback.map(|place| prepared.address(place))))
        .collect();
}

pub(crate) fn answer_tls(
    trust: Trust,
    prepared: &mut Prepared,
    block: Option<&tls::Block<'_>>,
    queries: &[TlsQuery],
) -> Result<Option<tls::Storage>, RequestError> {
    if block.is_none() && queries.is_empty() {
        return Ok(None);
    }
    let (storage, answers) = tls::load(trust, prepared.allocation, block, queries)?;
    (prepared.tls_answers, prepared.tls_offset) = (answers.queries, answers.fixed_offset);
    Ok(Some(storage))
}

pub(crate) fn relocate(mut image: TlsImage, prepared: &Prepared) -> Result<TlsImage, RequestError> {
    let rpc::Extent { size, align } = image.extent;
    if size.max(align) > TLS_LIMIT || !align.is_power_of_two() || image.bytes.len() as u64 > size {
        return Err(RequestError::Invalid(
            "the thread-local block's size or alignment is out of range",
        ));
    }
    for pointer in &image.pointers {
        let base = match pointer.base {
            PointerBase::Place(place) => Some(prepared.address(place)),
            PointerBase::Symbol(index) => prepared.symbols.get(index as usize).copied().flatten(),
        };
        let field =
            image.bytes.get_mut(pointer.offset as usize..).and_then(<[u8]>::first_chunk_mut);
        let field =
            field.ok_or(RequestError::Invalid("a pointer lies outside the thread-local image"))?;
        *field = base.unwrap_or_default().offset(u64::from_le_bytes(*field)).0.to_le_bytes();
    }
    Ok(image)
}

/// Fills the memory and takes the actions, or leaves no trace. `on_object` sees the debug object.
pub(crate) fn install(
    trust: Trust,
    reserved: Reserved,
    contents: Segments<ByteBuf>,
    actions: Vec<Action>,
    libraries: &[Arc<Library>],
    mut on_object: impl FnMut(&DebugObject),
) -> Result<Link, RequestError> {
    let memory = Arc::new(reserved.reservation.fill(&contents)?);
    drop(contents);
    let mut link = Link { memory, _tls: reserved.tls, undo: Vec::with_capacity(actions.len()) };
    let mut told = AutoRegister::Off;
    for action in actions {
        if let Action::DebugObject { auto_register, .. } = action {
            told = convert(auto_register);
        }
        match take(trust, &link.memory, libraries, action, &mut on_object) {
            Ok(undo) => link.undo.push(undo),
            Err(error) => {
                link.release(told);
                return Err(error);
            }
        }
    }
    Ok(link)
}

fn take(
    trust: Trust,
    memory: &Memory,
    libraries: &[Arc<Library>],
    action: Action,
    mut on_object: impl FnMut(&DebugObject),
) -> Result<Undo, RequestError> {
    let check = |address, length| match memory.holds(Segment::ReadOnly, address, length) {
        true => Ok(()),
        false => Err(RequestError::Outside { address, length, which: "link" }),
    };
    match action {
        Action::DebugObject { bytes, auto_register } => {
            let object = DebugObject::from_bytes(bytes.into_vec())?;
            on_object(&object);
            Ok(Undo::Unregister(runtime::register(object, convert(auto_register))?))
        }
        Action::UnwindTable(table) => {
            check(table.start, table.end.0.wrapping_sub(table.start.0))?;
            Ok(Undo::Deregister(trust.register_unwind_table(table, memory.range(Segment::Code))?))
        }
        Action::ExitHandlers(dso_handle) => {
            check(dso_handle, 1)?;
            Ok(Undo::RunExitHandlers(dso_handle))
        }
        Action::Interpose(mut definitions) => {
            let mut patches = Patches::new(trust);
            for library in libraries {
                interpose::replace(trust, &mut patches, library, &definitions)?;
            }
            // The executor depends on libc's functions, but has no use for its variables.
            definitions.retain(|(_, address)| !memory.holds(Segment::Code, *address, 1));
            if !definitions.is_empty()
                && let Some(libc) = Library::if_loaded(trust, b"libc.so.6")
            {
                interpose::replace(trust, &mut patches, &libc, &definitions)?;
            }
            Ok(Undo::Restore(patches.done()))
        }
        Action::Preinitializers(_) | Action::DebugAddresses(_) => {
            Err(RequestError::Invalid("an action that only a program may have"))
        }
    }
}

pub(crate) fn convert(auto_register: rpc::AutoRegister) -> AutoRegister {
    match auto_register {
        rpc::AutoRegister::On => AutoRegister::On,
        rpc::AutoRegister::Off => AutoRegister::Off,
    }
}
