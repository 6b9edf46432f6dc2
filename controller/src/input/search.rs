//! Where a C compiler looks for libraries, worked out without running one.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use super::{Input, Part};
use crate::error::{Problem, Result};
use crate::link::arch;

static SYSTEM_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let from_environment = env::var_os("LIBRARY_PATH").unwrap_or_default();
    let multiarch = format!("lib/{}-linux-gnu", arch::NAME);
    let standard = [&multiarch, "lib64", "lib"]
        .into_iter()
        .flat_map(|lib| ["/usr", "/", "/usr/local"].map(|prefix| PathBuf::from(prefix).join(lib)));
    let folders = env::split_paths(&from_environment).chain(gcc_folder()).chain(standard);
    folders.filter(|folder| folder.is_dir()).collect()
});

/// The newest GCC's own folder, which has `libgcc.a` and `libstdc++.so`.
fn gcc_folder() -> Option<PathBuf> {
    let children = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let targets =
        ["/usr/lib/gcc", "/usr/lib64/gcc"].map(PathBuf::from).into_iter().flat_map(children);
    let ours = targets.filter(|target| {
        let name = target.file_name().to_string_lossy().into_owned();
        name.starts_with(arch::NAME) && name.contains("linux") && !name.ends_with("x32")
    });
    let versions = ours.flat_map(|target| children(target.path()));
    let complete = versions.filter(|version| version.path().join("crtbegin.o").exists());
    let number = |version: &fs::DirEntry| -> Vec<u32> {
        version.file_name().to_string_lossy().split('.').map_while(|it| it.parse().ok()).collect()
    };
    complete.max_by_key(number).map(|version| version.path())
}

/// The file for `-lNAME`.
pub(super) fn library(name: &str, folders: &[PathBuf]) -> Result<PathBuf> {
    let files = match name.strip_prefix(':') {
        Some(file) => vec![file.to_owned()],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    first_of(&files, folders).ok_or_else(|| {
        let folders = folders.iter().chain(&*SYSTEM_FOLDERS).cloned().collect();
        Problem::NoLibrary { name: name.into(), folders }.into()
    })
}

pub(super) fn file(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    first_of(&[name.into()], folders)
}

fn first_of(files: &[String], folders: &[PathBuf]) -> Option<PathBuf> {
    let folders = folders.iter().chain(&*SYSTEM_FOLDERS);
    folders
        .flat_map(|folder| files.iter().map(|file| folder.join(file)))
        .find(|path| path.is_file())
}

/// The archives that a native link adds unasked: the compiler's helpers, and the few functions
/// such as `atexit` that libc wants a copy of in each module. A machine with no compiler has none,
/// and then their symbols are undefined like any other.
pub(crate) fn runtime_archives() -> &'static [Part] {
    static ARCHIVES: LazyLock<Vec<Part>> = LazyLock::new(|| {
        let paths = ["libgcc.a", "libc_nonshared.a"].into_iter().filter_map(|name| file(name, &[]));
        let open = |path| Input::open(path).inspect_err(|error| tracing::warn!(%error)).ok();
        paths.filter_map(open).flat_map(|input| input.parts().to_vec()).collect()
    });
    &ARCHIVES
}
