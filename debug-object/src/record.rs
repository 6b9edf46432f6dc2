//! DWARF's records and units, each of which starts with its length.

/// The parts of a CIE that matter to a debugger.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Cie<'a> {
    pub(crate) version: u8,
    pub(crate) is_signal_frame: bool,
    /// The code alignment, the data alignment and the return address column, encoded.
    pub(crate) factors: &'a [u8],
    pub(crate) instructions: &'a [u8],
}

/// Leaves room for the 32-bit length that starts a DWARF record or unit.
pub(crate) fn begin_record(output: &mut Vec<u8>) -> usize {
    output.extend_from_slice(&[0; 4]);
    output.len() - 4
}

/// Fills in the length that [`begin_record`] left room for at `start`.
pub(crate) fn set_length(output: &mut [u8], start: usize) {
    let length = (output.len() - start - 4) as u32;
    output[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Pads a CIE or an FDE to a whole number of addresses with `DW_CFA_nop`, and sets its length.
pub(crate) fn end_record(output: &mut Vec<u8>, start: usize) {
    output.resize(start + (output.len() - start).next_multiple_of(8), 0);
    set_length(output, start);
}
