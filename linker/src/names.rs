//! Names from object files, made fit for a message.

/// `bytes` as text that cannot move a terminal's cursor.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for character in String::from_utf8_lossy(bytes).chars() {
        match character.is_control() {
            true => text.extend(character.escape_default()),
            false => text.push(character),
        }
    }
    text
}

/// A symbol's name as its programmer wrote it.
pub fn demangled(name: &[u8]) -> String {
    printable(jitscope_debug_object::demangle(name).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_reads_as_its_source() {
        assert_eq!(demangled(b"i"), "i");
        assert_eq!(demangled(b"_ZN3geo4areaEdi"), "geo::area(double, int)");
        assert_eq!(demangled(b"_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangled(b"a\x1b[2J"), "a\\u{1b}[2J");
    }
}
