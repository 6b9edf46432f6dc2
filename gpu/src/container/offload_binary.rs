//! LLVM's offload binaries, which `clang --offload-new-driver` puts in `.llvm.offloading`.
//!
//! Each holds one image, and pairs of strings that say what it is for.

use jitscope_debug_object::cursor::Cursor;

use super::fatbin;
use super::member::{Member, Members};
use super::store::{Place, Span, Store, part};
use crate::input::{Memory, ReadError};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const WHAT: &str = "the offload binary";
/// The entry and the strings come before the image.
const MAX_HEADERS: u64 = 64 << 10;

/// Adds the image of the binary at the start of `span`, and returns where the binary ends.
pub(super) fn list(
    store: &Store<impl Memory>,
    span: &Span,
    members: &mut Members,
) -> Result<u64, ReadError> {
    let head = store.head(span, MAX_HEADERS)?;
    let at = |offset: u64| Cursor::new(WHAT, &head).at(offset as usize);
    let mut header = at(MAGIC.len() as u64);
    let (version, size, entry) = (header.u32()?, header.u64()?, header.u64()?);
    if version != 1 {
        return Err(ReadError::opaque(format!("an offload binary of version {version}"), None));
    }
    let mut entry = at(entry);
    let (_kinds_and_flags, mut pairs, count) = (entry.u64()?, at(entry.u64()?), entry.u64()?);
    let whole = part(span, 0, size).filter(|_| size > 0).ok_or(ReadError::Truncated(WHAT))?;
    let image = part(&whole, entry.u64()?, entry.u64()?).ok_or(ReadError::Truncated(WHAT))?;
    let mut label = None;
    for _ in 0..count {
        let (key, value) = (at(pairs.u64()?).c_string()?, at(pairs.u64()?).c_string()?);
        if !value.is_empty() && (key == b"arch" || key == b"triple" && label.is_none()) {
            label = Some(String::from_utf8_lossy(value).into_owned());
        }
    }
    if store.head(&image, 4)? == fatbin::MAGIC {
        let outcome = fatbin::list(store, &image, members);
        members.extend(outcome.err().map(Err));
    } else {
        members.push(Ok(Member { place: Place::plain(image), label }));
    }
    Ok(whole.end)
}
