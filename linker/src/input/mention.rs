//! Which names an object's code and data refer to, and how.

use object::LittleEndian as LE;

use super::fixup::Fixup;
use super::object::Object;
use super::symbol::{GlobalId, SectionId};
use crate::relocation::Operand;

/// One reference to a name that is not local to the object.
pub struct Mention {
    pub global: GlobalId,
    /// Whether it only calls, so that any stub would do as well as the function.
    pub is_call: bool,
    pub section: SectionId,
    pub offset: u64,
}

impl Object<'_> {
    /// Whether it has to lie in the lowest part of the address space.
    pub fn has_low_addresses(&self) -> bool {
        let loaded = self.sections.iter().filter(|section| section.class().is_some());
        let kinds = loaded.flat_map(|section| section.relocations).map(|it| it.r_type(LE, false));
        kinds.filter_map(|kind| self.cpu.howto(kind)).any(|howto| howto.holds_low_address())
    }

    /// Those in loaded sections, once the object has been resolved. Damaged ones are left for the
    /// link to report.
    pub fn mentions(&self) -> impl Iterator<Item = Mention> {
        let loaded = self.sections().filter(|(_, section)| section.class().is_some());
        loaded.flat_map(move |(id, section)| {
            section.relocations.iter().filter_map(move |relocation| {
                let fixup = Fixup::decode(self, relocation, 0, section.bytes.len()).ok()?;
                let is_call = match fixup.howto.formula.0 {
                    Operand::GotEntry { .. } => {
                        self.cpu.calls_through_got(section.bytes, fixup.offset)
                    }
                    operand => operand == Operand::Callee,
                };
                Some(Mention {
                    global: fixup.symbol.global?,
                    is_call,
                    section: id,
                    offset: fixup.offset as u64,
                })
            })
        })
    }
}
