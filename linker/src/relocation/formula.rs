//! What a relocation computes: an operand plus the addend, counted from an origin.

use jitscope_rpc_schema::TlsAccess;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Formula(pub Operand, pub Origin);

/// What a relocation is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// A marker for linkers that rewrite the code around it.
    Nothing,
    /// The symbol's address.
    Symbol,
    /// The symbol's address, or a stub's if the symbol is out of reach.
    Callee,
    /// The start of the link's global offset table.
    Got,
    /// The symbol's entry in that table. If it is `relaxable`, the CPU may know how to do without.
    GotEntry { relaxable: bool },
    /// The symbol's size.
    Size,
    /// The entry that says how to reach a thread-local symbol.
    TlsEntry(TlsAccess),
    /// The entry that says how to reach the start of the link's thread-local block.
    TlsBlockEntry,
    /// The symbol's offset in that block.
    TlsBlockOffset,
    /// The symbol's offset from the thread pointer.
    ThreadOffset,
}

impl Operand {
    pub fn is_thread_local(self) -> bool {
        use Operand::{ThreadOffset, TlsBlockEntry, TlsBlockOffset, TlsEntry};
        matches!(self, TlsEntry(_) | TlsBlockEntry | TlsBlockOffset | ThreadOffset)
    }
}

/// What the result is counted from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Zero,
    /// The field's own address.
    Here,
    /// The field's own 4 KiB page, to the operand's page.
    ThisPage,
    /// The start of the link's global offset table.
    GotStart,
    /// The 4 KiB page where that starts.
    GotPage,
}

impl Origin {
    /// How far `address` is, for a field at `here`.
    pub fn distance(self, address: u64, here: u64, got: u64) -> u64 {
        match self {
            Self::Zero => address,
            Self::Here => address.wrapping_sub(here),
            Self::ThisPage => (address & !0xfff).wrapping_sub(here & !0xfff),
            Self::GotStart => address.wrapping_sub(got),
            Self::GotPage => address.wrapping_sub(got & !0xfff),
        }
    }

    /// Whether the result depends on where the link lies.
    pub fn is_relative(self) -> bool {
        matches!(self, Self::Here | Self::ThisPage)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn pages_are_counted_between_their_starts() {
        let distance = |address, here| super::Origin::ThisPage.distance(address, here, 0) as i64;
        assert_eq!([distance(0x2000, 0x1ffc), distance(0x1ffc, 0x1000)], [0x1000, 0]);
        assert_eq!(distance(0x1ffc, 0x2000), -0x1000);
    }
}
