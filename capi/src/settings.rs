//! What holds for a session's executor, and what the session has done.

use ::jitscope::PerfFormat;

use crate::boundary::output;
use crate::registry::{JITSCOPE_PERF_JITDUMP, JITSCOPE_PERF_MAP, jitscope_perf_format};
use crate::session::{jitscope_session, with};
use crate::status::{Failure, jitscope_status};

/// Something that a session counts.
pub type jitscope_statistic = u32;
/// Links committed. A lazy module makes many.
pub const JITSCOPE_STATISTIC_LINKS: jitscope_statistic = 0;
/// Objects in them, archive members included.
pub const JITSCOPE_STATISTIC_OBJECTS: jitscope_statistic = 1;
/// Bytes of code shipped.
pub const JITSCOPE_STATISTIC_CODE_BYTES: jitscope_statistic = 2;
/// Bytes of constants, tables and initialised variables shipped.
pub const JITSCOPE_STATISTIC_DATA_BYTES: jitscope_statistic = 3;
/// Bytes of debug objects shipped.
pub const JITSCOPE_STATISTIC_DEBUG_BYTES: jitscope_statistic = 4;
/// Requests to the executor. Several that travel together count as one.
pub const JITSCOPE_STATISTIC_ROUND_TRIPS: jitscope_statistic = 5;
/// JITSCOPE_COUNT_RENDEZVOUS in the executor, as of the last link, unload or flush.
pub const JITSCOPE_STATISTIC_RENDEZVOUS: jitscope_statistic = 6;
/// Its JITSCOPE_COUNT_ENTRIES at that time.
pub const JITSCOPE_STATISTIC_ENTRIES: jitscope_statistic = 7;
/// Its JITSCOPE_COUNT_BYTES at that time.
pub const JITSCOPE_STATISTIC_REGISTERED_BYTES: jitscope_statistic = 8;
/// Nanoseconds spent parsing objects and resolving symbols.
pub const JITSCOPE_STATISTIC_RESOLVE_NS: jitscope_statistic = 9;
/// Nanoseconds spent laying out sections and tables.
pub const JITSCOPE_STATISTIC_LAYOUT_NS: jitscope_statistic = 10;
/// Nanoseconds that the executor took to load libraries, find symbols and reserve memory.
pub const JITSCOPE_STATISTIC_PREPARE_NS: jitscope_statistic = 11;
/// Nanoseconds spent relocating, and merging debug information.
pub const JITSCOPE_STATISTIC_RELOCATE_NS: jitscope_statistic = 12;
/// Nanoseconds that the executor took to install and register.
pub const JITSCOPE_STATISTIC_COMMIT_NS: jitscope_statistic = 13;

/// Gets the present value of a statistic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_statistic(
    session: *const jitscope_session,
    statistic: jitscope_statistic,
    value: *mut u64,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            let so_far = session.session.statistics();
            output(value, "value")?.write(match statistic {
                JITSCOPE_STATISTIC_LINKS => so_far.links,
                JITSCOPE_STATISTIC_OBJECTS => so_far.objects,
                JITSCOPE_STATISTIC_CODE_BYTES => so_far.code_bytes,
                JITSCOPE_STATISTIC_DATA_BYTES => so_far.data_bytes,
                JITSCOPE_STATISTIC_DEBUG_BYTES => so_far.debug_bytes,
                JITSCOPE_STATISTIC_ROUND_TRIPS => so_far.round_trips,
                JITSCOPE_STATISTIC_RENDEZVOUS => so_far.rendezvous,
                JITSCOPE_STATISTIC_ENTRIES => so_far.entries,
                JITSCOPE_STATISTIC_REGISTERED_BYTES => so_far.registered_bytes,
                JITSCOPE_STATISTIC_RESOLVE_NS => so_far.resolve_time.as_nanos() as u64,
                JITSCOPE_STATISTIC_LAYOUT_NS => so_far.layout_time.as_nanos() as u64,
                JITSCOPE_STATISTIC_PREPARE_NS => so_far.prepare_time.as_nanos() as u64,
                JITSCOPE_STATISTIC_RELOCATE_NS => so_far.relocate_time.as_nanos() as u64,
                JITSCOPE_STATISTIC_COMMIT_NS => so_far.commit_time.as_nanos() as u64,
                _ => return Err(Failure::unknown("jitscope_statistic", statistic)),
            });
            Ok(())
        })
    }
}

/// As jitscope_set_compaction, in the executor's process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_set_compaction(
    session: *const jitscope_session,
    enabled: bool,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe { with(session, |session| Ok(session.session.set_compaction(enabled)?)) }
}

/// As jitscope_enable_perf, in the executor's process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_session_enable_perf(
    session: *const jitscope_session,
    format: jitscope_perf_format,
) -> jitscope_status {
    // SAFETY: the header's contract.
    unsafe {
        with(session, |session| {
            Ok(session.session.enable_perf(match format {
                JITSCOPE_PERF_MAP => PerfFormat::Map,
                JITSCOPE_PERF_JITDUMP => PerfFormat::Jitdump,
                _ => return Err(Failure::unknown("jitscope_perf_format", format)),
            })?)
        })
    }
}
