//! The separate file in which a distribution keeps what it stripped from a program or library.
//!
//! It is looked for where gdb and lldb look: by build ID under `/usr/lib/debug`, and by the name in
//! `.gnu_debuglink`. For a library that has none, that costs a few failed opens.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jitscope_gpu::input::open_regular;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, ReadCache, ReadRef};

use super::program::Program;

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub(crate) type Sections<'a, R> = SectionTable<'a, FileHeader64<LE>, R>;

pub(crate) fn sections<'a, R: ReadRef<'a>>(data: R) -> Option<Sections<'a, R>> {
    FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()
}

/// The debug file of the stripped `file`, which `program` has at `path`.
pub(crate) fn find(program: &dyn Program, file: &File, path: &Path) -> Option<File> {
    let data = &ReadCache::new(file);
    let link = DebugLink::read(&sections(data)?, data)?;
    link.candidates(program, path).find(|it| link.is_of_same_build(it))
}

/// The file into which dwz has moved the DWARF that `file` shares with others.
pub(crate) fn find_supplement(program: &dyn Program, file: &File) -> Option<File> {
    let data = &ReadCache::new(file);
    let link = sections(data)?.section_by_name(LE, b".gnu_debugaltlink")?.1.data(LE, data).ok()?;
    let (name, build_id) = link.split_at(link.iter().position(|&byte| byte == 0)?);
    let link = DebugLink { build_id: build_id.get(1..), named: Some((OsStr::from_bytes(name), 0)) };
    let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    link.candidates(program, &path).find(|it| link.is_of_same_build(it))
}

/// What a stripped file says of its debug file.
pub(super) struct DebugLink<'a> {
    build_id: Option<&'a [u8]>,
    /// A file name, and the CRC-32 of the file.
    named: Option<(&'a OsStr, u32)>,
}

impl<'a> DebugLink<'a> {
    /// `None` for a file that has all its symbols.
    pub(super) fn read<R: ReadRef<'a>>(sections: &Sections<'a, R>, data: R) -> Option<Self> {
        let named = sections.section_by_name(LE, b".gnu_debuglink").and_then(|(_, section)| {
            let (name, checksum) = section.data(LE, data).ok()?.split_last_chunk()?;
            let name = name.split(|&byte| byte == 0).next()?;
            Some((OsStr::from_bytes(name), u32::from_le_bytes(*checksum)))
        });
        // A file with a link may have kept the table and lost the local symbols.
        let has_table = sections.iter().any(|section| section.sh_type(LE) == elf::SHT_SYMTAB);
        (named.is_some() || !has_table).then(|| Self { build_id: build_id(sections, data), named })
    }

    /// The files that could be meant, for a stripped file at `path` in `program`.
    pub(super) fn candidates(
        &self,
        program: &dyn Program,
        path: &Path,
    ) -> impl Iterator<Item = File> {
        // A program in a container may have its debug files with it, or be debugged with ours.
        let open = |place: PathBuf| [program.open(&place).ok(), open_regular(&place).ok()];
        self.places(path).into_iter().flat_map(open).flatten()
    }

    fn places(&self, path: &Path) -> Vec<PathBuf> {
        let mut places = Vec::new();
        if let Some((first, rest)) = self.build_id.and_then(<[u8]>::split_first) {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            places.push(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into());
        }
        if let (Some((name, _)), Some(folder)) = (self.named, path.parent()) {
            let mirrored = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
            places.extend([folder.into(), folder.join(".debug"), mirrored].map(|it| it.join(name)));
        }
        // A link often has the stripped file's own name.
        places.retain(|place| place != path);
        places
    }

    /// Whether a candidate is of the same build, if both have IDs. Symbols from another build would
    /// point at garbage.
    pub(super) fn has_build_id_of<'b, R: ReadRef<'b>>(
        &self,
        sections: &Sections<'b, R>,
        data: R,
    ) -> Option<bool> {
        Some(self.build_id? == build_id(sections, data)?)
    }

    /// The same, for files without IDs.
    pub(super) fn has_checksum_of(&self, file: &File) -> bool {
        self.named.is_some_and(|(_, expected)| checksum(file) == Some(expected))
    }

    fn is_of_same_build(&self, candidate: &File) -> bool {
        let data = &ReadCache::new(candidate);
        sections(data).is_some_and(|sections| {
            self.has_build_id_of(&sections, data).unwrap_or_else(|| self.has_checksum_of(candidate))
        })
    }
}

fn build_id<'a, R: ReadRef<'a>>(sections: &Sections<'a, R>, data: R) -> Option<&'a [u8]> {
    let notes = sections.iter().filter_map(|section| section.notes(LE, data).ok()?);
    let mut notes = notes.flat_map(|notes| notes.map_while(Result::ok));
    let found = notes
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID);
    found.map(|note| note.desc())
}

fn checksum(file: &File) -> Option<u32> {
    let (mut hasher, mut offset) = (crc32fast::Hasher::new(), 0);
    let mut block = vec![0; 1 << 16];
    while let length @ 1.. = file.read_at(&mut block, offset).ok()? {
        hasher.update(&block[..length]);
        offset += length as u64;
    }
    Some(hasher.finalize())
}
