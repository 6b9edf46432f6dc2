//! HotSpot's code cache, as a source of names and lines.
//!
//! The JVM writes a perf map only when `jcmd` asks, which is too late at a crash. But libjvm.so
//! describes its own types, so the same list can be read from its memory.
//!
//! ```text
//! cache                       what has changed since the last look
//! layout                      a blob as a function
//! heap, blob, method, lines   HotSpot's objects, each by the offsets that this build gives it
//! unwind                      the sizes of frames, where there are no frame pointers
//! tables                      those offsets
//! ```

mod blob;
mod cache;
#[cfg(feature = "fuzzing")]
mod fuzz;
mod heap;
mod layout;
mod lines;
mod method;
mod object;
mod signature;
mod tables;
mod unwind;

use std::ops::Range;
use std::path::PathBuf;

use jitscope_debug_object::Address;
use jitscope_gpu::input::ReadError;

use self::cache::{Cache, Changes};
#[cfg(feature = "fuzzing")]
pub(crate) use self::fuzz::fuzz;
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
    pub(super) fn changes(&mut self, program: &dyn Program) -> Result<Changes, ReadError> {
        if let Stage::Loaded(exports) = &self.stage {
            let tables = Tables::read(program, exports).transpose();
            match tables.map(|tables| Layout::new(program, &tables?)) {
                Some(Ok(layout)) => self.stage = Stage::Running(Cache::new(layout).into()),
                Some(Err(error)) => self.stage = Stage::Unreadable(Some(error)),
                None => {}
            }
        }
        match &mut self.stage {
            Stage::Running(cache) => Ok(cache.changes(program)),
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
