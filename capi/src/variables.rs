//! Variables that move, scopes and inlined calls.

use std::ffi::c_char;
use std::ops::Range;

use jitscope_jit_runtime::{Address, Location, Register};

use crate::boundary::{self, Result};
use crate::function::{build, jitscope_function, jitscope_type, value_type};
use crate::status::{Failure, JITSCOPE_ERROR_INVALID};

/// How to read a jitscope_place.
pub type jitscope_place_kind = u32;
/// Gone. Debuggers show it as optimised out.
pub const JITSCOPE_PLACE_NOWHERE: jitscope_place_kind = 0;
/// In the register `base`.
pub const JITSCOPE_PLACE_REGISTER: jitscope_place_kind = 1;
/// In memory, at the value of `base` plus `number`.
pub const JITSCOPE_PLACE_MEMORY: jitscope_place_kind = 2;
/// In memory, `number` bytes from where the stack pointer was before the call. It needs unwind rules.
pub const JITSCOPE_PLACE_FRAME: jitscope_place_kind = 3;
/// In memory, at the address `number`.
pub const JITSCOPE_PLACE_ADDRESS: jitscope_place_kind = 4;
/// Not stored, but known to be `number`. For a float, give its bits.
pub const JITSCOPE_PLACE_CONSTANT: jitscope_place_kind = 5;
/// Not stored, but equal to the value of `base` plus `number`.
pub const JITSCOPE_PLACE_COMPUTED: jitscope_place_kind = 6;

/// Where a variable is, with more choices than jitscope_location has.
#[repr(C)]
pub struct jitscope_place {
    /// Which of the other two count, and how.
    pub kind: jitscope_place_kind,
    /// A register's DWARF number, as in jitscope_location.
    pub base: u16,
    /// An offset must fit 32 bits.
    pub number: i64,
}

/// The offsets in a function from `start` up to but not including `end`.
#[repr(C)]
pub struct jitscope_range {
    /// The first.
    pub start: usize,
    /// The one after the last.
    pub end: usize,
}

fn location(jitscope_place { kind, base, number }: jitscope_place) -> Result<Location> {
    let too_far = |_| {
        Failure::new(JITSCOPE_ERROR_INVALID, format!("the offset {number} does not fit 32 bits"))
    };
    let (base, offset) = (Register(base), || i32::try_from(number).map_err(too_far));
    Ok(match kind {
        JITSCOPE_PLACE_NOWHERE => Location::Nowhere,
        JITSCOPE_PLACE_REGISTER => Location::Register(base),
        JITSCOPE_PLACE_MEMORY => Location::Memory(base, offset()?),
        JITSCOPE_PLACE_FRAME => Location::Frame(offset()?),
        JITSCOPE_PLACE_ADDRESS => Location::Address(Address(number.cast_unsigned())),
        JITSCOPE_PLACE_CONSTANT => Location::Constant(number),
        JITSCOPE_PLACE_COMPUTED => Location::Computed(base, offset()?),
        _ => return Err(Failure::unknown("jitscope_place_kind", kind)),
    })
}

fn offsets(ranges: &[jitscope_range]) -> impl Iterator<Item = Range<usize>> {
    ranges.iter().map(|range| range.start..range.end)
}

/// As jitscope_function_parameter, with a jitscope_place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_parameter_at(
    function: *mut jitscope_function,
    name: *const c_char,
    of: jitscope_type,
    at: jitscope_place,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            Ok(function.parameter_of_type(
                boundary::text(name, "name")?,
                value_type(of)?,
                location(at)?,
            ))
        });
    }
}

/// As jitscope_function_local, with a jitscope_place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_local_at(
    function: *mut jitscope_function,
    name: *const c_char,
    of: jitscope_type,
    at: jitscope_place,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            Ok(function.local_of_type(
                boundary::text(name, "name")?,
                value_type(of)?,
                location(at)?,
            ))
        });
    }
}

/// Says that the variable just added is somewhere else while the next instruction to run is at an
/// offset from `start` up to `end`. Where such ranges overlap, the last call wins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_during(
    function: *mut jitscope_function,
    start: usize,
    end: usize,
    at: jitscope_place,
) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.during(start..end, location(at)?))) }
}

/// Begins a scope, whose variables are visible only in the `count` ranges. Scopes nest, and each
/// needs jitscope_function_end_scope. One lies within the scope around it and does not overlap those
/// beside it. One with no code is left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_begin_scope(
    function: *mut jitscope_function,
    ranges: *const jitscope_range,
    count: usize,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            Ok(function.begin_scope(offsets(boundary::array(ranges, count, "ranges")?)))
        });
    }
}

/// Begins a scope that is an inlined call, which gets a frame of its own. The call is at `line` and
/// `column` (0 for none) of the current file. The lines of the code in `ranges` are the callee's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_begin_inlined(
    function: *mut jitscope_function,
    callee: *const c_char,
    ranges: *const jitscope_range,
    count: usize,
    line: u32,
    column: u32,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            let ranges = offsets(boundary::array(ranges, count, "ranges")?);
            Ok(function.begin_inlined(boundary::text(callee, "callee")?, ranges, line, column))
        });
    }
}

/// Ends the scope or inlined call that began last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_end_scope(function: *mut jitscope_function) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.end_scope())) }
}
