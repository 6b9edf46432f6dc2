//! Defining types in a description.

use std::ffi::c_char;

use jitscope_jit_runtime::{Function, TypeId};

use crate::boundary::{self, Result};
use crate::function::{
    FIRST_DEFINED_TYPE, JITSCOPE_U8, build, built_in_type, jitscope_function, jitscope_type,
    value_type,
};

/// One value of an enum.
#[repr(C)]
pub struct jitscope_enumerator {
    /// Its name.
    pub name: *const c_char,
    /// It must fit the enum's base type.
    pub value: i64,
}

/// After a mistake nothing is registered, so any type will do as the result.
unsafe fn define(
    function: *mut jitscope_function,
    step: impl FnOnce(&mut Function) -> Result<TypeId>,
) -> jitscope_type {
    let mut number = JITSCOPE_U8;
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            if let TypeId::Defined(index) = step(function)? {
                number = FIRST_DEFINED_TYPE + index;
            }
            Ok(function)
        });
    }
    number
}

/// Defines a struct of `size` bytes. Its fields come later, so they may point to the struct itself.
/// Like every defined type, the result means nothing to another function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_struct(
    function: *mut jitscope_function,
    name: *const c_char,
    size: usize,
) -> jitscope_type {
    // SAFETY: the header's contract.
    unsafe { define(function, |it| Ok(it.structure(boundary::text(name, "name")?, size))) }
}

/// Defines a union of `size` bytes, whose fields are all at offset 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_union(
    function: *mut jitscope_function,
    name: *const c_char,
    size: usize,
) -> jitscope_type {
    // SAFETY: the header's contract.
    unsafe { define(function, |it| Ok(it.union(boundary::text(name, "name")?, size))) }
}

/// Adds a field to a struct or a union, at `offset` bytes from its start. It must fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_field(
    function: *mut jitscope_function,
    owner: jitscope_type,
    name: *const c_char,
    of: jitscope_type,
    offset: usize,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(function, |function| {
            let name = boundary::text(name, "name")?;
            Ok(function.field(value_type(owner)?, name, value_type(of)?, offset))
        });
    }
}

/// Defines an enum of `count` values that is stored as the integer type `base`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_enum(
    function: *mut jitscope_function,
    name: *const c_char,
    base: jitscope_type,
    values: *const jitscope_enumerator,
    count: usize,
) -> jitscope_type {
    // SAFETY: the header's contract.
    unsafe {
        define(function, |function| {
            let values = boundary::array(values, count, "values")?.iter();
            let values = values.map(|it| Ok((boundary::text(it.name, "values.name")?, it.value)));
            let values = values.collect::<Result<Vec<_>>>()?;
            Ok(function.enumeration(boundary::text(name, "name")?, built_in_type(base)?, values))
        })
    }
}

/// Defines an array of `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_array(
    function: *mut jitscope_function,
    of: jitscope_type,
    count: usize,
) -> jitscope_type {
    // SAFETY: the header's contract.
    unsafe { define(function, |function| Ok(function.array(value_type(of)?, count))) }
}

/// Defines a pointer that debuggers can follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_pointer_to(
    function: *mut jitscope_function,
    target: jitscope_type,
) -> jitscope_type {
    // SAFETY: the header's contract.
    unsafe { define(function, |function| Ok(function.pointer_to(value_type(target)?))) }
}

/// Gives a type another name, as typedef does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_function_alias(
    function: *mut jitscope_function,
    name: *const c_char,
    of: jitscope_type,
) -> jitscope_type {
    // SAFETY: the header's contract.
    unsafe { define(function, |it| Ok(it.alias(boundary::text(name, "name")?, value_type(of)?))) }
}
