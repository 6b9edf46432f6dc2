//! A live process, read through `/proc`.
//!
//! `/proc/PID/mem` needs the right to trace a process but not the act, so the process is never
//! stopped, and may be under a debugger at the time.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::fault::Fault;
use super::memory::{Address, Mapping, Memory, Program, open_regular};

pub(crate) struct Process {
    folder: PathBuf,
    memory: File,
}

impl Process {
    /// The handle is to the current address space: open the process again after an exec.
    pub(crate) fn open(pid: i32) -> io::Result<Self> {
        // A leader that has exited has no address space, though the other threads live on.
        let alive = |folder: &PathBuf| folder.join("exe").read_link().is_ok();
        let leader = PathBuf::from(format!("/proc/{pid}"));
        let threads = fs::read_dir(leader.join("task"))?.flatten();
        let mut folders = threads.map(|thread| Path::new("/proc").join(thread.file_name()));
        let folder = folders.find(alive).unwrap_or(leader);
        Ok(Self { memory: File::open(folder.join("mem"))?, folder })
    }
}

impl Memory for Process {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.memory.read(address, buffer)
    }
}

impl Program for Process {
    fn mappings(&self) -> Result<Vec<Mapping>, Fault> {
        let maps = fs::read(self.folder.join("maps"))?;
        Ok(maps.split(|&byte| byte == b'\n').filter_map(parse_mapping).collect())
    }

    fn open_mapped(&self, mapping: &Mapping) -> Result<File, Fault> {
        // `map_files` reaches deleted files too, but only for a privileged reader.
        let (start, end) = (mapping.range.start.0, mapping.range.end.0);
        let exact = self.folder.join(format!("map_files/{start:x}-{end:x}"));
        Ok(open_regular(&exact).or_else(|_| self.open(&mapping.path))?)
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        open_regular(&match path.strip_prefix("/") {
            Ok(absolute) => self.folder.join("root").join(absolute),
            Err(_) => self.folder.join("cwd").join(path),
        })
    }
}

/// Parses `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, if it has a path.
fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let fields: Vec<_> = line.splitn(6, |&byte| byte == b' ').collect();
    let [range, _, offset, _, _, path] = fields[..] else { return None };
    let path = Some(path.trim_ascii_start()).filter(|path| path.starts_with(b"/"))?;
    let hex = |field: &str| u64::from_str_radix(field, 16).ok();
    let (start, end) = str::from_utf8(range).ok()?.split_once('-')?;
    Some(Mapping {
        range: Address(hex(start)?)..Address(hex(end)?),
        offset: hex(str::from_utf8(offset).ok()?)?,
        path: OsStr::from_bytes(path).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_with_a_file_are_mappings() {
        let mapping = parse_mapping(b"7f00-8f00 r-xp 0002a000 fe:01 77    /my libs/a-b.so");
        let range = Address(0x7f00)..Address(0x8f00);
        assert_eq!(
            mapping,
            Some(Mapping { range, offset: 0x2a000, path: "/my libs/a-b.so".into() })
        );
        assert_eq!(parse_mapping(b"7f00-8f00 rw-p 00000000 00:00 0    [heap]"), None);
        assert_eq!(parse_mapping(b"7f00-8f00 rw-p 00000000 00:00 0    [anon:a/b]"), None);
    }
}
