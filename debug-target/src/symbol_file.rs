//! Files that are written only for a debugger to read symbols from.

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::{fs, io};

use object::elf;
use tempfile::TempDir;

/// Only its owner can enter it, and it goes when it is dropped.
pub fn private_folder() -> io::Result<TempDir> {
    let private = fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("jitscope-gpu-").permissions(private).tempdir()
}

/// Writes a symbol file, marked so that lldb does not take it for the program.
pub fn write_as_library(file: &fs::File, image: &[u8]) -> io::Result<()> {
    file.write_all_at(image, 0)?;
    let kind = std::mem::offset_of!(elf::FileHeader64<object::LittleEndian>, e_type);
    if image.get(kind..kind + 2) == Some(&elf::ET_EXEC.0.to_le_bytes()) {
        file.write_all_at(&elf::ET_DYN.0.to_le_bytes(), kind as u64)?;
    }
    Ok(())
}
