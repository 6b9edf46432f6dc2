//! Finding the copies of libgcc's unwinder in a program, and the variables that head their registries.

use std::ops::Range;
use std::path::PathBuf;

use jitscope_debug_object::Address;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::process::{FileMapping, LoadedFile, Program, loaded};

/// A Python wheel may bring a copy, with a hash after this.
const SHARED: &str = "libgcc_s";
/// The two lists, and the tree that replaced them in gcc 13.
const HEADS: [&str; 3] = ["unseen_objects", "seen_objects", "registered_frames"];
/// A tree's root, its free list, and a count of its changes.
const TREE_SIZE: u64 = 24;
/// libgcc_s has about 600 bytes of them.
const MAX_VARIABLES: u64 = 4096;

pub(super) struct Libgcc {
    pub(super) file: PathBuf,
    /// The heads are among these.
    pub(super) variables: Vec<Range<Address>>,
}

impl Libgcc {
    /// The one in the file that `mappings` show.
    pub(super) fn find(program: &dyn Program, mappings: &[FileMapping]) -> Option<Self> {
        let file = mappings.first()?.original_path();
        let is_shared = file.file_name()?.as_encoded_bytes().starts_with(SHARED.as_bytes());
        let variables = (0..mappings.len()).find_map(|index| {
            let zeroed = loaded::extent(program, &mappings[index..])?.zeroed;
            if is_shared {
                // It is stripped, but has so few variables that each can be tried.
                Some(vec![zeroed.start..zeroed.end.min(zeroed.start + MAX_VARIABLES)])
            } else {
                linked_in(program, &mappings[index..])
            }
        })?;
        (!variables.is_empty()).then(|| Self { file: file.into(), variables })
    }
}

/// The heads of a copy that was linked statically, as Taichi's is.
fn linked_in(program: &dyn Program, mappings: &[FileMapping]) -> Option<Vec<Range<Address>>> {
    if !may_have_copy(program, mappings.first()?)? {
        return None;
    }
    let file = LoadedFile::read(program, mappings, 0, &HEADS).ok()??;
    let [unseen, seen, tree] = HEADS.map(|name| file.symbols(name));
    let lists = unseen.chain(seen).map(|head| head..head + 8);
    Some(lists.chain(tree.map(|head| head..head + TREE_SIZE)).collect())
}

/// Whether a file has local symbols and does without libgcc_s. That spares reading most files' symbols.
fn may_have_copy(program: &dyn Program, mapping: &FileMapping) -> Option<bool> {
    let data = &ReadCache::new(program.open_mapped(mapping).ok()?);
    let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
    if sections.iter().all(|section| section.sh_type(LE) != elf::SHT_SYMTAB) {
        return Some(false);
    }
    let Some((tags, names)) = sections.dynamic(LE, data).ok()? else { return Some(true) };
    let names = sections.strings(LE, data, names).ok()?;
    let needed = tags.iter().filter(|tag| tag.d_tag(LE) == elf::DT_NEEDED);
    let mut needed = needed.filter_map(|tag| tag.string(LE, names).ok());
    Some(!needed.any(|name| name.starts_with(SHARED.as_bytes())))
}
