//! Has a process that has just executed a program execute it again, with more arguments and variables.
//!
//! The kernel then lays the process out just as if the user had typed them. Only memory is written,
//! and the second `exec` discards that.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jitscope_debug_object::Address;

use crate::arch::EXECVE;

const WORD: u64 = 8;

/// What the kernel has put on a new program's stack. Each word is given by its address.
pub(crate) struct InitialStack<'a> {
    memory: &'a File,
    arguments: Vec<u64>,
    environment: Vec<u64>,
    /// Where those two lists end.
    end: u64,
}

/// What the second `exec` has beyond the first.
#[derive(Default)]
pub(crate) struct Additions {
    /// Each with the index of the argument before which it goes.
    pub(crate) arguments: Vec<(usize, OsString)>,
    pub(crate) variables: Vec<OsString>,
}

impl<'a> InitialStack<'a> {
    pub(crate) fn read(memory: &'a File, Address(sp): Address) -> io::Result<Self> {
        let mut stack =
            Self { memory, arguments: Vec::new(), environment: Vec::new(), end: sp + WORD };
        stack.arguments = stack.read_list()?;
        stack.environment = stack.read_list()?;
        Ok(stack)
    }

    fn read_list(&mut self) -> io::Result<Vec<u64>> {
        let mut list = Vec::new();
        loop {
            let word = self.word(self.end)?;
            self.end += WORD;
            if word == 0 {
                return Ok(list);
            }
            list.push(word);
        }
    }

    fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; WORD as usize];
        self.memory.read_exact_at(&mut bytes, address).map(|()| u64::from_ne_bytes(bytes))
    }

    /// The path that was given to `exec`. It may be that of a script.
    pub(crate) fn executed_path(&self) -> Option<PathBuf> {
        let entries = (self.end..).step_by(2 * WORD as usize);
        let mut keys = entries
            .map_while(|at| Some((at, self.word(at).ok().filter(|&key| key != libc::AT_NULL)?)));
        let (entry, _) = keys.find(|&(_, key)| key == libc::AT_EXECFN)?;
        let mut path = vec![0; libc::PATH_MAX as usize];
        self.memory.read_at(&mut path, self.word(entry + WORD).ok()?).ok()?;
        path.truncate(path.iter().position(|&byte| byte == 0)?);
        Some(OsString::from_vec(path).into())
    }

    /// Has the process, which is about to run the instruction at `pc`, execute `path` instead.
    pub(crate) fn execute(
        mut self,
        pc: Address,
        path: &Path,
        additions: &Additions,
    ) -> io::Result<()> {
        // The new lists take the place of the old, so that little more stack is needed.
        let mut top = self.end;
        let mut push = |bytes: &[u8]| {
            top = (top - bytes.len() as u64) / WORD * WORD;
            self.memory.write_all_at(bytes, top).map(|()| top)
        };
        let text = |text: &std::ffi::OsStr| [text.as_bytes(), b"\0"].concat();
        for (index, argument) in additions.arguments.iter().rev() {
            self.arguments.insert((*index).min(self.arguments.len()), push(&text(argument))?);
        }
        for variable in &additions.variables {
            self.environment.push(push(&text(variable))?);
        }
        let bytes = |words: &[u64]| {
            Vec::from_iter(words.iter().chain([&0]).flat_map(|it| it.to_ne_bytes()))
        };
        let parameters = [
            push(&text(path.as_os_str()))?,
            push(&bytes(&self.arguments))?,
            push(&bytes(&self.environment))?,
        ];
        self.memory.write_all_at(&[EXECVE.concat(), bytes(&parameters)].concat(), pc.0)
    }
}
