//! Thread-local storage, borrowed from glibc.
//!
//! Only the dynamic loader can give every thread, running or yet to come, a copy of a variable. So
//! a link's variables are dressed up as a tiny shared library with no code: a `PT_TLS` segment,
//! and one dynamic relocation for each GOT entry that the link needs. The loader fills those in,
//! and the controller copies the answers into the real GOT. All four TLS models and descriptors
//! work this way, for the link's own variables, earlier links' and the host's.

mod library;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use jitscope_rpc_schema::{AllocationId, Extent, TlsAccess, TlsBlock, TlsImage, TlsQuery};
use library::{ANSWERS, Question};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::arch;
use crate::error::RequestError;
use crate::loader::Library;
use crate::native::Trust;

/// Keeps a link's thread-local variables in being, and its descriptors valid.
pub(crate) struct Storage {
    _library: Library,
    /// Debuggers open the library by its path under `/proc`.
    _file: Memfd,
}

/// A program may close descriptors that it did not open, and the number is then no longer ours.
struct Memfd {
    file: Option<File>,
    /// Its device and inode.
    identity: (u64, u64),
}

fn identify(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|it| (it.dev(), it.ino()))
}

impl Drop for Memfd {
    fn drop(&mut self) {
        let lost = self.file.take_if(|file| identify(file).ok() != Some(self.identity));
        std::mem::forget(lost);
    }
}

/// What the loader said.
#[derive(Default)]
pub(crate) struct Answers {
    pub(crate) queries: Vec<Option<[u64; 2]>>,
    pub(crate) fixed_offset: Option<i64>,
}

/// Sets up `image` and answers `queries`.
pub(crate) fn load(
    trust: Trust,
    own: AllocationId,
    image: Option<&TlsImage>,
    queries: &[TlsQuery],
) -> Result<(Storage, Answers), RequestError> {
    let name = |block: &TlsBlock| match block {
        TlsBlock::Own => block_name(own),
        TlsBlock::Earlier(allocation) => block_name(*allocation),
        TlsBlock::Host(name) => name.to_vec(),
    };
    // Each query gets a second question, whose module number is zero if there is no such variable.
    let mut questions: Vec<_> = queries
        .iter()
        .flat_map(|query| [query.access, TlsAccess::Dynamic].map(|access| (query, access)))
        .map(|(query, access)| Question { name: name(&query.block), offset: query.offset, access })
        .collect();
    // A descriptor makes glibc give the block a fixed offset if it has room to spare.
    questions.push(Question { name: block_name(own), offset: 0, access: TlsAccess::Descriptor });

    let bytes = library::write(&block_name(own), image, &questions);
    let (file, path) = publish(trust, &bytes)
        .map_err(|error| RequestError::Tls(format!("memfd in /proc: {error}")))?;
    let library = Library::open(trust, path.as_bytes()).map_err(|reason| {
        if !reason.contains("static TLS") {
            return RequestError::Tls(reason);
        }
        let wanted = match (image.map(|image| image.extent), reason.split_once(": ")) {
            (Some(Extent { size, align }), Some((file, _))) if file == path => {
                format!("this link's {size} bytes, aligned to {align}")
            }
            (_, Some((file, _))) if !file.starts_with("/proc/") => format!("those of {file}"),
            _ => "those of an earlier module".into(),
        };
        RequestError::StaticTls { wanted }
    })?;

    let words = library.pairs(trust, ANSWERS, questions.len()).unwrap_or_default();
    let (pairs, last) = words.as_chunks();
    let answers = Answers {
        queries: pairs
            .iter()
            .map(|&[answer, [module, _]]| (module != 0).then_some(answer))
            .collect(),
        fixed_offset: last.first().copied().and_then(arch::fixed_tls_offset),
    };
    Ok((Storage { _library: library, _file: file }, answers))
}

/// The symbol at the start of a link's block, by which later links find it.
fn block_name(allocation: AllocationId) -> Vec<u8> {
    format!("__jitscope_tls_{}", allocation.0).into_bytes()
}

/// Puts `bytes` in a file with a path that means the same to a debugger, so not `/proc/self`.
fn publish(trust: Trust, bytes: &[u8]) -> io::Result<(Memfd, String)> {
    let mut file = File::from(memfd_create("jitscope-tls", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    let process = fs::read_link("/proc/self")?;
    let mut path = format!("/proc/{}/fd/{}", process.display(), file.as_raw_fd());
    // The loader goes by name, and keeps a closed library for as long as another refers to it.
    while Library::if_loaded(trust, path.as_bytes()).is_some() {
        path = path.replacen("/fd/", "/fd/./", 1);
    }
    Ok((Memfd { identity: identify(&file)?, file: Some(file) }, path))
}
