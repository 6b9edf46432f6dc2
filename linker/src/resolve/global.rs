//! What a link knows about one name.

use super::scope::PriorDefinition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub u32);

/// A name that is not local to one object.
pub struct Global<'a> {
    pub name: &'a [u8],
    pub definition: Definition,
    /// Whether any object declares it hidden.
    pub hidden: bool,
    /// Whether a reference that is not weak asks for it, which is what pulls archive members.
    pub wanted: bool,
    /// The strictest alignment among its common definitions.
    pub(crate) common_align: u64,
}

impl Global<'_> {
    /// Whether the link's definition is meant to replace a shared library's. A library may as well
    /// keep its own copy of inline code.
    pub fn can_interpose(&self) -> bool {
        !self.hidden && matches!(self.definition, Definition::Own { is_inline: false, .. })
    }
}

#[derive(Clone, Copy)]
pub enum Definition {
    /// Left to the linker or the host.
    None,
    Own {
        object: ObjectId,
        symbol: u32,
        strength: Strength,
        /// Whether it is one of many equal copies, as of a C++ inline function or template.
        is_inline: bool,
    },
    PriorDefinition(PriorDefinition),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Weak,
    Common { size: u64 },
    Strong,
}
