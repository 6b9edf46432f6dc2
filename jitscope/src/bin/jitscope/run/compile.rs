//! Source files on the command line, handed to the user's own compiler.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::{env, fmt, io};

use anyhow::{Context, ensure};
use jitscope::{Input, Machine, Platform};

use super::words;

/// Flags that leave files beside the object, or make the program do so.
const SIDE_FILES: [&str; 9] = [
    "--coverage",
    "-coverage",
    "-fdump-",
    "-fprofile-arcs",
    "-fprofile-generate",
    "-fstack-usage",
    "-ftest-coverage",
    "-gsplit-dwarf",
    "-save-temps",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
}

impl Language {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" | "i" | "s" | "S" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" | "ii" => Some(Self::Cpp),
            _ => None,
        }
    }

    /// `dialect` is the word after `-x`.
    pub(super) fn of_dialect(dialect: &OsStr) -> Self {
        if dialect.as_bytes().starts_with(b"c++") { Self::Cpp } else { Self::C }
    }

    /// The variable that names its compiler.
    fn variable(self) -> &'static str {
        match self {
            Self::C => "CC",
            Self::Cpp => "CXX",
        }
    }

    pub(super) fn has_chosen_compiler(self) -> bool {
        env::var_os(self.variable()).is_some()
    }

    /// One command line may have a standard for each language.
    fn takes(self, flag: &OsStr) -> bool {
        let flag = flag.to_string_lossy();
        let standard = flag.trim_start_matches('-').strip_prefix("std=");
        standard.is_none_or(|standard| standard.contains("++") == (self == Self::Cpp))
    }
}

/// `$CC` or `$CXX`, which may have arguments, as in `CC="ccache gcc -O2"`, and the command line's
/// flags after those. For another machine the default is GCC's cross compiler. It displays as its
/// program.
pub(super) struct Compiler {
    program: OsString,
    arguments: Vec<OsString>,
    flags: Vec<OsString>,
}

impl Compiler {
    pub(super) fn new(
        language: Language,
        platform: Platform,
        flags: &[OsString],
    ) -> anyhow::Result<Self> {
        let variable = language.variable();
        let text = env::var_os(variable).unwrap_or_default();
        let mut words = words::split(text.as_bytes()).context(format!("${variable}"))?.into_iter();
        let (own, cross) = if language == Language::Cpp { ("c++", "g++") } else { ("cc", "gcc") };
        let default = match platform.machine() {
            Machine::HOST => own.into(),
            _ => format!("{}-{cross}", platform.triple()),
        };
        let program = words.next().unwrap_or_else(|| default.into());
        let sysroot = platform.sysroot().map(|it| ["--sysroot".into(), it.into()]);
        Ok(Self {
            program,
            arguments: words.chain(sysroot.into_iter().flatten()).collect(),
            flags: flags.iter().filter(|flag| language.takes(flag)).cloned().collect(),
        })
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = &OsStr> {
        self.arguments.iter().chain(&self.flags).map(OsString::as_os_str)
    }

    pub(super) fn has_flag(&self, prefixes: &[&str]) -> bool {
        self.flags()
            .any(|flag| prefixes.iter().any(|it| flag.as_bytes().starts_with(it.as_bytes())))
    }

    pub(super) fn command(&self) -> Command {
        self.command_with(&[])
    }

    /// The command line's flags override `defaults`.
    fn command_with(&self, defaults: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        // Standard input and output are the program's.
        command.args(&self.arguments).args(defaults).args(&self.flags).stdin(Stdio::null());
        command
    }

    /// `piped` is the source `-`.
    pub(super) fn compile(
        &self,
        source: &Path,
        dialect: Option<&OsStr>,
        piped: Option<&File>,
    ) -> anyhow::Result<Input> {
        let name = source.display().to_string();
        let _span = tracing::debug_span!("compile", source = name).entered();
        let mut command = self.command_with(&["-g", "-c"]);
        if let Some(dialect) = dialect {
            command.arg("-x").arg(dialect);
        }
        if self.has_flag(&SIDE_FILES) {
            command.args(["-dumpdir", "./"]);
        }
        if source != Path::new("-") {
            std::fs::metadata(source).context(name.clone())?;
        }
        match (source.as_os_str().as_bytes(), piped) {
            (b"-", Some(text)) => command.arg(source).stdin(text.try_clone()?),
            // A name that starts like an option or a response file is still a name.
            ([b'-' | b'@', ..], _) => command.arg(Path::new(".").join(source)),
            _ => command.arg(source),
        };
        let folder =
            tempfile::Builder::new().prefix("jitscope-").tempdir().context("a temporary folder")?;
        // Side files are named after it.
        let object = folder.path().join(source.file_name().unwrap_or_default()).with_extension("o");
        let output = output_of(command.arg("-o").arg(&object))
            .with_context(|| format!("{name}: cannot run {self}"))?;
        // Warnings would be taken for the program's own output.
        let messages = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{name}: {self} failed:\n{}", messages.trim_end());
        if !messages.is_empty() {
            tracing::warn!("{messages}");
        }
        let bytes =
            std::fs::read(&object).with_context(|| format!("{name}: {self} wrote no object"))?;
        Ok(Input::from_bytes(&name, bytes)?)
    }

    /// The name of the C++ library that it links.
    pub(super) fn cpp_library(&self) -> &'static str {
        let choices = self.flags().filter_map(|it| it.to_str()?.split_once("-stdlib="));
        if matches!(choices.last(), Some((_, "libc++"))) { "c++" } else { "stdc++" }
    }

    /// Where it keeps its libraries, unless they are this machine's and `platform` is another.
    pub(super) fn folders(&self, platform: Platform) -> Option<Vec<PathBuf>> {
        if platform.machine() != Machine::HOST {
            let its = self.command().arg("-dumpmachine").output().ok()?.stdout;
            its.strip_prefix(platform.triple().split('-').next()?.as_bytes())?;
        }
        let output = self.command().arg("-print-search-dirs").env("LC_ALL", "C").output().ok()?;
        let mut lines = output.stdout.split(|byte| *byte == b'\n');
        let list = lines.find_map(|line| line.strip_prefix(b"libraries: ="))?;
        Some(env::split_paths(OsStr::from_bytes(list)).filter(|it| it.is_dir()).collect())
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.display().fmt(f)
    }
}

/// Compilers run side by side but start in turn: lldb lifts its breakpoints for a `vfork`, and two
/// at once leave it with a trap that it can never remove.
pub(super) fn output_of(command: &mut Command) -> io::Result<Output> {
    static STARTING: Mutex<()> = Mutex::new(());
    let turn = STARTING.lock();
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    drop(turn);
    child.wait_with_output()
}
