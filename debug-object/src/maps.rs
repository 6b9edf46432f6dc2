//! The text of Linux's `/proc/PID/maps`, which says where a process has each file.

use std::ops::Range;
use std::path::PathBuf;

use crate::Address;

/// One line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// What is mapped.
    pub range: Range<Address>,
    /// Such as `r-xp`.
    pub permissions: &'a str,
    /// Where in its file it starts.
    pub offset: u64,
    /// Of its file, or zero.
    pub inode: u64,
    /// A path, which need not be UTF-8; a word such as `[stack]`; or nothing.
    pub name: &'a [u8],
}

/// A [`Line`] that owns its text.
#[derive(Clone)]
#[allow(missing_docs, reason = "the fields are those of `Line`")]
pub struct Mapping {
    pub start: Address,
    pub end: Address,
    /// Those of `rwx` that apply.
    pub permissions: String,
    pub offset: u64,
    pub name: PathBuf,
}

/// The lines of `maps`, lowest address first.
pub fn lines(maps: &[u8]) -> impl Iterator<Item = Line<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(parse)
}

fn parse(line: &[u8]) -> Option<Line<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut word = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = word()?.split_once('-')?;
    let (permissions, offset, _device, inode) = (word()?, word()?, word()?, word()?);
    Some(Line {
        range: Address(hex(start)?)..Address(hex(end)?),
        permissions,
        offset: hex(offset)?,
        inode: inode.parse().ok()?,
        name: fields.next().unwrap_or_default().trim_ascii_start(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_be_missing_or_hold_any_bytes() {
        let maps = b"1000-3000 r-xp 0000a000 fe:01 77        /a b/\xff (deleted)\n\
                     3000-4000 rw-p 00000000 00:00 0 \n\
                     cut short\n";
        let [file, anonymous] = lines(maps).collect::<Vec<_>>().try_into().unwrap();
        let (range, name) = (Address(0x1000)..Address(0x3000), &b"/a b/\xff (deleted)"[..]);
        assert_eq!(file, Line { range, permissions: "r-xp", offset: 0xa000, inode: 77, name });
        assert_eq!((anonymous.inode, anonymous.name), (0, &b""[..]));
    }
}
