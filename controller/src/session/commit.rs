//! What a link or a table of stubs puts in the memory that was prepared for it.

use std::mem;

use jitscope_debug_object::DebugObject;
use jitscope_linker::plan::DebugInfo;
use jitscope_linker::stubs::StubTable;
use jitscope_rpc_schema::{Action, AllocationId, Commit, ModuleId, Segment, Segments};

use super::request::Options;
use super::statistics::Statistics;

pub(super) struct CommitPayload {
    pub(super) segments: Segments<Vec<u8>>,
    pub(super) debug_object: Option<DebugObject>,
    /// Those after the debug object's. They are undone in reverse.
    pub(super) actions: Vec<Action>,
}

impl CommitPayload {
    pub(super) fn of_stubs(table: StubTable, options: Options) -> Self {
        let is_described = !table.stubs.is_empty() && options.debug.info != DebugInfo::None;
        Self {
            segments: table.segments,
            debug_object: is_described.then_some(table.debug_object),
            actions: vec![Action::UnwindTable(table.unwind_table)],
        }
    }

    /// The request, whose bytes are added to `shipped`.
    pub(super) fn into_commit(
        self,
        (module, allocation): (ModuleId, AllocationId),
        uses: Vec<ModuleId>,
        Options { auto_register, .. }: Options,
        shipped: &mut Statistics,
    ) -> Commit {
        let Self { mut segments, debug_object, mut actions } = self;
        let [code, constants, variables] = Segment::ALL.map(|it| segments[it].len() as u64);
        shipped.code_bytes += code;
        shipped.data_bytes += constants + variables;
        if let Some(bytes) = debug_object.map(|object| object.to_bytes()) {
            shipped.debug_bytes += bytes.len() as u64;
            actions.insert(0, Action::DebugObject { bytes: bytes.into(), auto_register });
        }
        let contents = Segments::from_fn(|segment| mem::take(&mut segments[segment]).into());
        Commit { allocation, module, uses, contents, actions }
    }
}
