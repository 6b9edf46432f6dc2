//! DWARF's encodings of text and numbers.

pub(super) fn text(output: &mut Vec<u8>, text: &[u8]) {
    output.extend_from_slice(text);
    output.push(0);
}

/// LEB128: seven bits to a byte, lowest first, with the top bit set on all but the last.
pub(super) fn unsigned(output: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

/// Signed LEB128, which ends once the last byte's bit 6 gives the sign.
pub(super) fn signed(output: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8 & 0x7f);
}
