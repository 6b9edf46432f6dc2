//! Thread-local storage, borrowed from glibc.
//!
//! Only the dynamic loader can give every thread, running or yet to come, a copy of a variable. So
//! a link's variables are dressed up as a tiny shared library with no code: a `PT_TLS` segment,
//! and one dynamic relocation for each GOT entry that the link needs. The loader fills those in,
//! and the controller copies the answers into the real GOT. All four TLS models and descriptors
//! work this way, for the link's own variables, earlier links' and the host's.

use jitscope_debug_object::SharedLibrary;
use jitscope_rpc_schema::{AllocationId, ExecutorAddr, TlsAccess, TlsBlock, TlsImage, TlsQuery};
use object::elf;

use crate::arch;
use crate::error::RequestError;
use crate::loader::Library;
use crate::memory::page_size;
use crate::memory_file::MemoryFile;
use crate::native::Trust;

/// The symbol for the array that gets two words for each [`Question`].
const ANSWERS: &[u8] = b"__jitscope_tls_answers";
const ANSWER_SIZE: u64 = 16;

/// Keeps a link's thread-local variables in being, and its descriptors valid.
pub(crate) struct Storage {
    _library: Library,
}

/// A link's own thread-local variables.
pub(crate) struct Block<'a> {
    pub(crate) image: TlsImage,
    /// Those that libraries may name, with their offsets.
    pub(crate) exports: Vec<(&'a [u8], u64)>,
    /// Whether it must have a fixed offset even if the code could do without.
    pub(crate) is_static: bool,
}

/// What the loader said.
#[derive(Default)]
pub(crate) struct Answers {
    pub(crate) queries: Vec<Option<[u64; 2]>>,
    pub(crate) fixed_offset: Option<i64>,
}

/// Asks the loader how to reach `offset` bytes past the thread-local symbol `name`.
struct Question {
    name: Vec<u8>,
    offset: u64,
    access: TlsAccess,
}

/// Sets up `block` and answers `queries`.
pub(crate) fn load(
    trust: Trust,
    own: AllocationId,
    block: Option<&Block<'_>>,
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
    let about_own = |access| Question { name: block_name(own), offset: 0, access };
    questions.extend(block.filter(|it| it.is_static).map(|_| about_own(TlsAccess::Static)));
    // A descriptor makes glibc give the block a fixed offset if it has room to spare.
    questions.push(about_own(TlsAccess::Descriptor));

    let file = MemoryFile::numbered(&library(own, block, &questions))
        .map_err(|error| RequestError::Tls(format!("memfd in /proc: {error}")))?;
    let library = Library::open(trust, file.path.as_bytes()).map_err(|reason| {
        let own = block.filter(|_| reason.starts_with(&file.path)).map(|it| it.image.extent);
        RequestError::static_tls(&reason, own).unwrap_or(RequestError::Tls(reason))
    })?;

    let (start, words) = library.pairs(trust, ANSWERS, questions.len()).unwrap_or_default();
    let answer = |((query, [answer, [module, _]]), index): ((&TlsQuery, &[[u64; 2]; 2]), u64)| {
        (*module != 0).then(|| match query.access {
            TlsAccess::Descriptor => {
                arch::guard_descriptor(ExecutorAddr(start + 2 * index * ANSWER_SIZE), *answer)
            }
            _ => *answer,
        })
    };
    let answers = Answers {
        queries: queries.iter().zip(words.as_chunks().0).zip(0..).map(answer).collect(),
        fixed_offset: words.last().copied().and_then(arch::fixed_tls_offset),
    };
    // The mapping keeps the file's bytes, so a link need not hold a descriptor.
    library.forget_path();
    Ok((Storage { _library: library }, answers))
}

fn library(own: AllocationId, block: Option<&Block<'_>>, questions: &[Question]) -> Vec<u8> {
    let mut library = SharedLibrary::new(page_size());
    let answers = library.append(8, &vec![[0u64; 2]; questions.len()]);
    library.symbol(ANSWERS, elf::STT_OBJECT, Some(answers));
    if let Some(Block { image, exports, .. }) = block {
        library.thread_locals(image.extent.size, image.extent.align, &image.bytes);
        library.symbol(&block_name(own), elf::STT_TLS, Some(0));
        for &(name, offset) in exports {
            library.symbol(name, elf::STT_TLS, Some(offset));
        }
    }
    for (index, question) in (0..).zip(questions) {
        let symbol = library.symbol(&question.name, elf::STT_TLS, None);
        for (word, &kind) in (0..).zip(arch::tls_relocations(question.access)) {
            let at = answers + index * ANSWER_SIZE + word * 8;
            library.relocate(at, kind, symbol, question.offset);
        }
    }
    library.finish()
}

/// The symbol at the start of a link's block, by which later links find it.
fn block_name(allocation: AllocationId) -> Vec<u8> {
    format!("__jitscope_tls_{}", allocation.0).into_bytes()
}
