//! The containers that GPU code travels in.
//!
//! A compiler builds an image for each GPU model and wraps them together: clang in an offload
//! bundle or an offload binary, NVIDIA's tools in a fatbin. A linker then lays the containers of all
//! the objects end to end, with zeros between them, in one section of the host file.
//!
//! That section can decompress to many gigabytes, so the readers only say where each image is.

mod bundle;
mod decompress;
mod fatbin;
pub mod host;
mod member;
mod offload_binary;
mod store;

use jitscope_debug_object::Address;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;

pub use self::member::Member;
use self::member::Members;
pub use self::store::{Place, Span, Store};
use crate::input::{Budget, Memory, PAGE_SIZE, ReadError};

const MAGICS: [&[u8]; 4] =
    [fatbin::MAGIC, bundle::MAGIC, bundle::COMPRESSED_MAGIC, offload_binary::MAGIC];

/// Whether `head`, the first 32 bytes of something, starts a container.
pub fn is_container(head: &[u8]) -> bool {
    MAGICS.iter().any(|magic| head.starts_with(magic))
}

/// A lone image, or containers end to end.
pub struct Run {
    /// `None` at the end.
    rest: Option<Span>,
    is_first: bool,
    label: Option<String>,
}

impl Run {
    /// `label` is for a lone image.
    pub fn new(span: Span, label: Option<String>) -> Self {
        Self { rest: Some(span), is_first: true, label }
    }

    /// The images of the next container.
    pub fn next(&mut self, store: &Store<impl Memory>, budget: &mut Budget) -> Option<Members> {
        let (span, mut members) = (self.rest.take()?, Vec::new());
        let end = self.list(store, &span, budget, &mut members);
        match end.and_then(|end| skip_zeros(store, end..span.end)) {
            Ok(rest) => self.rest = rest,
            Err(error) => members.push(Err(error)),
        }
        Some(members)
    }

    fn list(
        &mut self,
        store: &Store<impl Memory>,
        span: &Span,
        budget: &mut Budget,
        members: &mut Members,
    ) -> Result<u64, ReadError> {
        let (head, is_first) = (store.head(span, 32)?, std::mem::take(&mut self.is_first));
        if head.starts_with(fatbin::MAGIC) {
            fatbin::list(store, span, members)
        } else if head.starts_with(bundle::MAGIC) {
            bundle::list(store, span, members)
        } else if head.starts_with(bundle::COMPRESSED_MAGIC) {
            bundle::list_compressed(store, span, budget, members)
        } else if head.starts_with(offload_binary::MAGIC) {
            offload_binary::list(store, span, members)
        } else if is_first {
            members
                .push(Ok(Member { place: Place::plain(span.clone()), label: self.label.take() }));
            Ok(span.end)
        } else {
            let form = format!("in no known container from offset {:#x} on", span.start);
            Err(ReadError::opaque(form, None))
        }
    }
}

fn skip_zeros(store: &Store<impl Memory>, mut span: Span) -> Result<Option<Span>, ReadError> {
    while !span.is_empty() {
        let head = store.head(&span, PAGE_SIZE)?;
        match head.iter().position(|&byte| byte != 0) {
            Some(zeros) => return Ok(Some(span.start + zeros as u64..span.end)),
            None => span.start += head.len() as u64,
        }
    }
    Ok(None)
}

/// Where the fatbin that starts at `start` is, if one does.
pub fn fatbin_at(store: &Store<impl Memory>, start: u64) -> Option<Span> {
    let head =
        store.head(&(start..u64::MAX), 16).ok().filter(|it| it.starts_with(fatbin::MAGIC))?;
    Some(start..start.checked_add(fatbin::length(&head).ok()?)?)
}

/// Copies an image or a fatbin of which only the address is known, as CUDA's driver must.
pub fn copy(
    memory: &dyn Memory,
    start: Address,
    budget: &mut Budget,
) -> Result<Vec<u8>, ReadError> {
    let mut first = [0; 16];
    memory.read(start, &mut first)?;
    let size = if first.starts_with(fatbin::MAGIC) {
        fatbin::length(&first)?
    } else if first.starts_with(&elf::ELFMAG) {
        // Both tables come after the sections in a cubin.
        let header = memory.copy(start, size_of::<FileHeader64<LE>>() as u64, budget)?;
        let header = FileHeader64::<LE>::parse(&*header)?;
        let end = |offset: u64, count: u16, size: u16| {
            offset.saturating_add(u64::from(count) * u64::from(size))
        };
        let sections = end(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE));
        sections.max(end(header.e_phoff(LE), header.e_phnum(LE), header.e_phentsize(LE)))
    } else {
        return memory.c_string(start, budget);
    };
    memory.copy(start, size, budget)
}
