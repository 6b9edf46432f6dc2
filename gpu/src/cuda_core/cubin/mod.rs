//! What the compiler says of the code in a relocated cubin.
//!
//! It is DWARF, but with register numbers of 32 and 64 bits, for which `gimli` has no room. So the
//! parts that name registers are read here.

mod die;
mod line_info;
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
use jitscope_debug_object::{Address, Symbolizer, demangle};
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};

pub(super) use self::die::{Die, Info, Slice};
use self::line_info::LineInfo;
pub(super) use self::pieces::{Base, Piece, Place, Sum, pieces};
use self::register_map::RegisterMap;
pub(super) use self::register_map::{LiveRange, Physical, Slot, Virtual};
pub(super) use self::scopes::{Scope, Variable};
pub(super) use self::site::Site;
pub(super) use self::unwind::{Rules, Saved};
pub(super) use self::value::{format_value, size_of_type};
use crate::code_object::{Contents, Function};
use crate::input::{Budget, ReadError};

pub(super) struct Cubin {
    bytes: Vec<u8>,
    contents: Contents,
    symbolizer: OnceCell<Symbolizer>,
    line_info: OnceCell<LineInfo>,
    register_map: OnceCell<RegisterMap>,
}

impl Cubin {
    pub(super) fn parse(bytes: Vec<u8>, budget: &mut Budget) -> Result<Self, ReadError> {
        let mut contents = Contents::of_elf(&Elf::parse(&bytes)?, Address::NULL, budget)?;
        contents.forget_unloaded();
        let (symbolizer, line_info, register_map) = Default::default();
        Ok(Self { bytes, contents, symbolizer, line_info, register_map })
    }

    pub(super) fn functions(&self) -> &[Function] {
        &self.contents.functions
    }

    pub(super) fn function_at(&self, address: Address) -> Option<&Function> {
        self.contents.function_at(address)
    }

    /// Empty if there is none.
    fn section(&self, name: &str) -> &[u8] {
        let find = || {
            let (_, section) =
                Elf::parse(&self.bytes).ok()?.sections.section_by_name(LE, name.as_bytes())?;
            section.data(LE, &*self.bytes).ok()
        };
        find().unwrap_or_default()
    }

    /// Whether it has entries for its functions and variables, and not only lines.
    pub(super) fn has_info(&self) -> bool {
        !self.section(".debug_info").is_empty()
    }

    fn line_info(&self) -> &LineInfo {
        let read = || LineInfo::read(self.section(".debug_line"), self.section(".debug_str"));
        self.line_info.get_or_init(read)
    }

    /// Where in `code` the line tables start a row, in order.
    pub(super) fn row_starts(&self, code: Range<Address>) -> Vec<Address> {
        self.line_info().starts(code)
    }

    /// `.debug_line`, without the opcodes of NVIDIA's own.
    pub(super) fn plain_lines(&self) -> Vec<u8> {
        line_info::plain(self.section(".debug_line"))
    }

    /// Innermost first, and never empty.
    pub(super) fn sites(&self, address: Address) -> Vec<Site> {
        let mut sites = if !self.has_info() {
            self.line_info().sites(address.0)
        } else {
            let symbolizer = self.symbolizer.get_or_init(|| Symbolizer::from_bytes(&*self.bytes));
            let frames = symbolizer.frames(address).into_iter();
            frames.map(|it| Site { function: it.function, file: it.file, line: it.line }).collect()
        };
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
