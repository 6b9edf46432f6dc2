//! What is in a file, told by its bytes and never by its name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::slice;
use std::sync::Arc;

use jitscope_linker::error::FileDefect;
use jitscope_linker::input::{Archive, Blob, Format, Part, SharedObject, identify};

use super::file;
use super::script::{self, IncludeStack};
use super::search::Search;
use crate::error::Result;

#[derive(Clone)]
pub(super) enum Contents {
    One(Part),
    Script(Arc<[Part]>),
}

impl Contents {
    pub(super) fn parts(&self) -> &[Part] {
        match self {
            Self::One(part) => slice::from_ref(part),
            Self::Script(parts) => parts,
        }
    }

    pub(super) fn open<'s>(
        search: &dyn Fn() -> &'s Search,
        path: &Path,
        folders: &[PathBuf],
        includes: &mut IncludeStack,
    ) -> Result<Self> {
        let blob = file::read(path)?;
        let format = identify(blob.bytes()).map_err(|defect| defect.in_file(&blob))?;
        let Format::Text = format else { return Ok(Self::One(part(blob, format, Some(path))?)) };
        let mut parts = Vec::new();
        for file in script::files(search(), &blob, path, folders, includes)? {
            parts.extend_from_slice(Self::open(search, &file, folders, includes)?.parts());
        }
        includes.leave();
        Ok(Self::Script(parts.into()))
    }

    pub(super) fn in_memory(blob: Blob) -> Result<Self> {
        let format = identify(blob.bytes()).map_err(|defect| defect.in_file(&blob))?;
        part(blob, format, None).map(Self::One)
    }
}

fn part(blob: Blob, format: Format, path: Option<&Path>) -> Result<Part> {
    Ok(match (format, path) {
        (Format::Object(_), _) => Part::Object(blob),
        (Format::Archive, _) => {
            let folder = path.and_then(Path::parent).map(Path::to_owned).unwrap_or_default();
            let fetch = move |member: &[u8]| file::read(&folder.join(OsStr::from_bytes(member)));
            Part::Archive(Arc::new(Archive::parse(blob, Box::new(fetch))?))
        }
        (Format::Shared(cpu), Some(path)) => {
            let unreadable = |error| FileDefect::Unreadable(error).in_file(&blob);
            let path = path::absolute(path).map_err(unreadable)?;
            Part::Shared(Arc::new(SharedObject::parse(blob, path, cpu)?))
        }
        (Format::Shared(_), None) => return Err(FileDefect::SharedInMemory.in_file(blob).into()),
        (Format::Text, _) => return Err(FileDefect::Unknown.in_file(blob).into()),
    })
}
