//! The controller's reads and writes. A link's memory is copied directly, and any other with care.

use std::io;

use jitscope_rpc_schema::{ExecutorAddr, MESSAGE_LIMIT, Segment};

use crate::error::RequestError;
use crate::memory::foreign;
use crate::module::Module;
use crate::native::Trust;

pub(crate) fn read(address: ExecutorAddr, length: u64) -> Result<Vec<u8>, RequestError> {
    let size = within_a_message(length)?;
    let linked = Module::with_memory_at(address).and_then(|(_, it)| it.read(address, length));
    linked
        .map_or_else(|| foreign::read(address.0, size), Ok)
        .map_err(failure(|| format!("read {length} bytes at {address}"), "readable"))
}

pub(crate) fn read_string(address: ExecutorAddr, limit: u64) -> Result<Vec<u8>, RequestError> {
    foreign::read_string(address.0, within_a_message(limit)?)
        .map_err(failure(|| format!("read the string at {address}"), "readable"))
}

pub(crate) fn write(trust: Trust, address: ExecutorAddr, bytes: &[u8]) -> Result<(), RequestError> {
    let linked = Module::with_memory_at(address).and_then(|(_, it)| it.write(address, bytes));
    linked
        .map_or_else(|| foreign::write(trust, address.0, bytes), Ok)
        .map_err(unwritable(address, bytes.len() as u64))
}

pub(crate) fn check_writable(address: ExecutorAddr, length: u64) -> Result<(), RequestError> {
    match Module::with_memory_at(address) {
        Some((_, memory)) if memory.holds(Segment::Data, address, length) => Ok(()),
        _ => foreign::check_writable(address.0, length).map_err(unwritable(address, length)),
    }
}

fn within_a_message(length: u64) -> Result<usize, RequestError> {
    let length = usize::try_from(length).ok().filter(|length| *length < MESSAGE_LIMIT);
    length.ok_or(RequestError::Invalid("a read of more than a message can hold"))
}

fn unwritable(address: ExecutorAddr, length: u64) -> impl FnOnce(io::Error) -> RequestError {
    failure(move || format!("write {length} bytes at {address}"), "writable")
}

fn failure(
    attempt: impl FnOnce() -> String,
    needed: &'static str,
) -> impl FnOnce(io::Error) -> RequestError {
    move |error| {
        let reason = match error.raw_os_error() {
            Some(libc::EFAULT) => format!("not all of that is {needed} memory of the executor"),
            _ => error.to_string(),
        };
        RequestError::Access { attempt: attempt(), reason }
    }
}
