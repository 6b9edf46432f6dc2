//! Scripts as programs. A debugger needs an ELF file, so it is given the script's interpreter.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// As much of the first line as Linux reads, and as many scripts as it follows.
const LONGEST_LINE: u64 = 256;
const DEEPEST: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: its interpreter {interpreter:?} cannot be found", script.display())]
    NoInterpreter { script: PathBuf, interpreter: OsString },
    #[error("{}: its interpreter is one of more than {DEEPEST} scripts that run each other", .0.display())]
    TooDeep(PathBuf),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Script {
    /// No script itself.
    pub interpreter: PathBuf,
    /// What comes before the script's own arguments. The last is the script.
    pub arguments: Vec<OsString>,
}

impl Script {
    /// `None` if the file is no script.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let mut script = Self { interpreter: path.into(), arguments: Vec::new() };
        for _ in 0..=DEEPEST {
            let Some(words) = first_line(&script.interpreter).and_then(|line| command(&line))
            else {
                return Ok(Some(script).filter(|it| !it.arguments.is_empty()));
            };
            let Command { program, is_searched, arguments } = words;
            let found = if is_searched { in_path(&program) } else { None };
            let found = found.or_else(|| Some(PathBuf::from(&program)).filter(|it| it.is_file()));
            let found = found.ok_or_else(|| Error::NoInterpreter {
                script: script.interpreter.clone(),
                interpreter: program,
            })?;
            let inner = std::mem::replace(&mut script.interpreter, found);
            script.arguments.splice(..0, arguments.into_iter().chain([inner.into()]));
        }
        Err(Error::TooDeep(path.into()))
    }
}

/// The file that `PATH` leads to, if `name` has no folder of its own.
pub fn in_path(name: &OsStr) -> Option<PathBuf> {
    let folders = env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/'))?;
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// A pipe or a device is not opened, since that could block or take the debugger's input.
fn first_line(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    path.is_file()
        .then(|| File::open(path))?
        .ok()?
        .take(LONGEST_LINE)
        .read_to_end(&mut start)
        .ok()?;
    start.split(|&byte| byte == b'\n').next().map(Vec::from)
}

#[derive(Debug, PartialEq, Eq)]
struct Command {
    program: OsString,
    /// Whether `env` would look for it in `PATH`.
    is_searched: bool,
    arguments: Vec<OsString>,
}

/// What a `#!` line runs. `env` is passed over, unless it has more to do than to search.
fn command(line: &[u8]) -> Option<Command> {
    let line =
        line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).strip_prefix(b"#!")?.trim_ascii();
    let (program, argument) =
        line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    let (owned, argument) =
        (|word: &[u8]| OsStr::from_bytes(word).to_owned(), argument.trim_ascii());
    let words = argument.strip_prefix(b"-S").unwrap_or(argument).split(u8::is_ascii_whitespace);
    let mut words = words.filter(|word| !word.is_empty());
    let is_plain = |name: &&[u8]| {
        !name.starts_with(b"-")
            && !name.contains(&b'=')
            && !argument.iter().any(|it| b"\"'\\$#".contains(it))
    };
    Some(match words.next().filter(|name| program.ends_with(b"/env") && is_plain(name)) {
        Some(name) => Command {
            program: owned(name),
            is_searched: true,
            arguments: words.map(owned).collect(),
        },
        None => {
            let arguments = Vec::from_iter((!argument.is_empty()).then(|| owned(argument)));
            Command { program: owned(program), is_searched: false, arguments }
        }
    })
}

/// Reads `bytes` as the first line of a script.
#[cfg(feature = "fuzzing")]
pub fn fuzz(bytes: &[u8]) {
    assert!(command(bytes).is_none_or(|it| !it.program.as_bytes().contains(&b' ')));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_as_linux_and_env_would() {
        let words = |line: &str| {
            let Command { program, arguments, .. } = command(line.as_bytes())?;
            Some([vec![program], arguments].concat().join(OsStr::new("|")))
        };
        for (line, expected) in [
            ("#!/bin/sh", "/bin/sh"),
            ("\u{feff}#! /bin/sh  -e -u \r", "/bin/sh|-e -u"),
            ("#!/usr/bin/env\tpython3\r", "python3"),
            ("#!/usr/bin/env -S julia  --color=yes -q", "julia|--color=yes|-q"),
            ("#!/usr/bin/env -S A=1 julia", "/usr/bin/env|-S A=1 julia"),
            ("#!/usr/bin/env -S sh -c 'a b'", "/usr/bin/env|-S sh -c 'a b'"),
        ] {
            assert_eq!(words(line), Some(expected.into()), "{line}");
        }
        assert_eq!(words("# !/bin/sh"), None);
    }
}
