//! From an address to function, file and line, as a debugger would do it.
//!
//! DWARF answers first, since it knows about inlining; the symbol table covers code without any.
//! Damaged DWARF gives fewer answers and never an error.

mod boundaries;
mod calls;
mod demangle;
mod frame_rules;
mod places;
mod units;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian};
use object::read::elf::Sym;
use object::{LittleEndian as LE, elf};

pub use self::calls::{Callee, TailCall};
pub use self::demangle::{demangle, without_abi_tags};
pub use self::frame_rules::{FrameRules, eh_frame_and_header};
pub use self::places::NearestLine;
use self::units::Units;
use crate::image::Image;
use crate::{Address, Elf};

/// One function that an address is in. Inlining makes that several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Frame {
    /// The function's name, demangled.
    pub function: Option<String>,
    /// The path of the source file.
    pub file: Option<String>,
    /// The line, counted from 1.
    pub line: Option<u32>,
    /// The column, counted from 1.
    pub column: Option<u32>,
}

/// As a backtrace shows it: `add at demo.c:3`.
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.function.as_deref().unwrap_or("??"))?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, " at {file}:{line}"),
            _ => Ok(()),
        }
    }
}

/// A function in the symbol table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionSymbol {
    /// Its name, demangled.
    pub name: String,
    /// Its code.
    pub range: Range<Address>,
}

/// The start of a run of instructions that belong to one source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// The first instruction.
    pub address: Address,
    /// The path of the source file.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

/// The most that is decompressed and relocated for a relocatable file.
const LINKING_BUDGET: u64 = 1 << 29;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a, 'data> = gimli::UnitRef<'a, Slice<'data>>;
type Entry<'data> = gimli::DebuggingInformationEntry<Slice<'data>>;
type Dwarf<'a> = addr2line::Context<Slice<'a>>;

#[derive(Default)]
struct Index<'a> {
    /// Sorted by address.
    functions: Vec<(Range<Address>, &'a [u8])>,
    /// `None` for a name that only local functions have, and several.
    by_name: OnceCell<HashMap<&'a [u8], Option<Address>>>,
    dwarf: Option<Units<'a>>,
}

self_cell::self_cell!(
    struct IndexedFile {
        owner: (Arc<Vec<u8>>, Vec<u8>),
        #[not_covariant]
        dependent: Index,
    }
);

/// Looks up addresses in one ELF file. It shares the file's bytes, unless they are still to be
/// relocated, and caches what it parses.
pub struct Symbolizer(IndexedFile);

impl Symbolizer {
    /// Indexes the file's symbols and compilation units.
    pub fn new(elf: &Elf) -> Self {
        Self::index(Arc::clone(&elf.bytes), Vec::new())
    }

    /// Indexes a little-endian ELF64 file for any processor. Any other bytes give no answers.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::index(Arc::new(bytes.into()), Vec::new())
    }

    /// As [`from_bytes`](Self::from_bytes), for a file whose DWARF refers to that of a `supplement`.
    pub fn with_supplement(bytes: Vec<u8>, supplement: Vec<u8>) -> Self {
        Self::index(Arc::new(bytes), supplement)
    }

    fn index(bytes: Arc<Vec<u8>>, supplement: Vec<u8>) -> Self {
        let unlinked = Image::parse_as_given(&bytes).ok().filter(Image::is_unlinked);
        let linked = unlinked.and_then(|image| image.to_linked(&mut { LINKING_BUDGET }).ok());
        let bytes = linked.map_or(bytes, Arc::new);
        Self(IndexedFile::new((bytes, supplement), |(bytes, supplement)| {
            let Ok(image) = Image::parse_as_given(bytes) else { return Index::default() };
            let dwarf = dwarf(&image).map(|mut dwarf| {
                dwarf.sup = Image::parse_as_given(supplement).ok().map(|it| sections(&it).into());
                Units::new(dwarf)
            });
            Index { functions: functions(&image), by_name: OnceCell::new(), dwarf }
        }))
    }

    /// The functions that `address` is in, innermost first; none if the file does not know it.
    ///
    /// For a return address, ask about the byte before it, which is part of the call.
    pub fn frames(&self, address: Address) -> Vec<Frame> {
        self.0.with_dependent(|_, index| {
            let found =
                index.dwarf.as_ref().and_then(|it| it.at(address, |it| dwarf_frames(it, address)));
            let mut frames = found.unwrap_or_default();
            if frames.last().is_none_or(|outermost| outermost.function.is_none())
                && let Some((_, name)) = index.function_at(address)
            {
                let outermost = frames.pop().unwrap_or_default();
                frames.push(Frame { function: Some(demangle(name)), ..outermost });
            }
            frames
        })
    }

    /// Where the function that has `address` is entered. Inlined calls do not count.
    pub fn function_start(&self, address: Address) -> Option<Address> {
        self.in_function(address, |function| function.start())
            .or_else(|| self.0.with_dependent(|_, index| Some(index.function_at(address)?.0)))
    }

    /// The function whose symbol is `name`: the global one, or else the only local one.
    pub fn function_named(&self, name: &str) -> Option<Address> {
        self.0.with_dependent(|(bytes, _), index| {
            let read = || Image::parse_as_given(bytes).map(|it| by_name(&it)).unwrap_or_default();
            *index.by_name.get_or_init(read).get(name.as_bytes())?
        })
    }

    /// Where the call before `return_address` goes, if the DWARF says.
    pub fn callee(&self, return_address: Address) -> Option<Callee> {
        self.in_function(return_address - 1, |function| function.callee(return_address))
    }

    /// Those of the function that has `address`. `None` if its DWARF does not list them all, or one is indirect.
    pub fn tail_calls(&self, address: Address) -> Option<Vec<TailCall>> {
        self.in_function(address, |function| function.tail_calls())
    }

    fn in_function<T>(
        &self,
        address: Address,
        read: impl FnOnce(calls::Function<'_, '_>) -> Option<T>,
    ) -> Option<T> {
        self.0.with_dependent(|_, index| index.dwarf.as_ref()?.in_function(address, read))
    }

    /// Every function that has a size, in order of address.
    pub fn functions(&self) -> Vec<FunctionSymbol> {
        self.0.with_dependent(|_, index| {
            let functions = index.functions.iter().cloned();
            functions.map(|(range, name)| FunctionSymbol { name: demangle(name), range }).collect()
        })
    }

    /// The line table for `code`, in order of address.
    pub fn lines(&self, code: Range<Address>) -> Vec<LineRow> {
        self.0.with_dependent(|_, index| {
            let dwarf = index.dwarf.iter().filter_map(Units::whole);
            let rows = dwarf.flat_map(|dwarf| dwarf.find_location_range(code.start.0, code.end.0));
            let row = |(address, _, at): (u64, u64, addr2line::Location<'_>)| {
                let address = Address(address).max(code.start);
                Some(LineRow { address, file: at.file?.to_owned(), line: at.line? })
            };
            rows.flatten().filter_map(row).collect()
        })
    }

    /// The addresses, in order, between which the answer of [`frames`](Self::frames) stays the same.
    pub fn boundaries(&self) -> Vec<Address> {
        let mut found: Vec<_> = self.0.with_dependent(|_, index| {
            index.functions.iter().flat_map(|(range, _)| [range.start, range.end]).collect()
        });
        if let Some(dwarf) = self.image().as_ref().and_then(dwarf) {
            boundaries::add(&dwarf, &mut found);
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Whether `is_wanted` holds for the name of a symbol that the file defines, or of a function or
    /// label that its DWARF has code for. A damaged file may define anything.
    pub fn may_define(&self, is_wanted: &dyn Fn(&[u8]) -> bool) -> bool {
        let Some(image) = self.image() else { return true };
        let mut defined =
            image.symbols.iter().filter(|it| !it.is_undefined(LE) && it.st_type() != elf::STT_FILE);
        let mut has_function = false;
        defined.any(|symbol| image.symbols.symbol_name(LE, symbol).map_or(true, is_wanted))
            || for_each_unit(&image, &mut |unit| {
                has_function = has_function || places::has_function(unit, is_wanted)?;
                Ok(())
            })
            .is_none()
            || has_function
    }

    /// What each unit has of the source files called `name`, at or after the line `from`. `None` if
    /// the DWARF is damaged.
    pub fn nearest_lines(&self, name: &str, from: u64) -> Option<Vec<NearestLine>> {
        let mut found = Vec::new();
        for_each_unit(&self.image()?, &mut |unit| {
            places::add_nearest_lines(unit, name, from, &mut found)
        })?;
        Some(found)
    }

    /// The file's unwind rules, in order of address.
    pub fn frame_rules(&self) -> Vec<FrameRules<'_>> {
        self.image().as_ref().map_or_else(Vec::new, frame_rules::read)
    }

    fn image(&self) -> Option<Image<'_>> {
        Image::parse_as_given(&self.0.borrow_owner().0).ok()
    }
}

impl fmt::Debug for Symbolizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Symbolizer").finish_non_exhaustive()
    }
}

impl Index<'_> {
    fn function_at(&self, address: Address) -> Option<(Address, &[u8])> {
        let after = self.functions.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.functions[..after].last()?;
        range.contains(&address).then_some((range.start, name))
    }
}

fn functions<'a>(image: &Image<'a>) -> Vec<(Range<Address>, &'a [u8])> {
    let is_function = |kind| kind == elf::STT_FUNC || kind == elf::STT_GNU_IFUNC;
    let mut functions: Vec<_> = (image.symbols.enumerate())
        .filter(|(_, symbol)| is_function(symbol.st_type()) && symbol.st_size(LE) > 0)
        .filter_map(|(index, symbol)| {
            image.home(index, symbol)?;
            let start = image.symbol_address(index, symbol);
            let end = start.checked_add(symbol.st_size(LE))?;
            Some((Address(start)..Address(end), image.symbols.symbol_name(LE, symbol).ok()?))
        })
        .collect();
    // Of several names for one function, the global one comes last in ELF and is the one to keep.
    functions.reverse();
    functions.sort_by_key(|(range, _)| range.start);
    functions.dedup_by_key(|(range, _)| range.start);
    functions
}

fn by_name<'a>(image: &Image<'a>) -> HashMap<&'a [u8], Option<Address>> {
    let mut names = HashMap::new();
    for (index, symbol) in image.symbols.enumerate() {
        if symbol.st_type() == elf::STT_FUNC
            && image.home(index, symbol).is_some()
            && let Ok(name) = image.symbols.symbol_name(LE, symbol)
        {
            // The global symbols come last.
            let is_ambiguous = symbol.is_local() && names.contains_key(name);
            names.insert(
                name,
                (!is_ambiguous).then(|| Address(image.symbol_address(index, symbol))),
            );
        }
    }
    names
}

fn dwarf<'a>(image: &Image<'a>) -> Option<gimli::Dwarf<Slice<'a>>> {
    // DWARF that still has relocations would give wrong answers.
    if image.is_unlinked() && image.contents(".rela.debug_info").is_some() {
        return None;
    }
    image.contents(".debug_info").map(|_| sections(image))
}

fn sections<'a>(image: &Image<'a>) -> gimli::Dwarf<Slice<'a>> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| {
        let bytes = image.contents(id.name()).unwrap_or_default();
        Ok::<_, std::convert::Infallible>(Slice::new(bytes, LittleEndian))
    });
    dwarf
}

/// `None` if the image has units that cannot be read, or `visit` fails.
fn for_each_unit(
    image: &Image<'_>,
    visit: &mut dyn FnMut(Unit<'_, '_>) -> gimli::Result<()>,
) -> Option<()> {
    if !image.has_dwarf() {
        return Some(());
    }
    let dwarf = dwarf(image)?;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        visit(dwarf.unit(header).ok()?.unit_ref(&dwarf)).ok()?;
    }
    Some(())
}

fn dwarf_frames(dwarf: &Dwarf<'_>, address: Address) -> Vec<Frame> {
    let mut frames = Vec::new();
    // addr2line looks at the range from the address to the next, which must not wrap.
    if address.0 < u64::MAX
        && let Ok(mut found) = dwarf.find_frames(address.0).skip_all_loads()
    {
        while let Ok(Some(frame)) = found.next() {
            let location = frame.location.as_ref();
            frames.push(Frame {
                function: frame.function.map(|function| demangle(function.name.slice())),
                file: location.and_then(|at| at.file).map(str::to_owned),
                line: location.and_then(|at| at.line),
                column: location.and_then(|at| at.column).filter(|&column| column > 0),
            });
        }
    }
    frames
}
