//! Readable names for C++ and Rust symbols.
//!
//! Both manglings can refer back to earlier parts, so a short symbol can stand for gigabytes.

use std::fmt::{self, Write};

/// The length from which a name is left mangled.
const LIMIT: usize = 1 << 16;

/// The readable form of a C++ or Rust symbol, or else the name itself, as it is if that form would
/// take 64 KiB or more.
pub fn demangle(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    let rust = || {
        let symbol = rustc_demangle::try_demangle(&name).ok()?;
        bounded(|text| write!(text, "{symbol:#}"))
    };
    let cpp = || {
        let symbol = cpp_demangle::Symbol::new(name.as_bytes()).ok()?;
        bounded(|text| symbol.structured_demangle(text, &Default::default()))
    };
    // Without the prefix, a C function named `f` or `i` would read as a mangled C++ type.
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    is_mangled.then(|| rust().or_else(cpp)).flatten().unwrap_or_else(|| name.into_owned())
}

/// A demangled name without its `[abi:…]` tags, which in Numba's are longer than all the rest.
pub fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.split_once(']') {
        Some((_tag, rest)) => text + rest,
        None => text + "[abi:" + piece,
    })
}

fn bounded(write: impl FnOnce(&mut Bounded) -> fmt::Result) -> Option<String> {
    let mut text = Bounded(String::new());
    write(&mut text).ok().map(|()| text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() < LIMIT { self.0.write_str(text) } else { Err(fmt::Error) }
    }
}

#[cfg(test)]
mod tests {
    use super::{demangle, without_abi_tags};

    #[test]
    fn abi_tags_can_be_dropped() {
        let name = demangle(b"_ZN8__main__4spinB2v1B9c8tJTIeFIEx");
        assert_eq!(name, "__main__::spin[abi:v1][abi:c8tJTIeFI](long long)");
        assert_eq!(without_abi_tags(&name), "__main__::spin(long long)");
        assert_eq!(without_abi_tags("f[abi:"), "f[abi:");
    }

    /// Each parameter is a pair of the one before.
    fn cpp(doublings: usize) -> String {
        let earlier = ('0'..='9').chain('A'..='Z').take(doublings);
        earlier.fold("_Z6nested1PIiiE".into(), |name, id| format!("{name}S_IS{id}_S{id}_E"))
    }

    /// Its type argument is a pair of a pair, and so on, each second half referring to the first.
    fn rust(doublings: usize) -> String {
        let digits: Vec<_> = ('0'..='9').chain('a'..='z').chain('A'..='Z').collect();
        let start = "INvC1c6nested";
        let halves = (1..=doublings).rev().map(|at| format!("B{}_E", digits[start.len() + at - 1]));
        format!("_R{start}{}h{}E", "T".repeat(doublings), String::from_iter(halves))
    }

    #[test]
    fn a_name_that_doubles_too_often_stays_mangled() {
        assert_eq!(
            demangle(cpp(1).as_bytes()),
            "nested(P<int, int>, P<P<int, int>, P<int, int> >)"
        );
        assert_eq!(demangle(rust(2).as_bytes()), "c::nested::<((u8, u8), (u8, u8))>");
        for symbol in [cpp(14), cpp(36), rust(15), rust(45)] {
            assert_eq!(demangle(symbol.as_bytes()), symbol);
        }
    }
}
