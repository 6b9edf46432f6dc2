//! One relocatable object, checked once so that later phases can index it freely.

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, elf};
use smallvec::{SmallVec, smallvec};

use super::blob::Blob;
use super::derive::derived;
use super::identify::{Format, Header, identify};
use super::section::{ALIGN_LIMIT, Class, Role, Section};
use super::symbol::{Binding, SectionId, Site, Symbol};
use super::versions::unversioned;
use crate::arch::Cpu;
use crate::error::{FileDefect, Result};
use crate::names::{demangled, printable};

pub struct Object<'a> {
    pub file: &'a Blob,
    pub(crate) cpu: &'static dyn Cpu,
    /// In the file's order, without those that cannot matter. That is half of a small object's,
    /// and every phase goes through them.
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    pub(crate) groups: Vec<Group<'a>>,
    /// Each section with `SHF_LINK_ORDER`, and the one that it describes.
    pub(crate) link_order: Vec<(SectionId, SectionId)>,
    /// These two are noted while the object is in the cache, to spare a pass over all of a link's.
    pub(crate) ifuncs: u32,
    pub asks_for_executable_stack: bool,
}

/// A COMDAT group: sections of which a link keeps one copy, known by a signature.
pub(crate) struct Group<'a> {
    pub(crate) signature: &'a [u8],
    pub(crate) sections: Vec<SectionId>,
}

/// Tables of this many sections are made on the stack.
const FEW: usize = 32;

/// What became of each section, by its index in the file.
struct Renumbering(SmallVec<[Option<SectionId>; FEW]>);

impl Renumbering {
    fn has(&self, index: u32) -> bool {
        (index as usize) < self.0.len()
    }

    fn get(&self, index: u32) -> Option<SectionId> {
        *self.0.get(index as usize)?
    }
}

impl<'a> Object<'a> {
    pub fn parse(file: &'a Blob) -> Result<Self> {
        jitscope_debug_object::prefetch(file.bytes());
        Self::parse_bytes(file, file.bytes()).map_err(|defect| defect.in_file(file))
    }

    fn parse_bytes(file: &'a Blob, bytes: &'a [u8]) -> Result<Self, FileDefect> {
        let cpu = match identify(bytes)? {
            Format::Object(cpu) => cpu,
            Format::Shared(_) => return Err(FileDefect::NotObject("a shared library")),
            Format::Archive => return Err(FileDefect::NotObject("an archive in an archive")),
            Format::Text => return Err(FileDefect::Unknown),
        };
        let table = Header::parse(bytes)?.sections(LE, bytes)?;
        let symbols = table.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        let (sections, ids) = parse_sections(cpu, &table, &symbols, bytes)?;
        let mut object = Self {
            file,
            cpu,
            ifuncs: 0,
            asks_for_executable_stack: sections.iter().any(Section::asks_for_executable_stack),
            sections,
            symbols: Vec::with_capacity(symbols.len()),
            groups: Vec::new(),
            link_order: Vec::new(),
        };
        let mut has_versions = false;
        for (index, raw) in symbols.enumerate() {
            let mut symbol = object.parse_symbol(&symbols, &ids, index, raw)?;
            if symbol.binding != Binding::Local {
                let plain = unversioned(symbol.name);
                has_versions |= plain.len() < symbol.name.len();
                symbol.name = plain;
            }
            object.symbols.push(symbol);
        }
        object.attach(bytes, &table, &symbols, &ids)?;
        if has_versions {
            for (index, name) in &derived(file, &table, &symbols)?.aliases {
                object.symbols.push(Symbol { name, ..object.symbols[*index] });
            }
        }
        if let Some(redirects) = &file.redirects {
            object.symbols.iter_mut().for_each(|symbol| redirects.apply(symbol));
        }
        object.ifuncs =
            object.symbols.iter().filter(|it| it.kind == elf::STT_GNU_IFUNC).count() as u32;
        for symbol in object.definitions() {
            match (symbol.name, object.home(symbol)) {
                (b"__gnu_lto_slim", _) => return Err(FileDefect::GccLto),
                (b"_init", Some(home)) if matches!(home.class(), Some(Class::Fragment(_))) => {
                    let why = "holds the C runtime's start-up code, which jitscope supplies";
                    return Err(FileDefect::Section { section: printable(home.name), why });
                }
                _ => {}
            }
        }
        Ok(object)
    }

    fn parse_symbol(
        &self,
        table: &SymbolTable<'a, Header>,
        ids: &Renumbering,
        index: SymbolIndex,
        symbol: &elf::Sym64<LE>,
    ) -> Result<Symbol<'a>, FileDefect> {
        let mut name = table.symbol_name(LE, symbol)?;
        let damaged = |why| FileDefect::damaged(format_args!("symbol `{}` {why}", demangled(name)));
        let value = symbol.st_value(LE);
        let binding = match symbol.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_GLOBAL => Binding::Global,
            elf::STB_WEAK | elf::STB_GNU_UNIQUE => Binding::Weak,
            _ => return Err(damaged("has an unknown binding")),
        };
        let home = table.symbol_section(LE, symbol, index)?.map(|it| ids.get(it.0 as u32));
        let site = match (home, symbol.st_shndx(LE)) {
            (Some(Some(section)), _) => Site::Section { section, offset: value },
            (None, elf::SHN_UNDEF) => Site::Undefined,
            (None, elf::SHN_ABS) => Site::Absolute(value),
            (None, section) if section == elf::SHN_COMMON || self.cpu.is_common(section) => {
                if !value.is_power_of_two() || value > ALIGN_LIMIT || binding == Binding::Local {
                    return Err(damaged("is not a valid common symbol"));
                }
                Site::Common { align: value }
            }
            _ => return Err(damaged("is in a section that is not there")),
        };
        if let (elf::STT_SECTION, Site::Section { section, .. }) = (symbol.st_type(), site) {
            name = self.section(section).name;
        } else if binding == Binding::Local && self.cpu.is_marker(name) {
            name = &[];
        }
        Ok(Symbol {
            name,
            kind: symbol.st_type(),
            binding,
            hidden: matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
            site,
            size: symbol.st_size(LE),
            global: None,
        })
    }

    /// Reads what sections say about other sections: relocations, groups and `SHF_LINK_ORDER`.
    fn attach(
        &mut self,
        bytes: &'a [u8],
        table: &SectionTable<'a, Header>,
        symbols: &SymbolTable<'a, Header>,
        ids: &Renumbering,
    ) -> Result<(), FileDefect> {
        for (index, header) in table.enumerate() {
            let refuse = |why| {
                let name = table.section_name(LE, header).unwrap_or_default();
                FileDefect::Section { section: printable(name), why }
            };
            let info = header.sh_info(LE);
            let relocations = match header.sh_type(LE) {
                elf::SHT_CREL => {
                    derived(self.file, table, symbols)?.relocations.get(&index.0).map(Vec::as_slice)
                }
                _ => header.rela(LE, bytes)?.map(|(relocations, _)| relocations),
            };
            if let Some(relocations) = relocations {
                match ids.get(info).map(|target| &mut self.sections[target.0 as usize]) {
                    Some(it) if it.relocations.is_empty() => it.relocations = relocations,
                    None if ids.has(info) => {}
                    _ => return Err(refuse("relocates no section of its own")),
                }
            } else if let Some((flags, members)) = header.group(LE, bytes)? {
                let signature = self.symbols.get(info as usize);
                let signature = signature.ok_or_else(|| refuse("has no signature"))?.name;
                if members.iter().any(|member| !ids.has(member.get(LE))) {
                    return Err(refuse("lists a section that is not there"));
                }
                if flags.contains(elf::GRP_COMDAT) {
                    let sections: Vec<_> =
                        members.iter().filter_map(|member| ids.get(member.get(LE))).collect();
                    sections.iter().for_each(|it| self.sections[it.0 as usize].in_comdat = true);
                    self.groups.push(Group { signature, sections });
                }
            } else if header.sh_type(LE) == elf::SHT_REL {
                if ids.get(info).is_some_and(|it| self.section(it).role != Role::Ignored) {
                    return Err(refuse("has relocations in a format other than RELA or CREL"));
                }
            } else if header.sh_flags(LE).contains(elf::SHF_LINK_ORDER) {
                self.link_order.extend(ids.get(index.0 as u32).zip(ids.get(header.sh_link(LE))));
            }
        }
        Ok(())
    }

    pub fn section(&self, id: SectionId) -> &Section<'a> {
        &self.sections[id.0 as usize]
    }

    pub(crate) fn sections(&self) -> impl Iterator<Item = (SectionId, &Section<'a>)> {
        (0..).map(SectionId).zip(&self.sections)
    }

    /// The section that `symbol` is defined in.
    pub fn home(&self, symbol: &Symbol<'_>) -> Option<&Section<'a>> {
        match symbol.site {
            Site::Section { section, .. } => Some(self.section(section)),
            _ => None,
        }
    }

    /// What the object offers to others.
    pub fn definitions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|it| it.binding != Binding::Local && it.site != Site::Undefined)
    }
}

/// The sections that a link may use or a symbol lies in.
fn parse_sections<'a>(
    cpu: &dyn Cpu,
    table: &SectionTable<'a, Header>,
    symbols: &SymbolTable<'a, Header>,
    bytes: &'a [u8],
) -> Result<(Vec<Section<'a>>, Renumbering), FileDefect> {
    // Until its turn comes, an id only says that a symbol lies in the section.
    let mut ids: SmallVec<[Option<SectionId>; FEW]> = smallvec![None; table.len()];
    for (index, symbol) in symbols.enumerate() {
        if let Some(id) =
            symbols.symbol_section(LE, symbol, index)?.and_then(|it| ids.get_mut(it.0))
        {
            *id = Some(SectionId(0));
        }
    }
    let mut sections = SmallVec::<[_; FEW]>::new();
    for (header, id) in table.iter().zip(&mut ids) {
        if id.is_none() && is_bookkeeping(header) {
            continue;
        }
        let section = Section::parse(cpu, header, table.section_name(LE, header)?, bytes)?;
        if id.is_some() || section.contributes() {
            *id = Some(SectionId(sections.len() as u32));
            sections.push(section);
        }
    }
    Ok((sections.drain(..).collect(), Renumbering(ids)))
}

/// Whether the section only describes others, so that its name need not be read.
fn is_bookkeeping(header: &elf::SectionHeader64<LE>) -> bool {
    use elf::{SHT_GROUP, SHT_NULL, SHT_RELA, SHT_STRTAB, SHT_SYMTAB};
    matches!(header.sh_type(LE), SHT_NULL | SHT_RELA | SHT_SYMTAB | SHT_STRTAB | SHT_GROUP)
        && !header.sh_flags(LE).contains(elf::SHF_ALLOC)
}
