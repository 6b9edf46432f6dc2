//! PTX: text that the driver compiles, so it has no addresses.

use jitscope_debug_object::demangle;

use super::contents::{Contents, Function};

/// How far to look for the first directive.
const MAX_PREAMBLE: usize = 1 << 20;

/// PTX's first directive is `.version`.
pub(super) fn is_ptx(bytes: &[u8]) -> bool {
    let code = without_comments(&bytes[..bytes.len().min(MAX_PREAMBLE)]);
    let first = code.lines().map(str::trim_start).find(|line| line.starts_with('.'));
    first.is_some_and(|line| line.starts_with(".version"))
}

/// The target and the kernels.
pub fn contents(text: &[u8]) -> Contents {
    let code = without_comments(text);
    let words = code.split(|it: char| it.is_whitespace() || ",(".contains(it));
    let mut words = words.filter(|word| !word.is_empty());
    let mut contents = Contents::default();
    while let Some(word) = words.next() {
        match word {
            ".target" => contents.gpu = words.next().map(str::to_owned),
            ".entry" => contents.functions.extend(words.next().map(|symbol| Function {
                name: demangle(symbol.as_bytes()),
                symbol: symbol.to_owned(),
                address: None,
                size: 0,
                kernel: true,
            })),
            ".debug_info" => contents.dwarf = true,
            _ => {}
        }
    }
    contents.target = contents.gpu.clone();
    contents
}

/// Strings go too, since a path may hold what looks like a comment.
fn without_comments(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let (mut code, mut rest) = (String::new(), text.trim_start_matches('\u{feff}'));
    while let Some(at) = rest.find(['/', '"']) {
        code.push_str(&rest[..at]);
        let (opening, closing) = match &rest.as_bytes()[at..] {
            [b'/', b'/', ..] => (2, "\n"),
            [b'/', b'*', ..] => (2, "*/"),
            [b'"', ..] => (1, "\""),
            _ => (1, ""),
        };
        rest = rest[at + opening..].split_once(closing).unwrap_or_default().1;
        code.push('\n');
    }
    code + rest
}
