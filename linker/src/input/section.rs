//! What the linker does with each kind of input section.

use jitscope_debug_object::linked::DwarfSection;
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};

use crate::arch::Cpu;
use crate::error::FileDefect;
use crate::names::printable;

/// The largest alignment that a section or a common symbol may ask for.
pub(super) const ALIGN_LIMIT: u64 = 1 << 28;

pub(crate) type Relocation = elf::Rela64<LE>;

pub struct Section<'a> {
    pub(crate) header: &'a elf::SectionHeader64<LE>,
    pub(crate) name: &'a [u8],
    pub(crate) role: Role,
    pub(crate) in_comdat: bool,
    /// Empty where the file stores no bytes, or the linker wants none.
    pub(crate) bytes: &'a [u8],
    pub(crate) relocations: &'a [Relocation],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Of no use at run time or to a debugger.
    Ignored,
    /// A copy that another object's stands in for.
    Discarded,
    Loaded(Class),
    /// Call frame information, which is taken apart.
    EhFrame,
    Dwarf(DwarfSection),
}

/// A kind of loaded section. The order is that of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Code,
    /// Instructions for the body of `_init` or `_fini`, as OpenSSL has.
    Fragment(Stage),
    ReadOnly,
    /// Pointers to functions that the C runtime calls.
    Array(Stage, Priority),
    Data,
    Zero,
    /// Last, since it may be beyond the reach of a displacement.
    LargeZero,
    TlsData,
    TlsZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Preinit,
    Init,
    Fini,
}

/// Constructors run from the lowest up, and destructors from the highest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority(u32);

impl<'a> Section<'a> {
    pub(crate) fn parse(
        cpu: &dyn Cpu,
        header: &'a elf::SectionHeader64<LE>,
        name: &'a [u8],
        file: &'a [u8],
    ) -> Result<Self, FileDefect> {
        let refuse = |why| FileDefect::Section { section: printable(name), why };
        let role = role(cpu, header, name).map_err(refuse)?;
        let mut section =
            Self { header, name, role, in_comdat: false, bytes: &[], relocations: &[] };
        if role != Role::Ignored {
            section.bytes = header.data(LE, file)?;
            if !section.align().is_power_of_two() || section.align() > ALIGN_LIMIT {
                return Err(refuse("has an alignment that is not a power of two up to 256 MiB"));
            }
        }
        Ok(section)
    }

    /// Whether leaving it out could change the output, if no symbol lies in it. Most objects have
    /// a `.data` and a `.bss` with nothing in them.
    pub(crate) fn contributes(&self) -> bool {
        match self.role {
            Role::Ignored => self.asks_for_executable_stack(),
            Role::Loaded(Class::Code | Class::Data | Class::Zero) => {
                self.size() > 0 || self.is_enumerable() || self.has(elf::SHF_GROUP)
            }
            _ => true,
        }
    }

    pub(crate) fn asks_for_executable_stack(&self) -> bool {
        self.name == b".note.GNU-stack" && self.has(elf::SHF_EXECINSTR)
    }

    pub(crate) fn size(&self) -> u64 {
        self.header.sh_size(LE)
    }

    pub(crate) fn align(&self) -> u64 {
        self.header.sh_addralign(LE).max(1)
    }

    pub(crate) fn has(&self, flags: elf::SectionFlags) -> bool {
        self.header.sh_flags(LE).contains(flags)
    }

    pub fn class(&self) -> Option<Class> {
        match self.role {
            Role::Loaded(class) => Some(class),
            _ => None,
        }
    }

    /// Whether it has thread-local variables that start out as addresses.
    pub fn has_thread_local_addresses(&self) -> bool {
        self.class() == Some(Class::TlsData) && !self.relocations.is_empty()
    }

    /// Whether code may find it by `__start_NAME` and `__stop_NAME`: its name is a C identifier.
    pub fn is_enumerable(&self) -> bool {
        self.class().is_some()
            && self.name.first().is_some_and(|first| !first.is_ascii_digit())
            && self.name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// `.ctors` and `.dtors` predate `.init_array` and `.fini_array`, and run the other way.
    pub(crate) fn is_reversed_array(&self) -> bool {
        suffix(self.name, ".ctors").or(suffix(self.name, ".dtors")).is_some()
    }
}

fn role(
    cpu: &dyn Cpu,
    header: &elf::SectionHeader64<LE>,
    name: &[u8],
) -> Result<Role, &'static str> {
    let has = |flags| header.sh_flags(LE).contains(flags);
    let zero = header.sh_type(LE) == elf::SHT_NOBITS;
    if has(elf::SHF_EXCLUDE) {
        return Ok(Role::Ignored);
    }
    if !has(elf::SHF_ALLOC) {
        return Ok(DwarfSection::from_stored_name(name).map_or(Role::Ignored, Role::Dwarf));
    }
    let is_code = has(elf::SHF_EXECINSTR) && !zero && header.sh_size(LE) > 0;
    match name {
        _ if has(elf::SHF_COMPRESSED) => return Err("is both loaded and compressed"),
        _ if has(elf::SHF_WRITE | elf::SHF_EXECINSTR) => {
            return Err("is both writable and executable, which no memory here may be");
        }
        b".eh_frame" => return Ok(Role::EhFrame),
        b".note.gnu.property" | b".sframe" => return Ok(Role::Ignored),
        b".init" if is_code => return Ok(Role::Loaded(Class::Fragment(Stage::Init))),
        b".fini" if is_code => return Ok(Role::Loaded(Class::Fragment(Stage::Fini))),
        _ => {}
    }
    Ok(Role::Loaded(match array(header.sh_type(LE), name) {
        Some(array) => array,
        None if has(elf::SHF_TLS) && zero => Class::TlsZero,
        None if has(elf::SHF_TLS) => Class::TlsData,
        None if has(elf::SHF_EXECINSTR) => Class::Code,
        // Relocation is over before the program starts, so these need never be writable.
        None if !has(elf::SHF_WRITE) || suffix(name, ".data.rel.ro").is_some() => Class::ReadOnly,
        None if zero && cpu.is_large(header.sh_flags(LE)) => Class::LargeZero,
        None if zero => Class::Zero,
        None => Class::Data,
    }))
}

fn array(kind: elf::SectionType, name: &[u8]) -> Option<Class> {
    const LAST: u32 = 65535;
    let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u32>().ok();
    let named = |base| suffix(name, base).map(number);
    let reversed = |base| named(base).map(|number| number.map(|it| LAST.saturating_sub(it)));
    let typed = |wanted| (kind == wanted).then_some(None);
    let stages = [
        (Stage::Preinit, named(".preinit_array").or(typed(elf::SHT_PREINIT_ARRAY))),
        (Stage::Init, named(".init_array").or(reversed(".ctors")).or(typed(elf::SHT_INIT_ARRAY))),
        (Stage::Fini, named(".fini_array").or(reversed(".dtors")).or(typed(elf::SHT_FINI_ARRAY))),
    ];
    stages.into_iter().find_map(|(stage, priority)| {
        Some(Class::Array(stage, Priority(priority?.unwrap_or(LAST + 1))))
    })
}

/// What follows `base.` in `name`; empty if `name` is just `base`.
fn suffix<'a>(name: &'a [u8], base: &str) -> Option<&'a [u8]> {
    match name.strip_prefix(base.as_bytes())? {
        [] => Some(&[]),
        [b'.', rest @ ..] => Some(rest),
        _ => None,
    }
}
