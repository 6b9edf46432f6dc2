//! Text as the words of a command line, in the syntax of GCC's response files.
//!
//! White space separates words, quotes of either kind join them, and a backslash takes the next
//! character as it is. A byte order mark is honoured.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, bail, ensure};

const WORD_LIMIT: usize = 1_000_000;

pub(super) fn check_count(words: usize) -> anyhow::Result<()> {
    ensure!(words <= WORD_LIMIT, "over the limit of {WORD_LIMIT} words");
    Ok(())
}

pub(super) fn decode(bytes: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(String::into_bytes).context("invalid UTF-16")
    };
    match &bytes[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => Ok(rest.to_vec()),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ if bytes.contains(&0) => bail!("the response file is not text"),
        _ => Ok(bytes),
    }
}

pub(super) fn split(text: &[u8]) -> anyhow::Result<Vec<OsString>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    // The quote that is open, and its line.
    let mut quote = None;
    let mut line = 1;
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        line += usize::from(byte == b'\n');
        match (byte, quote) {
            // At the end of a line it only continues the command, as in a shell.
            (b'\\', None) if matches!(bytes.peek(), Some(b'\r' | b'\n') | None) => {}
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (_, Some((open, _))) if byte == open => quote = None,
            (b'"' | b'\'', None) => {
                word.get_or_insert_default();
                quote = Some((byte, line));
            }
            (_, None) if byte.is_ascii_whitespace() => {
                words.extend(word.take());
                check_count(words.len())?;
            }
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if let Some((open, line)) = quote {
        bail!("the {} on line {line} is never closed", char::from(open));
    }
    Ok(words.into_iter().chain(word).map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &[u8]) -> Vec<OsString> {
        split(&decode(text.to_vec()).unwrap()).unwrap()
    }

    #[test]
    fn quotes_and_backslashes_join() {
        let text = b" a.o\t\"b c.o\"\r\n'd\"e'.o f\\ g \\\r\n '' -lm";
        assert_eq!(words(text), ["a.o", "b c.o", "d\"e.o", "f g", "", "-lm"]);
    }

    #[test]
    fn a_byte_order_mark_picks_the_encoding() {
        for text in
            [&b"\xef\xbb\xbf\xc3\xa9 b"[..], b"\xff\xfe\xe9\0 \0b\0", b"\xfe\xff\0\xe9\0 \0b"]
        {
            assert_eq!(words(text), ["é", "b"]);
        }
    }

    #[test]
    fn an_open_quote_is_refused_with_its_line() {
        let error = split(b"a.o\nit's.o\nc.o").unwrap_err();
        assert_eq!(error.to_string(), "the ' on line 2 is never closed");
    }
}
