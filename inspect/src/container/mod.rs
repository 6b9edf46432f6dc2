//! The containers that GPU code travels in.
//!
//! A compiler builds an image for each GPU model and wraps them together: clang in an offload
//! bundle, NVIDIA's tools in a fatbin. A linker then lays the containers of all the objects end to
//! end, with zeros between them, in one section of the host file.

mod bundle;
mod fatbin;

use std::fs::File;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::budget::Budget;
use crate::ids::Address;
use crate::memory::Memory;
use crate::origin::{Origin, Source};
use crate::read_error::ReadError;

const HOST_SECTIONS: [&str; 3] = [".hip_fatbin", ".nv_fatbin", "__nv_relfatbin"];

/// One image out of a container.
pub enum Member {
    Elf(Vec<u8>),
    Ptx(Vec<u8>),
}

type Members = Vec<Result<Member, ReadError>>;

/// The images in `bytes`, which are one image or a run of containers.
pub fn unpack(bytes: &[u8], budget: &mut Budget) -> Members {
    if bytes.starts_with(&elf::ELFMAG) {
        return vec![Ok(Member::Elf(bytes.to_vec()))];
    }
    let mut members = Vec::new();
    let mut rest = bytes;
    loop {
        let length = if rest.starts_with(fatbin::MAGIC) {
            fatbin::unpack(rest, budget, &mut members)
        } else if rest.starts_with(bundle::MAGIC) {
            bundle::unpack(rest, budget, &mut members)
        } else if rest.starts_with(bundle::COMPRESSED_MAGIC) {
            bundle::unpack_compressed(rest, budget, &mut members)
        } else if rest.len() == bytes.len() && is_ptx(bytes) {
            return vec![Ok(Member::Ptx(bytes.to_vec()))];
        } else {
            Err(ReadError::Not("an ELF file, an offload bundle, a fatbin or PTX"))
        };
        match length {
            Ok(length) => rest = &rest[length..],
            Err(fault) => {
                members.push(Err(fault));
                return members;
            }
        }
        match rest.iter().position(|&byte| byte != 0) {
            Some(padding) => rest = &rest[padding..],
            None => return members,
        }
    }
}

/// PTX is text, whose first directive is `.version`.
fn is_ptx(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let first = lines.find(|line| line.starts_with(b"."));
    first.is_some_and(|line| line.starts_with(b".version"))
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
        end(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE)).max(end(
            header.e_phoff(LE),
            header.e_phnum(LE),
            header.e_phentsize(LE),
        ))
    } else {
        return memory.c_string(start, budget);
    };
    memory.copy(start, size, budget)
}

/// The sections of a host file that hold containers.
pub fn in_host_file(
    file: &File,
    path: &str,
    budget: &mut Budget,
) -> Result<Vec<Source>, ReadError> {
    let data = &ReadCache::new(file);
    let sections = FileHeader64::<LE>::parse(data)?.sections(LE, data)?;
    let mut sources = Vec::new();
    for section in sections.iter() {
        let name = sections.section_name(LE, section)?;
        if let Some(name) = HOST_SECTIONS.into_iter().find(|wanted| wanted.as_bytes() == name)
            && let Some((offset, size @ 1..)) = section.file_range(LE)
        {
            sources.push(Source {
                origin: Origin::File { file: path.to_owned(), section: Some(name) },
                bias: None,
                bytes: (file as &dyn Memory).copy(Address(offset), size, budget),
            });
        }
    }
    Ok(sources)
}
