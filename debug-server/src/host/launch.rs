//! From a command and a client's settings to a program ready to be forked.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use jitscope_debug_target::sys::spawn::{Spawn, Stream};

use super::Terminal;
use crate::protocol::LaunchSetting;

#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    /// The program and arguments to use when a client names none.
    pub(crate) command: Vec<OsString>,
    /// A command that is given the program's, and executes it.
    pub(crate) wrapper: Vec<OsString>,
    pub(crate) use_shell: bool,
    pub(crate) fixed_addresses: bool,
    /// Whether the server's standard input and output are its connection, and so not for lending.
    pub(crate) stdio_is_taken: bool,
    /// Whether the server's environment is theirs too. Otherwise the client gives all of it.
    pub(crate) shares_environment: bool,
    /// The variables that they never get.
    pub(crate) private_variables: Vec<OsString>,
    /// What the shell is given as it is, in place of the program's arguments.
    pub(crate) typed_arguments: Option<OsString>,
    directory: Option<PathBuf>,
    /// Changes to the server's own environment.
    variables: BTreeMap<OsString, Option<OsString>>,
    streams: [Option<PathBuf>; 3],
    terminal_size: Option<(u16, u16)>,
}

pub(crate) struct Launch {
    pub(crate) spawn: Spawn,
    pub(crate) program: PathBuf,
    /// How many times it calls `exec` on its way to the program.
    pub(crate) execs: usize,
    pub(crate) terminal: Option<Terminal>,
}

impl Default for Launcher {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            wrapper: Vec::new(),
            use_shell: true,
            fixed_addresses: true,
            stdio_is_taken: false,
            shares_environment: true,
            private_variables: Vec::new(),
            typed_arguments: None,
            directory: None,
            variables: BTreeMap::new(),
            streams: Default::default(),
            terminal_size: None,
        }
    }
}

impl Launcher {
    pub(crate) fn directory(&self) -> PathBuf {
        self.directory.clone().unwrap_or_else(|| env::current_dir().unwrap_or_else(|_| "/".into()))
    }

    pub(crate) fn apply(&mut self, setting: LaunchSetting) {
        match setting {
            LaunchSetting::SetVariable(name, value) => {
                drop(self.variables.insert(name, Some(value)))
            }
            LaunchSetting::UnsetVariable(name) => drop(self.variables.insert(name, None)),
            LaunchSetting::ResetVariables => self.variables.clear(),
            LaunchSetting::Directory(path) => {
                let at_home = path.strip_prefix("~").ok().zip(env::home_dir());
                let expanded = at_home.map_or(path.clone(), |(rest, home)| home.join(rest));
                self.directory = std::path::absolute(expanded).ok();
            }
            LaunchSetting::Shell(on) => self.use_shell = on,
            LaunchSetting::FixedAddresses(on) => self.fixed_addresses = on,
            LaunchSetting::Stream(number, path) => self.streams[number] = Some(path),
            LaunchSetting::TerminalSize { columns, rows } => {
                self.terminal_size = Some((columns, rows))
            }
        }
    }

    /// Sets the arguments from a line that is meant for a shell. Without one it is only split.
    pub(crate) fn type_arguments(&mut self, line: OsString) -> io::Result<()> {
        let words = shlex::bytes::split(line.as_bytes());
        if words.is_none() && !self.use_shell {
            return Err(io::Error::other("the arguments end in the middle of a quotation"));
        }
        self.command.truncate(1);
        self.command.extend(words.into_iter().flatten().map(OsString::from_vec));
        self.typed_arguments = Some(line);
        Ok(())
    }

    /// The arguments as they would be typed.
    pub(crate) fn argument_line(&self) -> Vec<u8> {
        let words = self.command.iter().skip(1).map(|word| word.as_bytes());
        let typed = self.typed_arguments.clone().map(OsString::into_vec);
        typed.or_else(|| shlex::bytes::try_join(words).ok()).unwrap_or_default()
    }

    /// Prepares to run `command`. `with_terminal` gives it a new terminal in place of the server's.
    pub(crate) fn prepare(&self, with_terminal: bool) -> io::Result<Launch> {
        let (program, arguments) = self.command.split_first().ok_or(io::ErrorKind::NotFound)?;
        let program = self.locate(program);
        let mut words = [&self.wrapper[..], &[program.clone().into()], arguments].concat();
        if self.use_shell {
            words.truncate(
                words.len() - self.typed_arguments.as_ref().map_or(0, |_| arguments.len()),
            );
            let line: Vec<_> = ["exec".into()]
                .into_iter()
                .chain(words.iter().map(|word| quote(word)))
                .chain(self.typed_arguments.clone())
                .collect();
            let line = line.join(OsStr::new(" "));
            words = vec![env::var_os("SHELL").unwrap_or("/bin/sh".into()), "-c".into(), line];
        }
        let needs_terminal = with_terminal && self.streams.iter().any(Option::is_none);
        let opened = needs_terminal.then(|| Terminal::open(self.terminal_size)).transpose()?;
        let (terminal, programs_end) = opened.unzip();
        let stream = |number| self.stream(number, programs_end.as_ref());
        let mut spawn = self.spawn(&words, [stream(0)?, stream(1)?, stream(2)?])?;
        spawn.own_terminal = needs_terminal;
        let execs = 1 + usize::from(self.use_shell) + usize::from(!self.wrapper.is_empty());
        Ok(Launch { spawn, program, execs, terminal })
    }

    /// Prepares to run `words` as they are, in this directory and environment.
    pub(crate) fn spawn(
        &self,
        words: &[OsString],
        streams: [Option<Stream>; 3],
    ) -> io::Result<Spawn> {
        let directory = self.directory();
        if !directory.is_dir() {
            return Err(io::Error::other(format!("there is no directory {}", directory.display())));
        }
        let inherited = env::vars_os()
            .filter(|(name, _)| self.shares_environment && !self.variables.contains_key(name));
        let set =
            self.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let environment = inherited
            .chain(set)
            .filter(|(name, _)| !self.private_variables.contains(name))
            .map(|(name, value)| [name, value].join(OsStr::new("=")));
        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        Ok(Spawn {
            path: c_string(search_path(&words[0]).as_os_str())?,
            arguments: words.iter().map(|word| c_string(word)).collect::<Result<_, _>>()?,
            environment: environment.map(|it| c_string(&it)).collect::<Result<_, _>>()?,
            directory: self.directory.as_ref().map(|it| c_string(it.as_os_str())).transpose()?,
            streams,
            own_terminal: false,
            fixed_addresses: self.fixed_addresses,
        })
    }

    /// A program in the client's directory or the server's comes before one in `PATH`.
    fn locate(&self, program: &OsStr) -> PathBuf {
        if self.directory.is_none() && program.as_bytes().contains(&b'/') {
            return program.into();
        }
        let places = [Some(self.directory().join(program)), std::path::absolute(program).ok()];
        places.into_iter().flatten().find(|path| path.is_file()).unwrap_or_else(|| program.into())
    }

    fn stream(&self, number: usize, terminal: Option<&OwnedFd>) -> io::Result<Option<Stream>> {
        if let Some(path) = self.streams[number].as_ref().map(|path| self.directory().join(path))
            && path.metadata().is_ok_and(|file| file.file_type().is_fifo())
        {
            return Ok(Some(Stream::Fifo(CString::new(path.as_os_str().as_bytes())?)));
        }
        let open = |path: &Path| {
            let writes = number > 0;
            let mut options = File::options();
            options.read(!writes).write(writes).create(writes).truncate(writes);
            options.custom_flags(libc::O_NOCTTY);
            let named = |error| io::Error::other(format!("{}: {error}", path.display()));
            options.open(self.directory().join(path)).map(OwnedFd::from).map_err(named)
        };
        Ok(Some(Stream::Open(match (&self.streams[number], terminal, number) {
            (Some(path), ..) => open(path)?,
            (None, Some(terminal), _) => terminal.try_clone()?,
            (None, None, 0) if self.stdio_is_taken => open(Path::new("/dev/null"))?,
            (None, None, 1) if self.stdio_is_taken => io::stderr().as_fd().try_clone_to_owned()?,
            (None, None, _) => return Ok(None),
        })))
    }
}

fn search_path(name: &OsStr) -> PathBuf {
    let folders = env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/'));
    let mut places = folders.iter().flat_map(env::split_paths).map(|folder| folder.join(name));
    places.find(|path| path.is_file()).unwrap_or_else(|| name.into())
}

/// One word for the shell, whatever it holds.
fn quote(word: &OsStr) -> OsString {
    let pieces: Vec<_> = word.as_bytes().split(|&byte| byte == b'\'').collect();
    OsStr::from_bytes(&[b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()).into()
}
