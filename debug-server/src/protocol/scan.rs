//! The small pieces that packets are made of. Each method gives `None` if its piece is malformed.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use jitscope_debug_target::{Address, Pid, Threads, Tid};

/// Undoes the escapes of binary data. `None` if it ends in the middle of one.
pub(crate) fn unescape(escaped: &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (escaped.iter(), Vec::with_capacity(escaped.len()));
    while let Some(&byte) = rest.next() {
        bytes.push(if byte == b'}' { rest.next()? ^ 0x20 } else { byte });
    }
    Some(bytes)
}

/// The unread part of a packet.
pub(super) struct Scanner<'a>(pub(super) &'a [u8]);

impl<'a> Scanner<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Passes over `text` if it comes next.
    pub(super) fn skip(&mut self, text: &str) -> bool {
        self.0.strip_prefix(text.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    pub(super) fn expect(&mut self, text: &str) -> Option<&mut Self> {
        self.skip(text).then_some(self)
    }

    pub(super) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn span(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take_while(|byte| belongs(byte)).count();
        self.0.split_off(..length).unwrap_or_default()
    }

    /// Text up to any of `ends`, or to the end.
    pub(super) fn until(&mut self, ends: &str) -> Option<&'a str> {
        str::from_utf8(self.span(|byte| !ends.as_bytes().contains(byte))).ok()
    }

    pub(super) fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// A number in hex.
    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let digits = str::from_utf8(self.span(u8::is_ascii_hexdigit)).ok()?;
        u64::from_str_radix(digits, 16).ok()?.try_into().ok()
    }

    pub(super) fn decimal<T: std::str::FromStr>(&mut self) -> Option<T> {
        str::from_utf8(self.span(u8::is_ascii_digit)).ok()?.parse().ok()
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        self.number::<u64>().map(|value| value != 0)
    }

    pub(super) fn address(&mut self) -> Option<Address> {
        self.number().map(Address)
    }

    pub(super) fn pid(&mut self) -> Option<Pid> {
        self.number().map(Pid)
    }

    /// Bytes as pairs of hex digits.
    pub(super) fn hex(&mut self) -> Option<Vec<u8>> {
        let (pairs, odd) = self.span(u8::is_ascii_hexdigit).as_chunks();
        let value = |digit: u8| (digit & 15) + 9 * (digit >> 6);
        odd.is_empty()
            .then(|| pairs.iter().map(|&[high, low]| value(high) << 4 | value(low)).collect())
    }

    pub(super) fn hex_string(&mut self) -> Option<OsString> {
        self.hex().map(OsString::from_vec)
    }

    pub(super) fn path(&mut self) -> Option<PathBuf> {
        self.hex_string().map(PathBuf::from)
    }

    /// The rest, as escaped binary data.
    pub(super) fn binary(&mut self) -> Option<Vec<u8>> {
        unescape(self.rest())
    }

    /// `TID`, `pPID` or `pPID.TID`, where 0 is "any" and -1 is "all".
    pub(super) fn threads(&mut self) -> Option<Threads> {
        let id = |this: &mut Self| {
            let is_all = this.skip("-1") || this.skip("ffffffffffffffff");
            if is_all { Some(None) } else { this.number().map(|id: i32| (id != 0).then_some(id)) }
        };
        if !self.skip("p") {
            return Some(Threads { pid: None, tid: id(self)?.map(Tid) });
        }
        let pid = id(self)?.map(Pid);
        Some(Threads { pid, tid: if self.skip(".") { id(self)?.map(Tid) } else { None } })
    }

    /// The `;thread:TID;` with which lldb names a thread without selecting it first.
    pub(super) fn thread_suffix(&mut self) -> Option<Option<Threads>> {
        let thread = if self.skip(";thread:") { Some(self.threads()?) } else { None };
        self.skip(";");
        Some(thread)
    }

    /// Items up to the end of the packet, each followed by a semicolon except perhaps the last.
    pub(super) fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.is_empty() {
            items.push(item(self)?);
            (self.skip(";") || self.is_empty()).then_some(())?;
        }
        Some(items)
    }
}
