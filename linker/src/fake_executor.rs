//! An executor's answers with no executor, so that a link can be tested without running it.

use jitscope_rpc_schema::{AllocationId, ExecutorAddr, Prepare, Prepared, Segments};

/// Where the code segment goes. The others follow at steps of [`SPACING`].
pub const BASE: u64 = 0x7000_0000_0000;
/// As much as a link may fill.
pub const SPACING: u64 = 1 << 29;

/// Where a host symbol is that is asked to be near, or whose name starts with `near`.
pub const NEAR: u64 = BASE - 0x1000;
/// Where the others are.
pub const FAR: u64 = 0x5555_0000_0000;

/// Grants `request`, and finds every symbol.
pub fn prepare(request: &Prepare) -> Prepared {
    let symbols = request.symbols.iter().map(|query| {
        let near = query.near || query.name.starts_with(b"near");
        Some(ExecutorAddr(if near { NEAR } else { FAR }))
    });
    Prepared {
        allocation: AllocationId(0),
        segments: Segments::from_fn(|segment| {
            let start = ExecutorAddr(BASE + SPACING * segment as u64);
            start..start.offset(request.segments[segment].size.next_multiple_of(4096))
        }),
        symbols: symbols.collect(),
        tls_answers: vec![Some([-64i64 as u64, 0]); request.tls_queries.len()],
        tls_offset: Some(-64),
    }
}
