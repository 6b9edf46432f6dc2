//! `/tmp/perf-PID.map`: a line of `START SIZE NAME` for each function, with hexadecimal numbers.

use std::io::{self, BufRead, Read};

use super::record::Record;

const MAX_LINE: u64 = 64 << 10;

/// Reads whole lines, and returns how many bytes they took. The engine may be writing the next.
///
/// `found` gets `None` for a line that is no record.
pub(super) fn read(
    text: &mut impl BufRead,
    found: &mut dyn FnMut(Option<Record>),
) -> io::Result<u64> {
    let (mut consumed, mut pending) = (0, 0);
    let mut line = Vec::new();
    loop {
        line.clear();
        match text.take(MAX_LINE).read_until(b'\n', &mut line)? {
            0 => return Ok(consumed),
            length => pending += length as u64,
        }
        if !line.ends_with(b"\n") {
            continue;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match fields(line).filter(|_| pending <= MAX_LINE) {
            Some((start, size, name)) => {
                if let Some(record) = Record::new(name, start, size) {
                    found(Some(record));
                }
            }
            None if line.is_empty() => {}
            None => found(None),
        }
        consumed += std::mem::take(&mut pending);
    }
}

fn fields(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    Some((start, size, name))
}

fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let end = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
    let ([b'0', b'x' | b'X', digits @ ..] | digits) = &text[..end];
    let number = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    Some((number, text[end..].trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(text: &str) -> (Vec<String>, u64) {
        let mut seen = Vec::new();
        let show = |it: Record| format!("{}+{} {}", it.code.start, it.size(), it.name);
        let consumed = read(&mut text.as_bytes(), &mut |it| seen.push(it.map_or("?".into(), show)));
        (seen, consumed.unwrap())
    }

    #[test]
    fn lines_are_read_as_engines_and_editors_write_them() {
        let text =
            "\u{feff}10 a JS:*a b.js:1\r\n\n0x0020\t 0X0F  int C.f(int)\n30 0 stub\n40 1\nx\n";
        let (seen, consumed) = outcome(text);
        assert_eq!(seen, ["0x10+10 JS:*a b.js:1", "0x20+15 int C.f(int)", "0x40+1 jit_40", "?"]);
        assert_eq!(consumed, text.len() as u64);
    }

    #[test]
    fn a_half_written_line_is_left_for_later() {
        assert_eq!(outcome("10 1 a\n20 1 ha"), (vec!["0x10+1 a".into()], 7));
    }

    #[test]
    fn an_overlong_line_costs_only_itself() {
        let text = format!("10 1 {}20 1 inner\n30 1 b\n", "a".repeat(MAX_LINE as usize - 5));
        assert_eq!(outcome(&text).0, ["?", "0x30+1 b"]);
    }
}
