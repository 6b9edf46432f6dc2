//! Describing machine code. The builder keeps its first error, so C checks one status, at the end.

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use jitscope_jit_runtime::{
    self as runtime, Function, Location, Register, SourceText, Type, TypeId, Unwind,
};

use crate::boundary::{self, Result, catch, from_handle, guard, into_handle, null, to_c};
use crate::registry::{auto_register, hand_over, jitscope_auto_register, jitscope_registration};
use crate::status::{Failure, jitscope_status};

/// How to get from a function's frame to its caller's.
pub type jitscope_unwind = u32;
/// The code leaves the stack pointer and all callee-saved registers alone.
pub const JITSCOPE_UNWIND_LEAF: jitscope_unwind = 0;
/// The code starts with `push rbp; mov rbp, rsp`, restores rbp just before each `ret` or tail
/// call, and leaves the other callee-saved registers alone. On AArch64 it starts with
/// `stp x29, x30, [sp, #-16]!; mov x29, sp` and leaves by `ldp x29, x30, [sp], #16`.
pub const JITSCOPE_UNWIND_FRAME_POINTER: jitscope_unwind = 1;
/// The data is DWARF call frame instructions, as in an FDE under the CIE that compilers use: code
/// alignment 1, data alignment -8, and the return address on top of the stack. On AArch64 the code
/// alignment is 4 and the return address is in x30.
pub const JITSCOPE_UNWIND_INSTRUCTIONS: jitscope_unwind = 2;
/// The data is a whole .eh_frame section for this function, with absolute pointers.
pub const JITSCOPE_UNWIND_EH_FRAME: jitscope_unwind = 3;

/// The type of a variable or a result: one of those below, or one that the function has defined.
pub type jitscope_type = u32;
/// int8_t
pub const JITSCOPE_I8: jitscope_type = 0;
/// int16_t
pub const JITSCOPE_I16: jitscope_type = 1;
/// int32_t
pub const JITSCOPE_I32: jitscope_type = 2;
/// int64_t
pub const JITSCOPE_I64: jitscope_type = 3;
/// uint8_t
pub const JITSCOPE_U8: jitscope_type = 4;
/// uint16_t
pub const JITSCOPE_U16: jitscope_type = 5;
/// uint32_t
pub const JITSCOPE_U32: jitscope_type = 6;
/// uint64_t
pub const JITSCOPE_U64: jitscope_type = 7;
/// float
pub const JITSCOPE_F32: jitscope_type = 8;
/// double
pub const JITSCOPE_F64: jitscope_type = 9;
/// bool
pub const JITSCOPE_BOOL: jitscope_type = 10;
/// void *
pub const JITSCOPE_POINTER: jitscope_type = 11;
/// char. An array of these is shown as a string.
pub const JITSCOPE_CHAR: jitscope_type = 12;
/// char *, to text that ends in a zero byte
pub const JITSCOPE_STRING: jitscope_type = 13;

/// The number of the first type that a function defines.
pub(crate) const FIRST_DEFINED_TYPE: jitscope_type = 4096;

/// Where a variable is, from the end of the prologue to the return.
#[repr(C)]
pub struct jitscope_location {
    /// A register's DWARF number. On x86-64, 0 to 7 are rax, rdx, rcx, rbx, rsi, rdi, rbp and rsp,
    /// 8 to 15 are r8 to r15, and 17 to 32 are xmm0 to xmm15. On AArch64, 0 to 30 are x0 to x30, 31
    /// is sp, and 64 to 95 are v0 to v31.
    pub base: u16,
    /// Whether the variable is in memory, at the register's value plus `offset`.
    pub in_memory: bool,
    /// In bytes.
    pub offset: i32,
}

/// A description being built. Mistakes in it are reported by jitscope_register_function.
pub struct jitscope_function(Result<Function>);

/// A temporary file that lets debuggers show source text which is held in memory.
pub struct jitscope_source {
    _file: SourceText,
    path: CString,
}

pub(crate) fn value_type(of: jitscope_type) -> Result<TypeId> {
    match of.checked_sub(FIRST_DEFINED_TYPE) {
        Some(index) => Ok(TypeId::Defined(index)),
        None => built_in_type(of).map(TypeId::from),
    }
}

pub(crate) fn built_in_type(of: jitscope_type) -> Result<Type> {
    Ok(match of {
        JITSCOPE_I8 => Type::I8,
        JITSCOPE_I16 => Type::I16,
        JITSCOPE_I32 => Type::I32,
        JITSCOPE_I64 => Type::I64,
        JITSCOPE_U8 => Type::U8,
        JITSCOPE_U16 => Type::U16,
        JITSCOPE_U32 => Type::U32,
        JITSCOPE_U64 => Type::U64,
        JITSCOPE_F32 => Type::F32,
        JITSCOPE_F64 => Type::F64,
        JITSCOPE_BOOL => Type::Bool,
        JITSCOPE_POINTER => Type::Pointer,
        JITSCOPE_CHAR => Type::Char,
        JITSCOPE_STRING => Type::String,
        _ => return Err(Failure::unknown("jitscope_type", of)),
    })
}

impl From<jitscope_location> for Location {
    fn from(at: jitscope_location) -> Self {
        let base = Register(at.base);
        if at.in_memory { Self::Memory(base, at.offset) } else { Self::Register(base) }
    }
}

/// Applies `step` to a builder that has no error yet.
pub(crate) unsafe fn build(
    builder: *mut jitscope_function,
    step: impl FnOnce(&mut Function) -> Result<&mut Function>,
) {
    // SAFETY: the header's contract.
    if let Some(jitscope_function(state)) = unsafe { builder.as_mut() }
        && let Ok(function) = state
        && let Err(failure) = catch(|| step(function).map(drop))
    {
        *state = Err(failure);
    }
}

/// Starts describing the `size` bytes of code at `code`. It never returns NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_new(
    name: *const c_char,
    code: *const c_void,
    size: usize,
) -> *mut jitscope_function {
    // SAFETY: the header's contract.
    let name = unsafe { boundary::text(name, "name") };
    into_handle(jitscope_function(name.map(|name| Function::new(name, code, size))))
}

/// Adds code of the function that lies elsewhere, such as its cold paths. Offsets count on through
/// the parts as if they lay end to end, in the order given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_part(
    function: *mut jitscope_function,
    code: *const c_void,
    size: usize,
) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.part(code, size))) }
}

/// Names the source file of the lines that follow. Call it again for code from another file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_file(
    function: *mut jitscope_function,
    path: *const c_char,
) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.file(boundary::path(path, "path")?))) }
}

/// Says that the code from `offset` up to the next such offset comes from `line`, counted from 1.
/// Calls may come in any order. The lowest offset also covers the code before it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_line(
    function: *mut jitscope_function,
    offset: usize,
    line: u32,
) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.line(offset, line))) }
}

/// As jitscope_function_line, with a column counted from 1, or 0 for none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_line_and_column(
    function: *mut jitscope_function,
    offset: usize,
    line: u32,
    column: u32,
) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.line_and_column(offset, line, column))) }
}

/// Says how to find the caller. Without this, debuggers guess and exceptions cannot pass. The rules
/// must be correct. Pass NULL and 0 for the kinds that take no data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_unwind(
    function: *mut jitscope_function,
    kind: jitscope_unwind,
    data: *const c_void,
    size: usize,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            let data = boundary::bytes(data, size, "data")?.to_vec();
            Ok(function.unwind(match kind {
                JITSCOPE_UNWIND_LEAF => Unwind::Leaf,
                JITSCOPE_UNWIND_FRAME_POINTER => Unwind::FramePointer,
                JITSCOPE_UNWIND_INSTRUCTIONS => Unwind::Instructions(data),
                JITSCOPE_UNWIND_EH_FRAME => Unwind::EhFrame(data),
                _ => return Err(Failure::unknown("jitscope_unwind", kind)),
            }))
        });
    }
}

/// Adds the next parameter of the function, or of the inlined call that has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_parameter(
    function: *mut jitscope_function,
    name: *const c_char,
    of: jitscope_type,
    at: jitscope_location,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            Ok(function.parameter_of_type(
                boundary::text(name, "name")?,
                value_type(of)?,
                at.into(),
            ))
        });
    }
}

/// Adds a local variable to the scope that has begun, or else to the function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_local(
    function: *mut jitscope_function,
    name: *const c_char,
    of: jitscope_type,
    at: jitscope_location,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            Ok(function.local_of_type(boundary::text(name, "name")?, value_type(of)?, at.into()))
        });
    }
}

/// Says that the function returns a value as a C function would, for `finish` and for calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_returns(
    function: *mut jitscope_function,
    of: jitscope_type,
) {
    // SAFETY: the header's contract.
    unsafe { build(function, |function| Ok(function.returns_type(value_type(of)?))) }
}

/// Frees a description without registering it. It may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_free(function: *mut jitscope_function) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(function) };
}

/// Registers the function, and frees `function` whether or not that succeeds. Unwind rules take
/// effect at once, whatever `when` says. If `registration` is NULL, it stays registered for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_register_function(
    function: *mut jitscope_function,
    when: jitscope_auto_register,
    registration: *mut *mut jitscope_registration,
) -> jitscope_status {
    // SAFETY: the header's contract, which includes that the unwind rules are correct.
    guard(|| unsafe {
        let function = from_handle(function).ok_or_else(|| null("function"))?.0?;
        hand_over(runtime::register_function(&function, auto_register(when)?)?, registration);
        Ok(())
    })
}

/// Writes `text` to a file under $TMPDIR. `name` is what users will type, as in `break NAME:3`.
/// Keep the source as long as code from it is registered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_source_new(
    name: *const c_char,
    text: *const c_char,
    size: usize,
    source: *mut *mut jitscope_source,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let source = boundary::output(source, "source")?;
        let text = boundary::bytes(text.cast(), size, "text")?;
        let file = SourceText::new(boundary::text(name, "name")?, text)?;
        let path = to_c(file.as_ref().as_os_str().as_bytes());
        source.write(into_handle(jitscope_source { _file: file, path }));
        Ok(())
    })
}

/// The path to pass to jitscope_function_file, valid as long as the source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_source_path(source: *const jitscope_source) -> *const c_char {
    // SAFETY: the header's contract.
    unsafe { source.as_ref() }.map_or(ptr::null(), |source| source.path.as_ptr())
}

/// Removes the file and frees the handle, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_source_free(source: *mut jitscope_source) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(source) };
}
