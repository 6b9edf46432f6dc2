//! A script of ours that an engine loads before the program.
//!
//! Each worker loads it again, perhaps after jitscope has ended or the program has changed its user.
//! So it stays, in a folder that anyone can read.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use tempfile::NamedTempFile;

pub(crate) struct Preload {
    /// What comes before the path.
    pub(crate) option: &'static str,
    pub(crate) folder: &'static str,
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
}

impl Preload {
    pub(crate) fn install(&self) -> io::Result<PathBuf> {
        self.install_in(Path::new(&format!("/var/tmp/jitscope-{}", geteuid().as_raw())))
    }

    fn install_in(&self, root: &Path) -> io::Result<PathBuf> {
        let folder = root.join(self.folder);
        make_own_folder(root)?;
        make_own_folder(&folder)?;
        let path = folder.join(self.name);
        if fs::read(&path).ok().as_deref() != Some(self.text.as_bytes()) {
            // Another engine may be reading it.
            let mut file = NamedTempFile::new_in(&folder)?;
            file.write_all(self.text.as_bytes())?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&path)?;
        }
        Ok(path)
    }
}

/// Fails if anyone else could have put something there.
fn make_own_folder(path: &Path) -> io::Result<()> {
    if DirBuilder::new().mode(0o755).create(path).is_ok() {
        // The umask may have taken some away.
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    let found = fs::symlink_metadata(path)?;
    let is_ours = found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0;
    if is_ours { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_installed_only_where_nobody_else_can_change_it() {
        let preload = Preload { option: "", folder: "inner", name: "script", text: "text" };
        let scratch = tempfile::tempdir().unwrap();
        let [root, link] = ["root", "link"].map(|name| scratch.path().join(name));
        let path = preload.install_in(&root).unwrap();
        fs::write(&path, "an older text").unwrap();
        assert_eq!(fs::read_to_string(preload.install_in(&root).unwrap()).unwrap(), "text");

        std::os::unix::fs::symlink(&root, &link).unwrap();
        assert!(preload.install_in(&link).is_err());
        fs::set_permissions(&root, Permissions::from_mode(0o777)).unwrap();
        assert!(preload.install_in(&root).is_err());
    }
}
