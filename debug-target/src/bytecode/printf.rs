//! The formatting behind `set dprintf-style agent`. The format arrives as the user typed it, with
//! its backslashes, and every argument is an integer.

use super::Context;
use crate::ids::Address;

/// The longest string that is read, and the widest field.
const LIMIT: usize = 4096;

pub(super) fn format(
    format: &[u8],
    arguments: &[u64],
    context: &mut dyn Context,
) -> Option<Vec<u8>> {
    let (mut rest, mut arguments, mut text) = (format, arguments.iter(), Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'\\' => text.push(escape(*rest.split_off_first()?)),
            b'%' if rest.starts_with(b"%") => text.push(*rest.split_off_first()?),
            b'%' => text.extend(Conversion::parse(&mut rest)?.apply(*arguments.next()?, context)?),
            _ => text.push(byte),
        }
    }
    Some(text)
}

fn escape(letter: u8) -> u8 {
    let known = b"abefnrtv".iter().position(|&known| known == letter);
    known.map_or(letter, |index| b"\x07\x08\x1b\x0c\n\r\t\x0b"[index])
}

struct Conversion<'a> {
    flags: &'a [u8],
    width: usize,
    precision: Option<usize>,
    /// How many high bits of the argument to ignore.
    spare_bits: u32,
    letter: u8,
}

impl<'a> Conversion<'a> {
    fn parse(rest: &mut &'a [u8]) -> Option<Self> {
        let mut span = |set: &[u8]| {
            let length = rest.iter().take_while(|byte| set.contains(byte)).count();
            rest.split_off(..length).unwrap_or_default()
        };
        let number = |digits: &[u8]| {
            digits.iter().fold(0, |value, digit| LIMIT.min(value * 10 + usize::from(digit - b'0')))
        };
        let flags = span(b"-+ #0");
        let width = number(span(b"0123456789"));
        let precision = (!span(b".").is_empty()).then(|| number(span(b"0123456789")));
        let spare_bits = match span(b"hlzjt") {
            b"hh" => 56,
            b"h" => 48,
            b"" => 32,
            _ => 0,
        };
        Some(Self { flags, width, precision, spare_bits, letter: *rest.split_off_first()? })
    }

    fn apply(&self, argument: u64, context: &mut dyn Context) -> Option<Vec<u8>> {
        let has = |flag| self.flags.contains(&flag);
        let unsigned = argument << self.spare_bits >> self.spare_bits;
        let signed = argument.cast_signed() << self.spare_bits >> self.spare_bits;
        let marked = |mark| if has(b'#') && unsigned != 0 { mark } else { "" };
        let (prefix, digits) = match self.letter {
            b'c' => return Some(self.pad(vec![argument as u8])),
            b's' => {
                let mut bytes = vec![0; self.precision.unwrap_or(LIMIT)];
                let length = context.read(Address(argument), &mut bytes);
                bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(length));
                return Some(self.pad(bytes));
            }
            b'd' | b'i' => {
                let signs = [(signed < 0, "-"), (has(b'+'), "+"), (has(b' '), " ")];
                let sign = signs.into_iter().find(|sign| sign.0).map_or("", |sign| sign.1);
                (sign, signed.unsigned_abs().to_string())
            }
            b'u' => ("", unsigned.to_string()),
            b'o' => (marked("0"), format!("{unsigned:o}")),
            b'x' => (marked("0x"), format!("{unsigned:x}")),
            b'X' => (marked("0X"), format!("{unsigned:X}")),
            b'p' => ("0x", format!("{argument:x}")),
            _ => return None,
        };
        let filled =
            if has(b'0') && !has(b'-') { self.width.saturating_sub(prefix.len()) } else { 0 };
        let length = self.precision.unwrap_or(filled);
        Some(self.pad(format!("{prefix}{digits:0>length$}").into_bytes()))
    }

    fn pad(&self, text: Vec<u8>) -> Vec<u8> {
        let spaces = vec![b' '; self.width.saturating_sub(text.len())];
        if self.flags.contains(&b'-') { [text, spaces] } else { [spaces, text] }.concat()
    }
}
