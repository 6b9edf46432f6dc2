//! The list of loaded code objects that ROCm's runtime keeps for debuggers.
//!
//! `_amdgpu_r_debug` copies the dynamic linker's `r_debug`: a list of `link_map`s, a state, and
//! the address of a function that is called before and after each change. In place of a path each
//! entry has a URI, which names a range of a file or of the program's memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::findings::Findings;
use super::origin::{Origin, Source, Stored};
pub use crate::process::r_debug::LinkMap;
use crate::process::r_debug::RDebug;
use crate::process::{Program, list};

pub const R_DEBUG: &str = "_amdgpu_r_debug";

impl LinkMap {
    /// Copies the code object that the entry names.
    pub fn source(&self, program: &dyn Program, budget: &mut Budget) -> Source {
        let (uri, bytes) = match (program as &dyn Memory).c_string(self.name, budget) {
            Ok(uri) => {
                let bytes = Uri::parse(&uri).and_then(|uri| uri.fetch(program, budget));
                (String::from_utf8_lossy(&uri).into_owned(), bytes)
            }
            Err(error) => (format!("the URI at {}", self.name), Err(error)),
        };
        Source {
            origin: Origin::Rocm { uri },
            bias: Some(self.bias),
            bytes: bytes.map(Stored::Copied),
        }
    }
}

/// Adds every code object on the list at `address` to `findings`.
pub fn collect(
    program: &dyn Program,
    address: Address,
    budget: &mut Budget,
    findings: &mut Findings,
) {
    let place = format!("ROCm's list at {address}");
    let walk = match RDebug::read(program, address) {
        Ok(r_debug) => list::walk::<LinkMap>(program, r_debug.first),
        Err(error) => return findings.problem(&place, &error),
    };
    for error in &walk.faults {
        findings.problem(&place, error);
    }
    for (_, entry) in walk.entries {
        findings.unpack(&entry.source(program, budget), budget);
    }
}

/// Where a code object's bytes are.
#[derive(Debug, PartialEq, Eq)]
pub enum Uri {
    File {
        path: PathBuf,
        offset: u64,
        size: Option<u64>,
    },
    /// The URI's process id is ignored: a forked child inherits the parent's URIs.
    Memory {
        address: Address,
        size: u64,
    },
}

impl Uri {
    pub fn parse(uri: &[u8]) -> Result<Self, ReadError> {
        let mut parts = uri.splitn(2, |byte| b"#?".contains(byte));
        let (place, parameters) = (parts.next().unwrap_or_default(), parts.next());
        let (mut offset, mut size) = (None, None);
        for parameter in parameters.unwrap_or_default().split(|&byte| byte == b'&') {
            if let Some(number) = parameter.strip_prefix(b"offset=") {
                offset =
                    Some(c_literal(number).ok_or_else(|| malformed("its offset is no number"))?);
            } else if let Some(number) = parameter.strip_prefix(b"size=") {
                size = Some(c_literal(number).ok_or_else(|| malformed("its size is no number"))?);
            }
        }
        if let Some(path) = place.strip_prefix(b"file://") {
            let path = percent_decode(path).ok_or_else(|| malformed("it has a stray `%`"))?;
            Ok(Self::File { path, offset: offset.unwrap_or(0), size })
        } else if place.starts_with(b"memory://") {
            let range =
                offset.zip(size).ok_or_else(|| malformed("it lacks an offset or a size"))?;
            Ok(Self::Memory { address: Address(range.0), size: range.1 })
        } else {
            Err(malformed("it starts with neither file:// nor memory://"))
        }
    }

    fn fetch(&self, program: &dyn Program, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        match *self {
            Self::Memory { address, size } => (program as &dyn Memory).copy(address, size, budget),
            Self::File { ref path, offset, size } => {
                let file = program.open(path)?;
                let rest = file.metadata()?.len().saturating_sub(offset);
                let size = size.filter(|&size| size > 0).unwrap_or(rest);
                if size > rest {
                    return Err(ReadError::Not("a range that lies within its file"));
                }
                (&file as &dyn Memory).copy(Address(offset), size, budget)
            }
        }
    }
}

fn malformed(cause: &str) -> ReadError {
    ReadError::other(format!("the URI is malformed: {cause}"))
}

fn c_literal(text: &[u8]) -> Option<u64> {
    let (digits, radix) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (digits, 16),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn percent_decode(text: &[u8]) -> Option<PathBuf> {
    let mut pieces = text.split(|&byte| byte == b'%');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        path.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?);
        path.extend_from_slice(rest);
    }
    Some(OsStr::from_bytes(&path).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_uri_are_read() {
        let file = |path: &str, offset, size| Uri::File { path: path.into(), offset, size };
        for (text, uri) in [
            ("file:///a%20b%23.so", file("/a b#.so", 0, None)),
            ("file:///a#offset=0x10&size=010", file("/a", 16, Some(8))),
            ("file:///a?size=10&future=1&offset=0", file("/a", 0, Some(10))),
            ("memory://7#offset=0X1f&size=3", Uri::Memory { address: Address(31), size: 3 }),
        ] {
            assert_eq!(Uri::parse(text.as_bytes()).unwrap(), uri);
        }
    }

    #[test]
    fn a_malformed_uri_names_its_fault() {
        for (text, cause) in [
            ("file:///a%2", "stray"),
            ("file:///a#offset=09", "offset is no number"),
            ("file:///a#size=99999999999999999999", "size is no number"),
            ("memory://7#offset=1", "lacks"),
            ("ftp://a", "neither"),
        ] {
            let message = Uri::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
