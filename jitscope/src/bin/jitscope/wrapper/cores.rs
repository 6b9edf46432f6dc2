//! A core file on a debugger's command line.
//!
//! The debugger opens a core itself, with no server. Where that would be slow for the number of JIT
//! entries, it is given a copy in which they are merged.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jitscope_inspect::repack::{Repacked, repack};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

use super::unnamed::{hand_down, hand_down_file, own_path};

/// Puts the copy in place of the first core among `words`, if that is worth it. Returns the path of
/// a symbol file for the code that only perf files name, if there is any.
pub(super) fn replace_core(words: &mut [OsString]) -> Option<String> {
    let program = words.iter().find(|word| is_program(word)).cloned();
    let word = words.iter_mut().find(|word| kind(split(word).1) == Some(elf::ET_CORE))?;
    let (option, core) = split(word);
    let mut replacement = OsString::from(option);
    let outcome = (|| {
        let copy = tempfile::tempfile()?;
        let Repacked { is_copied, perf, warnings } =
            repack(core, program.as_deref().map(|word| split(word).1), &copy)?;
        warnings.iter().for_each(|warning| crate::tell(format_args!("warning: {warning}")));
        let copy = is_copied.then(|| hand_down(copy)).transpose()?;
        let perf = perf.map(|file| hand_down_file(|_| file.bytes())).transpose()?;
        anyhow::Ok((copy, perf))
    })();
    // Whatever is wrong, the debugger may still make something of the core as it is.
    let (copy, perf) =
        outcome.inspect_err(|error| crate::tell(format_args!("warning: {error:#}"))).ok()?;
    if let Some(copy) = copy {
        replacement.push(own_path(copy));
        *word = replacement;
    }
    perf.map(own_path)
}

pub(super) fn is_program(word: &OsStr) -> bool {
    matches!(kind(split(word).1), Some(elf::ET_EXEC | elf::ET_DYN))
}

/// `--core=FILE` as `--core=` and `FILE`. Any other word is all path.
fn split(word: &OsStr) -> (&OsStr, &Path) {
    let bytes = word.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=').filter(|_| bytes.starts_with(b"-"));
    let (option, path) = bytes.split_at(equals.map_or(0, |at| at + 1));
    (OsStr::from_bytes(option), OsStr::from_bytes(path).as_ref())
}

/// A pipe or a device is not opened, since that could block or take the debugger's input.
fn kind(path: &Path) -> Option<elf::FileType> {
    let mut header = [0; size_of::<elf::FileHeader64<LE>>()];
    path.is_file().then(|| File::open(path))?.ok()?.read_exact(&mut header).ok()?;
    Some(elf::FileHeader64::<LE>::parse(&header[..]).ok()?.e_type(LE))
}
