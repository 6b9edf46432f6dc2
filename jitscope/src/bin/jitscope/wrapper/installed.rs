//! Finding tools that distributions install under a versioned name, such as `lldb-22`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

/// The first file in `PATH` for each `NAME-VERSION`. Plain `NAME` has no version, and sorts first.
pub(crate) fn installed(name: &str) -> BTreeMap<Option<u32>, PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let version = |file: &fs::DirEntry| match file.file_name().to_str()?.strip_prefix(name)? {
        "" => Some(None),
        suffix => suffix.strip_prefix('-')?.parse().ok().map(Some),
    };
    let mut found = BTreeMap::new();
    for file in env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten() {
        if let Some(version) = version(&file)
            && file.path().is_file()
        {
            found.entry(version).or_insert(file.path());
        }
    }
    found
}
