//! What the compiler says of the code in a relocated cubin.
//!
//! It is DWARF, but with register numbers of 32 and 64 bits, for which `gimli` has no room. So the
//! parts that name registers are read here.

mod die;
mod line_info;
mod register_map;
mod scopes;
mod site;
mod unwind;
mod value;

use std::cell::OnceCell;

use gimli::{EndianSlice, LittleEndian};
use jitscope_debug_object::image::Image as Elf;
use jitscope_debug_object::{self as debug_object, Symbolizer, demangle};
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

pub(super) use self::die::{Die, Info, Slice};
use self::line_info::LineInfo;
pub(super) use self::register_map::{Physical, Slot};
pub(super) use self::scopes::{Scope, Variable};
pub(super) use self::site::Site;
pub(super) use self::unwind::{Rules, Saved};
pub(super) use self::value::{format_value, size_of_type};
use crate::budget::Budget;
use crate::ids::Address;
use crate::image::{Contents, Function};
use crate::read_error::ReadError;

pub(super) struct Cubin {
    bytes: Vec<u8>,
    contents: Contents,
    symbolizer: OnceCell<Symbolizer>,
    line_info: OnceCell<LineInfo>,
}

impl Cubin {
    pub(super) fn parse(bytes: Vec<u8>, budget: &mut Budget) -> Result<Self, ReadError> {
        let contents = Contents::of_elf(&Elf::parse(&bytes)?, Address::NULL, budget)?;
        Ok(Self { bytes, contents, symbolizer: OnceCell::new(), line_info: OnceCell::new() })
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

    /// Innermost first, and never empty.
    pub(super) fn sites(&self, address: Address) -> Vec<Site> {
        let mut sites = if self.section(".debug_info").is_empty() {
            let read = || LineInfo::read(self.section(".debug_line"), self.section(".debug_str"));
            self.line_info.get_or_init(read).sites(address.0)
        } else {
            let symbolizer = self.symbolizer.get_or_init(|| Symbolizer::from_bytes(&*self.bytes));
            let frames = symbolizer.frames(debug_object::Address(address.0)).into_iter();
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

    /// Where each word of a PTX register is at `address`. Its DWARF number spells its name.
    pub(super) fn slots(&self, address: Address, register: u64) -> Vec<(u32, Slot)> {
        let Some(Function { symbol, address: Some(start), .. }) = self.function_at(address) else {
            return Vec::new();
        };
        let name = &register.to_be_bytes()[register.leading_zeros() as usize / 8..];
        let map = self.section(".nv_debug_info_reg_sass");
        register_map::slots(map, symbol.as_bytes(), name, address.0 - start.0).unwrap_or_default()
    }
}
