//! `struct r_debug`, by which the dynamic linker tells debuggers what it has loaded. ROCm's runtime
//! has one of its own.
//!
//! The auxiliary vector leads to the program headers, those to the dynamic section, and its
//! `DT_DEBUG` entry to `r_debug`. That heads a list of `link_map`s, and since glibc 2.35 it also
//! points to the `r_debug` of the next `dlmopen` namespace.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

use super::list;
use super::list::Node;

/// The program may have scribbled over its tables, so no search trusts them to end.
const MAX_DYNAMIC_ENTRIES: u64 = 1 << 16;
const MAX_NAMESPACES: usize = 256;

pub struct RDebug {
    /// The head of a list of `link_map`s.
    pub first: Address,
    /// An empty function that is called before and after each change.
    pub function: Address,
    /// False in the middle of a change.
    pub consistent: bool,
    /// Whether that change only loads files.
    pub is_adding: bool,
    version: i32,
}

impl RDebug {
    pub fn read(memory: &dyn Memory, address: Address) -> Result<Self, ReadError> {
        let [version, first, function, state] = memory.words(address)?;
        Ok(Self {
            first: Address(first),
            function: Address(function),
            consistent: state as u32 == 0,
            is_adding: state as u32 == 1,
            version: version as i32,
        })
    }
}

/// `struct link_map`.
#[derive(Clone, Copy)]
pub struct LinkMap {
    pub(crate) bias: Address,
    pub(crate) name: Address,
    dynamic: Address,
    next: Address,
    previous: Address,
}

impl Node for LinkMap {
    fn read(memory: &dyn Memory, address: Address) -> Result<Self, ReadError> {
        let [bias, name, dynamic, next, previous] = memory.words(address)?.map(Address);
        Ok(Self { bias, name, dynamic, next, previous })
    }

    fn next(&self) -> Address {
        self.next
    }

    fn previous(&self) -> Address {
        self.previous
    }
}

/// The end of a list of `link_map`s, which is where the dynamic linker adds to it.
#[derive(Clone, Copy)]
pub struct Tail {
    pub last: Address,
    /// The highest dynamic section of the files that follow the one at which reading started.
    pub highest: Option<Address>,
}

impl Tail {
    pub fn read(memory: &dyn Memory, start: Address) -> Option<Self> {
        let entries = list::walk::<LinkMap>(memory, start).entries;
        let (last, _) = entries.last().filter(|(_, map)| map.next == Address::NULL)?;
        Some(Self {
            last: *last,
            highest: entries.iter().skip(1).map(|(_, map)| map.dynamic).max(),
        })
    }
}

/// An entry of the dynamic linker's list.
#[derive(Clone, Default)]
pub struct Library {
    /// Empty for the program itself.
    pub name: PathBuf,
    pub link_map: Address,
    /// What is added to the file's addresses.
    pub bias: u64,
    pub dynamic: Address,
    /// The `r_debug` of its namespace.
    pub namespace: Address,
}

/// Where the dynamic linker stores the address of `r_debug`, given `AT_PHDR` and `AT_PHNUM`.
pub fn debug_pointer(memory: &dyn Memory, headers: Address, count: u64) -> Option<Address> {
    const HEADER_SIZE: u64 = size_of::<elf::ProgramHeader64<LE>>() as u64;
    let address_of = |wanted: elf::ProgramType| {
        let mut each = (0..count).map_while(|at| memory.words(headers + HEADER_SIZE * at).ok());
        each.find_map(|[kind, _offset, address]| (kind as u32 == wanted.0).then_some(address))
    };
    let dynamic = headers - address_of(elf::PT_PHDR)? + address_of(elf::PT_DYNAMIC)?;
    let entries = (0..MAX_DYNAMIC_ENTRIES).map(|index| dynamic + 16 * index);
    let mut tags = entries.map_while(|at| match memory.words(at) {
        Ok([tag @ (1..)]) => Some((tag as i64, at + 8)),
        _ => None,
    });
    tags.find_map(|(tag, value)| (tag == elf::DT_DEBUG.0).then_some(value))
}

/// The program and then its libraries. Empty until the dynamic linker has made its list.
pub fn libraries(memory: &dyn Memory, debug_pointer: Address) -> Result<Vec<Library>, ReadError> {
    const NEXT_NAMESPACE: u64 = 40;
    let pointer = |at| memory.words(at).map(|[word]| Address(word));
    let (mut libraries, mut seen) = (Vec::new(), Vec::new());
    let mut namespace = pointer(debug_pointer)?;
    while namespace != Address::NULL && seen.len() < MAX_NAMESPACES && !seen.contains(&namespace) {
        seen.push(namespace);
        let head = RDebug::read(memory, namespace)?;
        libraries.extend(libraries_from(memory, namespace, head.first, Address::NULL));
        if head.version < 2 {
            break;
        }
        namespace = pointer(namespace + NEXT_NAMESPACE)?;
    }
    Ok(libraries)
}

/// Drops the `files` that the program has mapped by itself, as an engine may its cache of code.
/// Debuggers know only those on the dynamic linker's list. With no such list, all stay.
pub(crate) fn retain_linked(memory: &dyn Memory, files: &mut Vec<Range<Address>>) {
    let list_of = |file: &Range<Address>| {
        let bytes = &mut [0; size_of::<elf::FileHeader64<LE>>()];
        memory.read(file.start, bytes).ok()?;
        let header = elf::FileHeader64::<LE>::parse(&bytes[..]).ok()?;
        let headers = file.start + header.e_phoff(LE);
        let pointer = debug_pointer(memory, headers, header.e_phnum(LE).into())?;
        libraries(memory, pointer).ok().filter(|list| !list.is_empty())
    };
    if let Some(list) = files.iter().find_map(list_of) {
        files.retain(|file| list.iter().any(|library| file.contains(&library.dynamic)));
    }
}

/// One namespace's list from `start` on, as far as it is whole.
pub fn libraries_from(
    memory: &dyn Memory,
    namespace: Address,
    start: Address,
    mut previous: Address,
) -> Vec<Library> {
    let entries = list::walk::<LinkMap>(memory, start).entries.into_iter();
    let whole =
        entries.take_while(|(at, map)| map.previous == std::mem::replace(&mut previous, *at));
    let library = |(link_map, map): (Address, LinkMap)| {
        let name = memory.c_string(map.name, &mut Budget::new(libc::PATH_MAX as u64));
        let name = OsString::from_vec(name.unwrap_or_default()).into();
        Library { name, link_map, bias: map.bias.0, dynamic: map.dynamic, namespace }
    };
    whole.map(library).collect()
}
