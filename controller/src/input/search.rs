//! Where a C compiler looks for libraries, worked out without running one.

use std::path::PathBuf;
use std::{env, fs};

use jitscope_debug_object::Machine;
use jitscope_linker::arch;
use once_cell::sync::Lazy;

use crate::error::{Result, SessionError};

static SYSTEM_FOLDERS: Lazy<Vec<PathBuf>> = Lazy::new(|| {
    let from_environment = env::var_os("LIBRARY_PATH").unwrap_or_default();
    let cpu = arch::cpu(Machine::HOST).map_or(env::consts::ARCH, |cpu| cpu.triple_name());
    let multiarch = format!("lib/{cpu}-linux-gnu");
    let standard = [&multiarch, "lib64", "lib"]
        .into_iter()
        .flat_map(|lib| ["/usr", "/", "/usr/local"].map(|prefix| PathBuf::from(prefix).join(lib)));
    let folders = env::split_paths(&from_environment).chain(gcc_folder(cpu)).chain(standard);
    folders.filter(|folder| folder.is_dir()).collect()
});

/// The newest GCC's own folder, which has `libgcc.a` and `libstdc++.so`.
fn gcc_folder(cpu: &str) -> Option<PathBuf> {
    let children = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let targets =
        ["/usr/lib/gcc", "/usr/lib64/gcc"].map(PathBuf::from).into_iter().flat_map(children);
    let ours = targets.filter(|target| {
        let name = target.file_name().to_string_lossy().into_owned();
        name.starts_with(cpu) && name.contains("linux") && !name.ends_with("x32")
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
        SessionError::NoLibrary { name: name.into(), folders }.into()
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
