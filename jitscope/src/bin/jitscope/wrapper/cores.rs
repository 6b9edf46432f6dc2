//! A core file on a debugger's command line.
//!
//! The debugger opens a core itself, with no server. Where that would be slow for the number of JIT
//! entries, it is given a copy in which they are merged. A CUDA core, which it cannot open, is served.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitscope_inspect::repack::{Repacked, repack};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

use super::launcher::Launcher;
use super::unnamed::own_path;

/// Puts the copy in place of the first core among `words`, if that is worth it.
pub(super) fn replace_core(debugger: &mut Launcher, words: &mut [OsString]) -> Option<Repacked> {
    let program = words.iter().find(|word| is_program(word)).cloned();
    let word = words.iter_mut().find(|word| kind(split(word).1) == Some(elf::ET_CORE))?;
    let (option, core) = split(word);
    let mut replacement = OsString::from(option);
    let outcome = tempfile::tempfile().map_err(Into::into).and_then(|copy| {
        anyhow::Ok((repack(core, program.as_deref().map(|word| split(word).1), Some(&copy))?, copy))
    });
    // Whatever is wrong, the debugger may still make something of the core as it is.
    let (repacked, copy) =
        outcome.inspect_err(|error| crate::tell(format_args!("warning: {error:#}"))).ok()?;
    if repacked.is_copied {
        replacement.push(own_path(debugger.inherit(copy)));
        *word = replacement;
    }
    Some(repacked)
}

/// Takes a CUDA core out of `words`, with its option, and with the program, which ran on the CPU.
pub(super) fn take_cuda_core(words: &mut Vec<OsString>) -> Option<PathBuf> {
    let is_wanted =
        |word: &OsString| kind_and_machine(split(word).1) == Some((elf::ET_CORE, elf::EM_CUDA));
    let core = take(words, is_wanted, &["c", "co", "cor", "core"])?;
    take(words, |word| is_program(word), &["f", "file", "e", "exec", "se"]);
    Some(core)
}

/// Removes the first such word, and one of the `options` if that comes before it.
fn take(
    words: &mut Vec<OsString>,
    is_wanted: impl Fn(&OsString) -> bool,
    options: &[&str],
) -> Option<PathBuf> {
    let at = words.iter().position(is_wanted)?;
    let before = at.checked_sub(1).and_then(|before| words[before].to_str()?.strip_prefix('-'));
    let has_option = before.is_some_and(|it| options.contains(&it.trim_start_matches('-')));
    let word = words.drain(at - usize::from(has_option)..=at).next_back()?;
    Some(split(&word).1.to_owned())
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

fn kind(path: &Path) -> Option<elf::FileType> {
    kind_and_machine(path).map(|(kind, _)| kind)
}

/// A pipe or a device is not opened, since that could block or take the debugger's input.
fn kind_and_machine(path: &Path) -> Option<(elf::FileType, elf::Machine)> {
    let mut header = [0; size_of::<elf::FileHeader64<LE>>()];
    path.is_file().then(|| File::open(path))?.ok()?.read_exact(&mut header).ok()?;
    elf::FileHeader64::<LE>::parse(&header[..]).ok().map(|it| (it.e_type(LE), it.e_machine(LE)))
}
