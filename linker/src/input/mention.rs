//! Which names an object's code and data refer to, and how.

use super::fixup::Fixup;
use super::object::{GlobalId, Object, SectionId};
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
