//! `jitscope-debug-object` 0.1.0.

use std::borrow::Borrow;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::Path;

use jitscope_debug_object as api;

fn address_fields(api::Address(field_0): &api::Address) {
    let _: &u64 = field_0;
}
implements!(api::Address: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Debug, From<u64>, From<usize>, From<*const T>, From<*mut T>);

implements!(api::DebugObject: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq);
fn debug_object_regions(it: &api::DebugObject) -> &[api::Region] {
    api::DebugObject::regions(it)
}
fn debug_object_size(it: &api::DebugObject) -> usize {
    api::DebugObject::size(it)
}
fn debug_object_merge(
    objects: &[impl Borrow<api::DebugObject>],
) -> Result<api::DebugObject, api::Error> {
    api::DebugObject::merge(objects)
}
fn debug_object_to_elf(it: &api::DebugObject) -> api::Elf {
    api::DebugObject::to_elf(it)
}
fn debug_object_to_bytes(it: &api::DebugObject) -> Vec<u8> {
    api::DebugObject::to_bytes(it)
}
fn debug_object_from_bytes(bytes: impl Into<Vec<u8>>) -> Result<api::DebugObject, api::Error> {
    api::DebugObject::from_bytes(bytes)
}

implements!(api::Elf: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);
fn elf_parse(bytes: impl Into<Vec<u8>>) -> Result<api::Elf, api::Error> {
    api::Elf::parse(bytes)
}
fn elf_bytes(it: &api::Elf) -> &[u8] {
    api::Elf::bytes(it)
}
fn elf_regions(it: &api::Elf) -> &[api::Region] {
    api::Elf::regions(it)
}

fn error_variants(it: &api::Error) {
    match it {
        api::Error::InvalidRange(field_0) => {
            let _: &Range<api::Address> = field_0;
        }
        api::Error::Overlap(field_0, field_1) => {
            let _: &Range<api::Address> = field_0;
            let _: &Range<api::Address> = field_1;
        }
        api::Error::InvalidName(field_0) => {
            let _: &String = field_0;
        }
        api::Error::StraySymbol { name, address } => {
            let _: &String = name;
            let _: &api::Address = address;
        }
        api::Error::DuplicateSection(field_0) => {
            let _: &api::linked::DwarfSection = field_0;
        }
        api::Error::InvalidReference { section, offset } => {
            let _: &api::linked::DwarfSection = section;
            let _: &u32 = offset;
        }
        api::Error::LineWithoutFile { line } => {
            let _: &u32 = line;
        }
        api::Error::StrayLine { line, offset, size } => {
            let _: &u32 = line;
            let _: &u64 = offset;
            let _: &u64 = size;
        }
        api::Error::InvalidUnwindRules(field_0) => {
            let _: &String = field_0;
        }
        api::Error::TooLarge => {}
        api::Error::InvalidEncoding(field_0) => {
            let _: &&'static str = field_0;
        }
        api::Error::UnknownVersion(field_0) => {
            let _: &u8 = field_0;
        }
        api::Error::InvalidElf(field_0) => {
            let _: &String = field_0;
        }
        _ => {}
    }
}
implements!(api::Error: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, std::error::Error, Display);

fn frame_fields(api::Frame { function, file, line, column, .. }: &api::Frame) {
    let _: &Option<String> = function;
    let _: &Option<String> = file;
    let _: &Option<u32> = line;
    let _: &Option<u32> = column;
}
implements!(api::Frame: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default, PartialEq, Eq, Display);

fn function_symbol_fields(api::FunctionSymbol { name, range, .. }: &api::FunctionSymbol) {
    let _: &String = name;
    let _: &Range<api::Address> = range;
}
implements!(api::FunctionSymbol: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq);

fn line_row_fields(api::LineRow { address, file, line, .. }: &api::LineRow) {
    let _: &api::Address = address;
    let _: &String = file;
    let _: &u32 = line;
}
implements!(api::LineRow: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq);

fn region_fields(api::Region { kind, range, .. }: &api::Region) {
    let _: &api::RegionKind = kind;
    let _: &Range<api::Address> = range;
}
implements!(api::Region: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq);

fn region_kind_variants(it: &api::RegionKind) {
    match it {
        api::RegionKind::Code => {}
        api::RegionKind::ReadOnly => {}
        api::RegionKind::Data => {}
        _ => {}
    }
}
implements!(api::RegionKind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash);

implements!(api::Symbolizer: Send, Unpin, UnwindSafe, Debug);
fn symbolizer_new(elf: &api::Elf) -> api::Symbolizer {
    api::Symbolizer::new(elf)
}
fn symbolizer_from_bytes(bytes: impl Into<Vec<u8>>) -> api::Symbolizer {
    api::Symbolizer::from_bytes(bytes)
}
fn symbolizer_frames(it: &api::Symbolizer, address: api::Address) -> Vec<api::Frame> {
    api::Symbolizer::frames(it, address)
}
fn symbolizer_functions(it: &api::Symbolizer) -> Vec<api::FunctionSymbol> {
    api::Symbolizer::functions(it)
}
fn symbolizer_lines(it: &api::Symbolizer, code: Range<api::Address>) -> Vec<api::LineRow> {
    api::Symbolizer::lines(it, code)
}

fn demangle(name: &[u8]) -> String {
    api::demangle(name)
}

implements!(api::described::Function: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);
fn described_function_new(
    name: impl Into<String>,
    start: impl Into<api::Address>,
    size: usize,
) -> api::described::Function {
    api::described::Function::new(name, start, size)
}
fn described_function_file(
    it: &mut api::described::Function,
    path: impl AsRef<Path>,
) -> &mut api::described::Function {
    api::described::Function::file(it, path)
}
fn described_function_line(
    it: &mut api::described::Function,
    offset: usize,
    line: u32,
) -> &mut api::described::Function {
    api::described::Function::line(it, offset, line)
}
fn described_function_unwind(
    it: &mut api::described::Function,
    rules: api::described::Unwind,
) -> &mut api::described::Function {
    api::described::Function::unwind(it, rules)
}
fn described_function_parameter(
    it: &mut api::described::Function,
    name: impl Into<String>,
    of: api::described::Type,
    at: api::described::Location,
) -> &mut api::described::Function {
    api::described::Function::parameter(it, name, of, at)
}
fn described_function_local(
    it: &mut api::described::Function,
    name: impl Into<String>,
    of: api::described::Type,
    at: api::described::Location,
) -> &mut api::described::Function {
    api::described::Function::local(it, name, of, at)
}
fn described_function_returns(
    it: &mut api::described::Function,
    result: api::described::Type,
) -> &mut api::described::Function {
    api::described::Function::returns(it, result)
}
fn described_function_range(it: &api::described::Function) -> Range<api::Address> {
    api::described::Function::range(it)
}
fn described_function_to_debug_object(
    it: &api::described::Function,
) -> Result<api::DebugObject, api::Error> {
    api::described::Function::to_debug_object(it)
}
fn described_function_to_eh_frame(it: &api::described::Function) -> Option<Vec<u8>> {
    api::described::Function::to_eh_frame(it)
}

fn described_location_variants(it: &api::described::Location) {
    match it {
        api::described::Location::Register(field_0) => {
            let _: &api::described::Register = field_0;
        }
        api::described::Location::Memory(field_0, field_1) => {
            let _: &api::described::Register = field_0;
            let _: &i32 = field_1;
        }
        _ => {}
    }
}
implements!(api::described::Location: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

fn described_register_fields(api::described::Register(field_0): &api::described::Register) {
    let _: &u16 = field_0;
}
implements!(api::described::Register: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
const _: api::described::Register = api::described::Register::RAX;
const _: api::described::Register = api::described::Register::RDX;
const _: api::described::Register = api::described::Register::RCX;
const _: api::described::Register = api::described::Register::RBX;
const _: api::described::Register = api::described::Register::RSI;
const _: api::described::Register = api::described::Register::RDI;
const _: api::described::Register = api::described::Register::RBP;
const _: api::described::Register = api::described::Register::RSP;
const _: api::described::Register = api::described::Register::R8;
const _: api::described::Register = api::described::Register::R9;
const _: api::described::Register = api::described::Register::R10;
const _: api::described::Register = api::described::Register::R11;
const _: api::described::Register = api::described::Register::R12;
const _: api::described::Register = api::described::Register::R13;
const _: api::described::Register = api::described::Register::R14;
const _: api::described::Register = api::described::Register::R15;
const _: api::described::Register = api::described::Register::XMM0;
const _: api::described::Register = api::described::Register::XMM1;
const _: api::described::Register = api::described::Register::XMM2;
const _: api::described::Register = api::described::Register::XMM3;
const _: api::described::Register = api::described::Register::XMM4;
const _: api::described::Register = api::described::Register::XMM5;
const _: api::described::Register = api::described::Register::XMM6;
const _: api::described::Register = api::described::Register::XMM7;
const _: api::described::Register = api::described::Register::XMM8;
const _: api::described::Register = api::described::Register::XMM9;
const _: api::described::Register = api::described::Register::XMM10;
const _: api::described::Register = api::described::Register::XMM11;
const _: api::described::Register = api::described::Register::XMM12;
const _: api::described::Register = api::described::Register::XMM13;
const _: api::described::Register = api::described::Register::XMM14;
const _: api::described::Register = api::described::Register::XMM15;

fn described_type_variants(it: &api::described::Type) {
    match it {
        api::described::Type::I8 => {}
        api::described::Type::I16 => {}
        api::described::Type::I32 => {}
        api::described::Type::I64 => {}
        api::described::Type::U8 => {}
        api::described::Type::U16 => {}
        api::described::Type::U32 => {}
        api::described::Type::U64 => {}
        api::described::Type::F32 => {}
        api::described::Type::F64 => {}
        api::described::Type::Bool => {}
        api::described::Type::Pointer => {}
        _ => {}
    }
}
implements!(api::described::Type: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

fn described_unwind_variants(it: &api::described::Unwind) {
    match it {
        api::described::Unwind::Leaf => {}
        api::described::Unwind::FramePointer => {}
        api::described::Unwind::Instructions(field_0) => {
            let _: &Vec<u8> = field_0;
        }
        api::described::Unwind::EhFrame(field_0) => {
            let _: &Vec<u8> = field_0;
        }
        _ => {}
    }
}
implements!(api::described::Unwind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq);

fn linked_binding_variants(it: &api::linked::Binding) {
    match it {
        api::linked::Binding::Local => {}
        api::linked::Binding::Global => {}
        _ => {}
    }
}
implements!(api::linked::Binding: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

implements!(api::linked::Builder: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug, Default);
fn linked_builder_new() -> api::linked::Builder {
    api::linked::Builder::new()
}
fn linked_builder_region(
    it: &mut api::linked::Builder,
    kind: api::RegionKind,
    range: Range<api::Address>,
) -> &mut api::linked::Builder {
    api::linked::Builder::region(it, kind, range)
}
fn linked_builder_symbol<'it>(
    it: &'it mut api::linked::Builder,
    name: &[u8],
    address: api::Address,
    size: u64,
    kind: api::linked::SymbolKind,
    binding: api::linked::Binding,
) -> &'it mut api::linked::Builder {
    api::linked::Builder::symbol(it, name, address, size, kind, binding)
}
fn linked_builder_eh_frame<'it>(
    it: &'it mut api::linked::Builder,
    address: api::Address,
    bytes: &[u8],
) -> &'it mut api::linked::Builder {
    api::linked::Builder::eh_frame(it, address, bytes)
}
fn linked_builder_dwarf(
    it: &mut api::linked::Builder,
    section: api::linked::DwarfSection,
    bytes: Vec<u8>,
    references: Vec<api::linked::Reference>,
) -> &mut api::linked::Builder {
    api::linked::Builder::dwarf(it, section, bytes, references)
}
fn linked_builder_finish(it: api::linked::Builder) -> Result<api::DebugObject, api::Error> {
    api::linked::Builder::finish(it)
}

fn linked_dwarf_section_variants(it: &api::linked::DwarfSection) {
    match it {
        api::linked::DwarfSection::Info => {}
        api::linked::DwarfSection::Types => {}
        api::linked::DwarfSection::Abbrev => {}
        api::linked::DwarfSection::Str => {}
        api::linked::DwarfSection::Line => {}
        api::linked::DwarfSection::LineStr => {}
        api::linked::DwarfSection::StrOffsets => {}
        api::linked::DwarfSection::Addr => {}
        api::linked::DwarfSection::Ranges => {}
        api::linked::DwarfSection::RngLists => {}
        api::linked::DwarfSection::Loc => {}
        api::linked::DwarfSection::LocLists => {}
        api::linked::DwarfSection::Aranges => {}
        api::linked::DwarfSection::Frame => {}
        api::linked::DwarfSection::Macro => {}
        api::linked::DwarfSection::MacInfo => {}
        api::linked::DwarfSection::GnuPubNames => {}
        api::linked::DwarfSection::GnuPubTypes => {}
        _ => {}
    }
}
implements!(api::linked::DwarfSection: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display);
const _: &[api::linked::DwarfSection] = api::linked::DwarfSection::ALL;
fn linked_dwarf_section_name(it: api::linked::DwarfSection) -> &'static str {
    api::linked::DwarfSection::name(it)
}
fn linked_dwarf_section_from_name(name: &[u8]) -> Option<api::linked::DwarfSection> {
    api::linked::DwarfSection::from_name(name)
}

fn linked_reference_fields(
    api::linked::Reference { offset, width, target }: &api::linked::Reference,
) {
    let _: &u32 = offset;
    let _: &u8 = width;
    let _: &api::linked::DwarfSection = target;
}
implements!(api::linked::Reference: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);

fn linked_symbol_kind_variants(it: &api::linked::SymbolKind) {
    match it {
        api::linked::SymbolKind::Function => {}
        api::linked::SymbolKind::Data => {}
        _ => {}
    }
}
implements!(api::linked::SymbolKind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
