//! Which names an object's code and data refer to, and how.

use object::LittleEndian as LE;

use super::fixup::Fixup;
use super::object::Object;
use super::section::Section;
use super::symbol::{GlobalId, SectionId};
use crate::relocation::Operand;

/// One reference to a name that is not local to the object.
pub struct SymbolReference {
    pub global: GlobalId,
    /// Whether it only calls, so that any stub would do as well as the function.
    pub is_call: bool,
    pub section: SectionId,
    pub offset: u64,
}

impl<'a> Object<'a> {
    /// Whether it has to lie in the lowest part of the address space.
    pub fn has_low_addresses(&self) -> bool {
        let loaded = self.sections.iter().filter(|section| section.class().is_some());
        let kinds = loaded.flat_map(|section| section.relocations).map(|it| it.r_type(LE, false));
        kinds.filter_map(|kind| self.cpu.howto(kind)).any(|howto| howto.holds_low_address())
    }

    /// Those in loaded sections, once the object has been resolved.
    pub fn references(&self) -> impl Iterator<Item = SymbolReference> {
        self.fixups().filter_map(|(section, fixup)| {
            let (global, is_call) = (fixup.symbol.global?, self.is_call(section, &fixup));
            Some(SymbolReference { global, is_call, section, offset: fixup.offset as u64 })
        })
    }

    /// The relocations of loaded sections. Damaged ones are left for the link to report.
    pub(super) fn fixups(&self) -> impl Iterator<Item = (SectionId, Fixup<'_, 'a>)> {
        let loaded = self.sections().filter(|(_, section)| section.class().is_some());
        loaded.flat_map(|(id, _)| self.fixups_in(id).map(move |fixup| (id, fixup)))
    }

    pub(super) fn fixups_in(&self, section: SectionId) -> impl Iterator<Item = Fixup<'_, 'a>> {
        let Section { relocations, bytes, .. } = self.section(section);
        relocations.iter().filter_map(|it| Fixup::decode(self, it, 0, bytes.len()).ok())
    }

    fn is_call(&self, section: SectionId, fixup: &Fixup<'_, '_>) -> bool {
        match fixup.howto.formula.0 {
            Operand::GotEntry { .. } => {
                self.cpu.calls_through_got(self.section(section).bytes, fixup.offset)
            }
            operand => operand == Operand::Callee,
        }
    }
}
