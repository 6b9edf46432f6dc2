//! Clang's offload bundles.
//!
//! A bundle is a table of `{offset, size, target}` followed by the images. A compressed bundle is
//! a short header followed by a whole bundle as one stream.

use jitscope_debug_object::cursor::Cursor;

use super::decompress::Method;
use super::member::{Member, Members, check_fit, label_of_bundle_id};
use super::store::{Packed, Place, Span, Store, length, part};
use crate::input::{Budget, Memory, ReadError};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";

/// Room for a thousand targets.
const MAX_TABLE: u64 = 64 << 10;

/// Adds the images of the bundle at the start of `span`, and returns where the bundle ends.
pub(super) fn list(
    store: &Store<impl Memory>,
    span: &Span,
    members: &mut Members,
) -> Result<u64, ReadError> {
    table(&store.head(span, MAX_TABLE)?, span, None, members)
}

fn table(
    head: &[u8],
    span: &Span,
    packed: Option<&Packed>,
    members: &mut Members,
) -> Result<u64, ReadError> {
    let table = head.strip_prefix(MAGIC).ok_or(ReadError::Not("an offload bundle"))?;
    let mut fields = Cursor::new("the offload bundle's table", table);
    let (mut listed, mut end) = (Vec::new(), span.start);
    for _ in 0..fields.u64()? {
        let (offset, size, id_length) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let label = label_of_bundle_id(fields.take(id_length)?);
        let Some(span) = part(span, offset, size) else {
            listed.push(Err(ReadError::Truncated("an image in the offload bundle")));
            continue;
        };
        end = end.max(span.end);
        if label.is_some() && size > 0 {
            listed.push(Ok(Member { place: Place { packed: packed.cloned(), span }, label }));
        }
    }
    check_fit(&listed, end - span.start)?;
    members.append(&mut listed);
    Ok(end.max(span.start + (head.len() - fields.rest().len()) as u64))
}

/// As [`list`], for a compressed bundle.
pub(super) fn list_compressed(
    store: &Store<impl Memory>,
    span: &Span,
    budget: &mut Budget,
    members: &mut Members,
) -> Result<u64, ReadError> {
    const WHAT: &str = "the compressed offload bundle";
    let unknown = |form: String| ReadError::opaque(form, None);
    let head = store.head(span, 32)?;
    let mut fields = Cursor::new(WHAT, &head).at(COMPRESSED_MAGIC.len());
    let (version, method) = (fields.u16()?, fields.u16()?);
    let (total_size, plain_size) = match version {
        // Only the stream itself tells where it ends.
        1 => (None, fields.u32()?.into()),
        2 => (Some(fields.u32()?.into()), fields.u32()?.into()),
        3 => (Some(fields.u64()?), fields.u64()?),
        _ => return Err(unknown(format!("a compressed bundle of version {version}"))),
    };
    let method = match method {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => return Err(unknown(format!("a bundle compressed by method {method}"))),
    };
    let _hash = fields.u64()?;
    let header_size = fields.position as u64;
    let size = total_size.unwrap_or(length(span)).checked_sub(header_size);
    let stream = size.and_then(|size| part(span, header_size, size));
    let packed = Packed { span: stream.ok_or(ReadError::Truncated(WHAT))?, method, plain_size };

    let (end, outcome) = match store.plain(&packed, budget) {
        Ok(plain) => {
            let head = &plain.bytes[..plain_size.min(MAX_TABLE) as usize];
            (plain.end, table(head, &(0..plain_size), Some(&packed), members))
        }
        Err(error) => (packed.span.end, Err(error)),
    };
    members.extend(outcome.err().map(Err));
    Ok(if total_size.is_some() { packed.span.end } else { end })
}
