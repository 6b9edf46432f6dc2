//! A debug object as the file of a shared library would have it, counted from where that is loaded.

use std::sync::Arc;

use object::LittleEndian as LE;

use crate::section::{DwarfSection, Stream};
use crate::{Address, DebugObject, symbols};

impl DebugObject {
    /// Takes `base` from every address, and drops the unwind rules. Only a linker knows which fields
    /// of the DWARF are `addresses`: each is an index into [`DwarfSection::ALL`], and an offset.
    #[doc(hidden)]
    #[must_use]
    pub fn relative_to(mut self, base: Address, addresses: &[(u8, u32)]) -> Self {
        let relative = |address: u64| address.wrapping_sub(base.0);
        self.extents.retain(|extent| extent.stream != Stream::Dwarf(DwarfSection::Frame));
        for range in self.regions.iter_mut().map(|region| &mut region.range) {
            *range = Address(relative(range.start.0))..Address(relative(range.end.0));
        }
        let buffer = Arc::make_mut(&mut self.buffer);
        for extent in &self.extents {
            let bytes = &mut buffer[extent.start as usize..][..extent.size as usize];
            let Stream::Dwarf(section) = extent.stream else {
                let symbols = extent.stream.holds_symbols().then(|| symbols::records_mut(bytes));
                for symbol in symbols.into_iter().flatten() {
                    symbol.st_value.set(LE, relative(symbol.st_value.get(LE)));
                }
                continue;
            };
            for (_, offset) in addresses.iter().filter(|(index, _)| *index == section as u8) {
                if let Some(field) =
                    bytes.get_mut(*offset as usize..).and_then(<[u8]>::first_chunk_mut)
                {
                    *field = relative(u64::from_le_bytes(*field)).to_le_bytes();
                }
            }
        }
        self
    }
}
