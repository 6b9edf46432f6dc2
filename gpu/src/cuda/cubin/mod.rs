//! What the compiler says of the code in a relocated cubin.
//!
//! It is DWARF, but with register numbers of 32 and 64 bits, for which `gimli` has no room. So the
//! parts that name registers are read here.

mod die;
mod pieces;
mod register_map;
mod scopes;
mod site;
mod unwind;
mod value;

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{EndianSlice, LittleEndian};
use jitscope_debug_object::image::Image as Elf;
use jitscope_debug_object::{Address, demangle};
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};

pub(super) use self::die::{Die, Info, Slice};
pub(super) use self::pieces::{Base, Piece, Place, Sum, pieces};
use self::register_map::RegisterMap;
pub(super) use self::register_map::{LiveRange, Physical, Slot, Virtual};
pub(super) use self::scopes::{Scope, Variable};
pub(super) use self::site::Site;
pub(super) use self::unwind::{Rules, Saved};
pub(super) use self::value::{format_value, size_of_type};
use crate::code_object::{Contents, Function, SourceMap, line_info};
use crate::input::{Budget, ReadError};

pub(super) struct Cubin {
    bytes: Vec<u8>,
    contents: Contents,
    source_map: OnceCell<SourceMap>,
    register_map: OnceCell<RegisterMap>,
}

impl Cubin {
    pub(super) fn parse(bytes: Vec<u8>, budget: &mut Budget) -> Result<Self, ReadError> {
        let mut contents = Contents::of_elf(&Elf::parse_as_given(&bytes)?, Address::NULL, budget)?;
        contents.forget_unloaded();
        let (source_map, register_map) = Default::default();
        Ok(Self { bytes, contents, source_map, register_map })
    }

    pub(super) fn functions(&self) -> &[Function] {
        &self.contents.functions
    }

    pub(super) fn function_at(&self, address: Address) -> Option<&Function> {
        self.contents.function_at(address)
    }

    /// Empty if there is none.
    fn section(&self, name: &str) -> &[u8] {
        Elf::parse_as_given(&self.bytes).ok().and_then(|elf| elf.contents(name)).unwrap_or_default()
    }

    /// Whether it has entries for its functions and variables, and not only lines.
    pub(super) fn has_info(&self) -> bool {
        !self.section(".debug_info").is_empty()
    }

    fn source_map(&self) -> &SourceMap {
        self.source_map.get_or_init(|| SourceMap::new(self.bytes.clone()))
    }

    /// Where in `code` the line tables start a row, in order.
    pub(super) fn row_starts(&self, code: Range<Address>) -> Vec<Address> {
        self.source_map().row_starts(code)
    }

    /// `.debug_line`, without the opcodes of NVIDIA's own, and with only the wanted functions.
    pub(super) fn plain_lines(&self, is_wanted: &dyn Fn(Address) -> bool) -> Vec<u8> {
        line_info::plain(self.section(".debug_line"), is_wanted)
    }

    /// Innermost first, and never empty.
    pub(super) fn sites(&self, address: Address) -> Vec<Site> {
        let frames = self.source_map().frames(address).into_iter();
        let mut sites: Vec<_> =
            frames.map(|it| Site { function: it.function, file: it.file, line: it.line }).collect();
        let mut outermost = sites.pop().unwrap_or_default();
        if let Some(function) = self.function_at(address) {
            // ptxas copies a function into each kernel that calls it, as `$KERNEL$FUNCTION`.
            let copied = function.symbol.strip_prefix('$').and_then(|it| it.split_once('$'));
            outermost.function =
                Some(copied.map_or(function.name.clone(), |it| demangle(it.1.as_bytes())));
        }
        sites.push(outermost);
        sites
    }

    pub(super) fn info(&self) -> Info<'_> {
        Info::load(|name| EndianSlice::new(self.section(name), LittleEndian))
    }

    pub(super) fn rules(&self, address: Address) -> Option<Rules> {
        Rules::at(self.section(".debug_frame"), address.0)
    }

    /// Where a virtual register is, all through the function at `address`.
    pub(super) fn live_ranges(&self, address: Address, register: Virtual) -> &[LiveRange] {
        let read = || RegisterMap::read(self.section(".nv_debug_info_reg_sass"), self.functions());
        let start = self.function_at(address).and_then(|function| function.address);
        start.map_or(&[], |start| self.register_map.get_or_init(read).live_ranges(start, register))
    }

    /// The machine code from `address` to the end of its section.
    pub(super) fn code(&self, address: Address) -> Option<&[u8]> {
        let elf = Elf::parse(&self.bytes).ok()?;
        let mut code =
            elf.sections.iter().filter(|it| it.sh_flags(LE).contains(elf::SHF_EXECINSTR));
        code.find_map(|section| {
            let offset = address.0.checked_sub(section.sh_addr(LE))? as usize;
            section.data(LE, &*self.bytes).ok()?.get(offset..).filter(|rest| !rest.is_empty())
        })
    }
}
