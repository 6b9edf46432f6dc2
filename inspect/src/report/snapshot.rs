//! The images of a subject at one moment.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jitscope_gpu::input::{Budget, Escaped, ReadError, open_regular};

use super::listing::{self, Format};
use super::lookup::{Lookup, Lookups};
use crate::error::Error;
use crate::process::{Pid, Process};
use crate::sources::{Findings, Image, merge, scan};

/// How often a live process is read before its problems are believed.
const ATTEMPTS: usize = 5;

/// What to inspect.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A live process. It is not stopped.
    Process(i32),
    /// A CUDA core, or a core file whose program and libraries are still where they were.
    Core(PathBuf),
    /// An image, a container of GPU code, or a program or library with such containers in it.
    File(PathBuf),
}

/// The JIT entries and GPU code objects of a [`Subject`].
///
/// What was in memory is copied. GPU code in a file stays there, and the file stays open.
pub struct Snapshot {
    findings: Findings,
    size_limit: u64,
}

impl Snapshot {
    pub fn new(findings: Findings, size_limit: u64) -> Self {
        Self { findings, size_limit }
    }

    /// Reads `subject`, holding at most `size_limit` bytes of it at once.
    pub fn take(subject: &Subject, size_limit: u64) -> Result<Self, Error> {
        let budget = &mut Budget::new(size_limit);
        let findings = match subject {
            Subject::Process(pid) => of_process(*pid, size_limit)?,
            Subject::Core(path) => of_file(path, |file| scan::core(file, path, budget))?,
            Subject::File(path) => {
                let findings = of_file(path, |file| scan::file(file, path, budget))?;
                if findings.is_empty() && findings.problems.len() > findings.opaque {
                    return Err(Error::Unreadable(
                        Escaped(findings.problems.join("; ")).to_string(),
                    ));
                }
                findings
            }
        };
        Ok(Self { findings, size_limit })
    }

    /// Every image, with its functions. For a CUDA core, the crash.
    pub fn listing(&self, format: Format) -> String {
        match format {
            Format::Text if self.findings.is_empty() && !self.is_partial() => {
                "no JIT entries or GPU code objects\n".to_owned()
            }
            _ => listing::write(&self.findings, format),
        }
    }

    /// A line of text for each thing that could not be read. JSON output includes them.
    pub fn warnings(&self) -> String {
        listing::warnings(&self.findings)
    }

    /// Whether sound code was left out, for the size limit or for its form, or a CUDA core is damaged.
    /// The warnings say which.
    pub fn is_partial(&self) -> bool {
        let Findings { is_over_limit, opaque, crash, .. } = &self.findings;
        *is_over_limit || *opaque > 0 || crash.as_ref().is_some_and(|crash| crash.partial)
    }

    /// The function, file and line at `address`.
    pub fn lookup(&self, address: u64, format: Format) -> Lookup {
        self.lookups().answer(address, format)
    }

    /// For many addresses, so that each image is parsed once.
    pub fn lookups(&self) -> Lookups<'_> {
        Lookups::new(&self.findings, self.size_limit)
    }

    /// Writes all the JIT code as one ELF file, and returns a warning for each image left out.
    /// The file is replaced whole or not at all.
    pub fn merge(&self, path: &Path) -> Result<String, Error> {
        let (elf, problems) = merge::all(&self.findings);
        let left_out = Findings { problems, ..Findings::default() };
        let elf = elf.map_err(|error| {
            let causes = [&self.findings.problems[..], &left_out.problems, &[error.to_string()]];
            Error::Unreadable(Escaped(causes.concat().join("; ")).to_string())
        })?;
        replace(path, elf.bytes()).map_err(|cause| Error::Write { path: path.into(), cause })?;
        Ok(listing::warnings(&left_out))
    }

    /// Writes each image to `folder` under its number in the listing, and returns the paths.
    /// No file is replaced, and after a failure none is left behind.
    pub fn extract(&self, folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let mut written = Vec::new();
        for (id, image) in self.findings.numbered() {
            match extract(folder, id, image) {
                Ok(path) => written.push(path),
                Err(error) => {
                    // The first error is the one to report.
                    let _ = written.iter().try_for_each(fs::remove_file);
                    return Err(error);
                }
            }
        }
        Ok(written)
    }
}

/// Writes one image to a new file in `folder`, whole or not at all.
pub fn extract(folder: &Path, id: usize, image: &Image) -> Result<PathBuf, Error> {
    let path = folder.join(format!("{id}.{}", image.extension()));
    let written = fs::create_dir_all(folder).and_then(|()| {
        let bytes = image.bytes().map_err(io::Error::other)?;
        let mut file = fs::File::create_new(&path)?;
        file.write_all(&bytes).inspect_err(|_| _ = fs::remove_file(&path))
    });
    match written {
        Ok(()) => Ok(path),
        Err(cause) => Err(Error::Write { path, cause }),
    }
}

/// Writes a file whole or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A pipe or a device takes the bytes, and a link leads to the file to replace.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut temporary = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    temporary.as_file_mut().write_all(bytes)?;
    Ok(temporary.persist(path).map(drop)?)
}

fn of_file(
    path: &Path,
    read: impl FnOnce(fs::File) -> Result<Findings, ReadError>,
) -> Result<Findings, Error> {
    let findings = open_regular(path).map_err(ReadError::from).and_then(read);
    findings.map_err(|error| Error::Unreadable(format!("{}: {error}", path.display())))
}

/// The process runs on, so a list can change under the walk. Such damage is gone, or different,
/// on the next reading, while real damage stays.
fn of_process(pid: i32, size_limit: u64) -> Result<Findings, Error> {
    let read = || {
        let process = Process::open_or_explain(Pid(pid))?;
        scan::program(&process, &mut Budget::new(size_limit))
            .map_err(|error| Error::Unreadable(format!("process {pid}: {error}")))
    };
    let mut findings = read()?;
    for _ in 1..ATTEMPTS {
        if findings.problems.is_empty() {
            break;
        }
        let earlier = std::mem::take(&mut findings).problems;
        findings = read()?;
        if findings.problems == earlier {
            break;
        }
    }
    Ok(findings)
}
