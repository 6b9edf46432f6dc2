//! Where a host file keeps GPU code.

use std::fs::File;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use super::bundle;
use super::member::label_of_bundle_id;
use super::store::{Span, length, part};
use crate::input::ReadError;

const SECTIONS: [&[u8]; 4] =
    [b".hip_fatbin", b".nv_fatbin", b"__nv_relfatbin", b".llvm.offloading"];

pub struct Section {
    pub name: String,
    pub span: Result<Span, ReadError>,
    /// The GPU, if the section is one image. `clang -fgpu-rdc` makes those.
    pub label: Option<String>,
}

/// The sections with GPU code in the ELF file that takes up `span` of `file`.
pub fn sections(file: &File, span: &Span) -> Result<Vec<Section>, ReadError> {
    let cache = ReadCache::new(file);
    let data = cache.range(span.start, length(span));
    let table = FileHeader64::<LE>::parse(data)?.sections(LE, data)?;
    let (mut found, mut room) = (Vec::new(), Some(length(span)));
    for section in table.iter() {
        let name = table.section_name(LE, section)?;
        let label = name.strip_prefix(bundle::MAGIC).and_then(label_of_bundle_id);
        if (SECTIONS.contains(&name) || label.is_some())
            && let Some((offset, size @ 1..)) = section.file_range(LE)
        {
            // Any number of headers can name the same bytes.
            room = room.and_then(|room| room.checked_sub(size));
            let span = room.and(part(span, offset, size)).ok_or(ReadError::Truncated("the file"));
            found.push(Section { name: String::from_utf8_lossy(name).into_owned(), span, label });
        }
    }
    Ok(found)
}
