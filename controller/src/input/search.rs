//! Where a C compiler for some machine looks for libraries, worked out without running one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::error::{Result, SessionError};

/// As many links as Linux follows.
const LINK_LIMIT: usize = 40;

pub(super) struct Search {
    sysroot: Option<PathBuf>,
    /// Those that exist, in order.
    system: Vec<PathBuf>,
}

impl Search {
    /// `cpu` is the first part of the machine's triple, and `is_host` says whether it is this one's.
    pub(super) fn new(cpu: &str, is_host: bool, sysroot: Option<&Path>) -> Self {
        let list =
            |variable| Vec::from_iter(env::var_os(variable).iter().flat_map(env::split_paths));
        let root = sysroot.unwrap_or(Path::new("/"));
        let mut prefixes = vec![root.join("usr"), "/usr".into()];
        let mut system = Vec::new();
        match is_host {
            true => system = list("LIBRARY_PATH"),
            // A cross compiler is often unpacked in a folder of its own.
            false => {
                prefixes.extend(list("PATH").iter().filter_map(|it| it.parent()).map(Into::into))
            }
        }
        let gcc = prefixes.iter().find_map(|prefix| Gcc::under(prefix, cpu));
        system.extend(gcc.as_ref().map(|gcc| gcc.own.clone()));

        // Where a folder's name does not say whose it is, it is the root's own machine's.
        let multiarch = format!("lib/{cpu}-linux-gnu");
        let count = if is_host || sysroot.is_some() { 3 } else { 1 };
        for lib in &[&multiarch, "lib64", "lib"][..count] {
            system.extend(["usr", "", "usr/local"].map(|prefix| root.join(prefix).join(lib)));
        }
        system.extend(gcc.iter().flat_map(|gcc| ["lib64", "lib"].map(|lib| gcc.target.join(lib))));
        system.retain(|folder| folder.is_dir());
        Self { sysroot: sysroot.map(Into::into), system }
    }

    pub(super) fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// The file for `-lNAME`.
    pub(super) fn library(&self, name: &str, folders: &[PathBuf]) -> Result<PathBuf> {
        let files = match name.strip_prefix(':') {
            Some(file) => vec![file.to_owned()],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        self.first_of(&files, folders).ok_or_else(|| {
            let folders = self.folders(folders).collect();
            SessionError::NoLibrary { name: name.into(), folders }.into()
        })
    }

    pub(super) fn file(&self, name: impl AsRef<Path>, folders: &[PathBuf]) -> Option<PathBuf> {
        self.first_of(&[name], folders)
    }

    /// What the absolute `path` means to the script or link `referrer`, if both lie in the sysroot.
    pub(super) fn within(&self, referrer: &Path, path: &Path) -> Option<PathBuf> {
        let root = self.sysroot().filter(|root| referrer.starts_with(root))?;
        let path = root.join(path.strip_prefix("/").ok()?);
        path.symlink_metadata().is_ok().then_some(path)
    }

    /// Follows the links that lead from the sysroot to its own absolute paths.
    pub(super) fn follow(&self, path: PathBuf) -> PathBuf {
        let next = |link: &PathBuf| {
            let root = self.sysroot().filter(|root| link.starts_with(root))?;
            let target = fs::read_link(link).ok()?;
            self.within(root, &target).or_else(|| Some(link.parent()?.join(target)))
        };
        std::iter::successors(Some(path.clone()), next).take(LINK_LIMIT).last().unwrap_or(path)
    }

    /// As for `ld`, a folder that starts with `=` is in the sysroot.
    fn folders(&self, first: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
        let expand = |folder: &PathBuf| {
            let Some(rest) = folder.as_os_str().as_bytes().strip_prefix(b"=") else {
                return folder.clone();
            };
            let rest = Path::new(OsStr::from_bytes(rest));
            let inside = |root: &Path| root.join(rest.strip_prefix("/").unwrap_or(rest));
            self.sysroot().map_or_else(|| rest.into(), inside)
        };
        first.iter().map(expand).chain(self.system.iter().cloned())
    }

    fn first_of(&self, files: &[impl AsRef<Path>], folders: &[PathBuf]) -> Option<PathBuf> {
        let paths =
            self.folders(folders).flat_map(|folder| files.iter().map(move |it| folder.join(it)));
        paths.map(|path| self.follow(path)).find(|path| path.is_file())
    }
}

/// An installation of GCC.
struct Gcc {
    /// The folder with `libgcc.a`, and on Debian `libstdc++.so`.
    own: PathBuf,
    /// `PREFIX/TRIPLE`, where a cross compiler keeps its target's libraries.
    target: PathBuf,
}

impl Gcc {
    /// The newest for `cpu`.
    fn under(prefix: &Path, cpu: &str) -> Option<Self> {
        let children = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        let homes = ["lib/gcc", "lib64/gcc", "lib/gcc-cross"].map(|home| prefix.join(home));
        let ours = homes.into_iter().flat_map(children).filter(|target| {
            let name = target.file_name().to_string_lossy().into_owned();
            // The ABIs with 32-bit pointers end in their width.
            name.split('-').next() == Some(cpu) && name.contains("linux") && !name.ends_with("32")
        });
        let versions = ours.flat_map(|target| children(target.path()));
        let complete = versions.filter(|version| version.path().join("crtbegin.o").exists());
        let number = |version: &fs::DirEntry| -> Vec<u32> {
            let name = version.file_name();
            name.to_string_lossy().split('.').map_while(|it| it.parse().ok()).collect()
        };
        let own = complete.max_by_key(number)?.path();
        Some(Self { target: prefix.join(own.parent()?.file_name()?), own })
    }
}
