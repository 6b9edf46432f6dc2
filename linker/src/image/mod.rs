//! With the executor's answers, a plan becomes an image: segments, start-up work and a debug object.

mod debug;
mod dwarf;
mod placed;
mod relocate;
mod startup;
mod thread_locals;
mod tombstone;
mod veneers;

use std::mem;
use std::ops::Range;

use jitscope_debug_object::DebugObject;
use jitscope_debug_object::linked::Builder;
use jitscope_rpc_schema::{ExecutorAddr, Place, Prepared, Segment, Segments};
use placed::Placed;
pub use startup::Startup;

use crate::error::{LinkError, Result};
use crate::parallel;
use crate::plan::Plan;
use crate::resolve::Export;

/// A finished link.
pub struct LinkedImage<'a> {
    pub segments: Segments<Vec<u8>>,
    pub unwind_table: Option<Range<ExecutorAddr>>,
    /// Set if the code can register exit handlers.
    pub dso_handle: Option<ExecutorAddr>,
    pub debug_object: Option<DebugObject>,
    /// See [`DebugObject::relative_to`]. Only a link of the program has these.
    pub debug_addresses: Vec<(u8, u32)>,
    pub startup: Startup,
    pub exports: Vec<Export<'a>>,
}

impl<'a> LinkedImage<'a> {
    /// `prepared` answers the plan's [request](Plan::request).
    pub fn new(mut plan: Plan<'a>, prepared: &Prepared) -> Result<Self> {
        plan.check(prepared)?;
        let dwarf = mem::take(&mut plan.dwarf);
        let placed = Placed { plan: &plan, prepared };
        let (contents, debug_parts, debug_addresses) = placed.write(dwarf)?;
        let startup = Startup::new(&placed, &contents.segments);
        let read_only = |offset| prepared.address(Place { segment: Segment::ReadOnly, offset });
        let eh_frame = &contents.eh_frame;
        let has_handlers = startup.has_finalizers()
            || plan.resolution.globals.iter().any(|global| global.name == b"__dso_handle");
        let image = Self {
            unwind_table: (!eh_frame.is_empty())
                .then(|| read_only(eh_frame.start)..read_only(eh_frame.end)),
            dso_handle: has_handlers.then(|| prepared.address(plan.symbols.synthetic.dso_handle)),
            debug_object: None,
            debug_addresses,
            segments: contents.segments,
            startup,
            exports: placed.exports(),
        };
        // Freeing the tables of many objects takes as long as this.
        let finish = || debug_parts.map(Builder::finish).transpose();
        let are_many = parallel::threads_for(plan.resolution.objects.len()) > 1;
        let (debug_object, ()) = parallel::join(are_many, finish, || drop(plan));
        Ok(Self { debug_object: debug_object.map_err(LinkError::DebugObject)?, ..image })
    }
}
