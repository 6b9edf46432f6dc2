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
    let text = printable(name);
    if let Ok(rust) = rustc_demangle::try_demangle(&text) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C name such as `i` would come out as the type `int`.
    let cpp = text.strip_prefix("_Z").and_then(|_| cpp_demangle::Symbol::new(&text).ok());
    let mut limited = Limited(String::new());
    match cpp.map(|cpp| cpp.structured_demangle(&mut limited, &Default::default())) {
        Some(Ok(())) => limited.0,
        _ => text,
    }
}

/// Back-references let a short mangled name stand for an exponentially long one.
struct Limited(String);

impl std::fmt::Write for Limited {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 14 { Err(std::fmt::Error) } else { Ok(()) }
    }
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
