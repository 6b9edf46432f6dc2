//! The GPU code in a file on disk: a lone image, containers, a host file, or an archive of any.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use jitscope_gpu::container;
use jitscope_gpu::container::{Run, Span, Store, host};
use jitscope_gpu::input::{Budget, ReadError, open_regular};
use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, ReadCache, archive};

use super::findings::Findings;
use super::origin::Origin;

const HEAD: u64 = size_of::<FileHeader64<LE>>() as u64;

/// Adds every image in `file` to `findings`.
pub(crate) fn collect(
    file: File,
    path: &Path,
    budget: &mut Budget,
    findings: &mut Findings,
) -> Result<(), ReadError> {
    let (store, span) = open(file)?;
    let head = store.head(&span, HEAD)?;
    let mut reader = Reader { budget, findings };
    if head.starts_with(&archive::MAGIC) || head.starts_with(&archive::THIN_MAGIC) {
        reader.archive(&store, &span, path)
    } else {
        reader.object(&store, span, &path.to_string_lossy())
    }
}

fn open(file: File) -> Result<(Arc<Store<File>>, Span), ReadError> {
    let span = 0..file.metadata()?.len();
    Ok((Arc::new(Store::new(file)), span))
}

pub(super) fn is_for_host(header: &FileHeader64<LE>) -> bool {
    ![elf::EM_AMDGPU, elf::EM_CUDA].contains(&header.e_machine(LE))
}

struct Reader<'a> {
    budget: &'a mut Budget,
    findings: &'a mut Findings,
}

impl Reader<'_> {
    fn object(
        &mut self,
        store: &Arc<Store<File>>,
        span: Span,
        name: &str,
    ) -> Result<(), ReadError> {
        let origin = |section| Origin::File { file: name.to_owned(), section };
        if !FileHeader64::parse(&*store.head(&span, HEAD)?).is_ok_and(is_for_host) {
            self.findings.unpack_file(store, Run::new(span, None), &origin(None), self.budget);
            return Ok(());
        }
        for section in host::sections(&store.memory, &span)? {
            let origin = origin(Some(section.name));
            match section.span.map(|span| Run::new(span, section.label)) {
                Ok(run) => self.findings.unpack_file(store, run, &origin, self.budget),
                Err(error) => self.findings.problem(&origin, &error),
            }
        }
        Ok(())
    }

    fn archive(
        &mut self,
        store: &Arc<Store<File>>,
        whole: &Span,
        path: &Path,
    ) -> Result<(), ReadError> {
        let data = &ReadCache::new(&store.memory);
        let damaged = |error: object::Error| ReadError::other(format!("bad archive: {error}"));
        for member in ArchiveFile::parse(data).map_err(damaged)?.members() {
            let member = member.map_err(damaged)?;
            let own_name = Path::new(OsStr::from_bytes(member.name()));
            let name = format!("{}({})", path.display(), own_name.display());
            let (start, size) = member.file_range();
            let place = if member.is_thin() {
                let file = open_regular(&path.parent().unwrap_or(path).join(own_name));
                file.map_err(ReadError::from).and_then(open)
            } else {
                let end = start.checked_add(size).filter(|&end| end <= whole.end);
                end.map(|end| (Arc::clone(store), start..end))
                    .ok_or(ReadError::Truncated("the archive"))
            };
            if let Err(error) = place.and_then(|(store, span)| self.member(&store, span, &name)) {
                self.findings.problem(&name, &error);
            }
        }
        Ok(())
    }

    /// An archive may hold anything, so what is not recognised is passed over.
    fn member(
        &mut self,
        store: &Arc<Store<File>>,
        span: Span,
        name: &str,
    ) -> Result<(), ReadError> {
        let head = store.head(&span, HEAD)?;
        let is_known = FileHeader64::<LE>::parse(&*head).is_ok() || container::is_container(&head);
        if is_known { self.object(store, span, name) } else { Ok(()) }
    }
}
