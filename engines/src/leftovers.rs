//! The files that an engine makes because of our switches. They are removed when this is dropped.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use jitscope_inspect::process::{Pid, procfs};
use rustix::fs::{AtFlags, Dir, unlinkat};
use tempfile::TempDir;

use crate::invocation::Invocation;

#[derive(Default)]
pub(crate) struct Leftovers {
    /// Each folder is kept open, since the process may see another at its path than we do. The names are
    /// [patterns](crate::engine::Switch::leaves).
    files: Vec<(Arc<File>, &'static str)>,
    /// The process, and the untraced children that may inherit its switches, by the ids that they know.
    makers: Vec<Pid>,
    folder: Option<TempDir>,
}

impl Leftovers {
    /// A temporary folder, which is made when it is first asked for.
    pub(crate) fn folder(&mut self) -> io::Result<&Path> {
        let folder = self.folder.take().map_or_else(|| TempDir::with_prefix("jitscope-"), Ok)?;
        Ok(self.folder.insert(folder).path())
    }

    pub(crate) fn expect(&mut self, invocation: &Invocation, paths: &[&'static str]) {
        self.expect_of(invocation.pid);
        for path in paths {
            let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
            let folder = File::open(match folder {
                "$TMPDIR" => invocation.temporary_folder(),
                _ => invocation.resolve(folder.as_ref()),
            });
            self.files.extend(folder.map(|folder| (folder.into(), name)));
        }
    }

    pub(crate) fn expect_of(&mut self, pid: Pid) {
        self.makers.push(procfs::own_id(pid));
    }

    /// The same kinds of file, for a child whose own end will be seen.
    pub(crate) fn of_child(&self, child: Pid) -> Self {
        Self { files: self.files.clone(), makers: vec![procfs::own_id(child)], folder: None }
    }

    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Leaves them all in place.
    pub(crate) fn keep(mut self) {
        self.files.clear();
        self.folder.take().map(TempDir::keep);
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        for (folder, pattern) in &self.files {
            let mut names: Vec<_> =
                self.makers.iter().map(|pid| pattern.replace("PID", &pid.to_string())).collect();
            if pattern.contains('*') {
                names = matching(folder, &names);
            }
            for name in names {
                // It may be another user's, or never have been made.
                let _ = unlinkat(folder, name, AtFlags::empty());
            }
        }
    }
}

fn matching(folder: &File, patterns: &[String]) -> Vec<String> {
    let entries = Dir::read_from(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| Some(entry.file_name().to_str().ok()?.to_owned()));
    names.filter(|name| patterns.iter().any(|pattern| fits(pattern, name))).collect()
}

/// A `*` stands for anything but a hyphen.
fn fits(pattern: &str, name: &str) -> bool {
    pattern.split('-').count() == name.split('-').count()
        && pattern
            .split('-')
            .zip(name.split('-'))
            .all(|(wanted, part)| wanted == "*" || wanted == part)
}
