//! HotSpot's code cache, as a source of names and lines.
//!
//! The JVM writes a perf map only when `jcmd` asks, which is too late at a crash. But libjvm.so
//! describes its own types, so the same list can be read from its memory.
//!
//! ```text
//! cache                       what has changed since the last look
//! layout                      a blob as a function
//! heap, blob, method, lines   HotSpot's objects, each by the offsets that this build gives it
//! tables                      those offsets
//! ```

mod blob;
mod cache;
mod heap;
mod layout;
mod lines;
mod method;
mod object;
mod signature;
mod tables;

use std::ops::Range;
use std::path::PathBuf;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Memory, ReadError};

use self::cache::{Cache, Changes};
pub(super) use self::layout::Function;
use self::layout::Layout;
pub(super) use self::lines::Row;
use self::tables::{Exports, Tables};
use crate::process::{FileMapping, LoadedFile, Program};

const LIBRARY: &str = "libjvm.so";

pub(super) struct Jvm {
    pub(super) library: PathBuf,
    stage: Stage,
}

enum Stage {
    /// The library is loaded, but its constructors may not have run.
    Loaded(Exports),
    Running(Box<Cache>),
    /// The reason, until it has been given.
    Unreadable(Option<ReadError>),
}

impl Jvm {
    pub(super) fn find(program: &dyn Program, mappings: &[FileMapping]) -> Option<Self> {
        let indices = 0..mappings.len();
        indices.filter(|&at| mappings[at].original_path().ends_with(LIBRARY)).find_map(|index| {
            let stage = match LoadedFile::read(program, mappings, index, &Exports::names()) {
                Ok(file) => Stage::Loaded(Exports::find(|name| file.as_ref()?.symbol(name))?),
                Err(error) => Stage::Unreadable(Some(error)),
            };
            Some(Self { library: mappings[index].original_path().into(), stage })
        })
    }

    /// An error is given once, and nothing is read after it.
    pub(super) fn changes(&mut self, memory: &dyn Memory) -> Result<Changes, ReadError> {
        if let Stage::Loaded(exports) = &self.stage {
            let tables = Tables::read(memory, exports).transpose();
            match tables.map(|tables| Layout::new(memory, &tables?)) {
                Some(Ok(layout)) => self.stage = Stage::Running(Cache::new(layout).into()),
                Some(Err(error)) => self.stage = Stage::Unreadable(Some(error)),
                None => {}
            }
        }
        match &mut self.stage {
            Stage::Running(cache) => Ok(cache.changes(memory)),
            Stage::Unreadable(error) => error.take().map_or(Ok(Changes::default()), Err),
            Stage::Loaded(_) => Ok(Changes::default()),
        }
    }

    /// The memory in which the last look found every function.
    pub(super) fn code_cache(&self) -> Vec<Range<Address>> {
        match &self.stage {
            Stage::Running(cache) => cache.ranges().collect(),
            Stage::Loaded(_) | Stage::Unreadable(_) => Vec::new(),
        }
    }
}
