//! Source files on the command line, handed to the user's own compiler.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::{env, io};

use anyhow::{Context, ensure};
use jitscope::Input;

use super::response;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
}

impl Language {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" | "s" | "S" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" => Some(Self::Cpp),
            _ => None,
        }
    }

    /// `$CC` or `$CXX`, which may have arguments, as in `CC="ccache gcc -O2"`.
    fn compiler(self) -> anyhow::Result<Command> {
        let (variable, default) = match self {
            Self::C => ("CC", "cc"),
            Self::Cpp => ("CXX", "c++"),
        };
        let text = env::var_os(variable).unwrap_or_default();
        let mut words =
            response::split(text.as_bytes()).context(format!("${variable}"))?.into_iter();
        let mut command = Command::new(words.next().unwrap_or_else(|| OsString::from(default)));
        // Standard input and output are the program's.
        command.args(words).stdin(Stdio::null());
        Ok(command)
    }
}

pub(super) fn compile(source: &Path, language: Language) -> anyhow::Result<Input> {
    let name = source.display().to_string();
    let _span = tracing::debug_span!("compile", source = name).entered();
    std::fs::metadata(source).context(name.clone())?;
    let folder =
        tempfile::Builder::new().prefix("jitscope-").tempdir().context("a temporary folder")?;
    let object = folder.path().join("out.o");
    let mut compiler = language.compiler()?;
    // A name that starts like an option or a response file is still a name.
    let is_plain = !matches!(source.as_os_str().as_bytes(), [b'-' | b'@', ..]);
    let source = if is_plain { source.to_owned() } else { Path::new(".").join(source) };
    compiler.args(["-g", "-c"]).arg(source).arg("-o").arg(&object);
    let program = compiler.get_program().to_owned();
    let program = program.display();
    let output =
        output_of(&mut compiler).with_context(|| format!("{name}: cannot run {program}"))?;
    // Warnings would be taken for the program's own output.
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name}: {program} failed:\n{}", messages.trim_end());
    if !messages.is_empty() {
        tracing::warn!("{messages}");
    }
    let bytes =
        std::fs::read(&object).with_context(|| format!("{name}: {program} wrote no object"))?;
    Ok(Input::from_bytes(&name, bytes)?)
}

/// Compilers run side by side but start in turn: lldb lifts its breakpoints for a `vfork`, and two
/// at once leave it with a trap that it can never remove.
fn output_of(command: &mut Command) -> io::Result<Output> {
    static STARTING: Mutex<()> = Mutex::new(());
    let turn = STARTING.lock();
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    drop(turn);
    child.wait_with_output()
}

/// What the C++ compiler adds to a link.
pub(super) fn cpp_libraries() -> anyhow::Result<[&'static str; 2]> {
    let compiler = Language::Cpp.compiler()?;
    let choice = compiler.get_args().filter_map(|it| it.to_str()?.strip_prefix("-stdlib=")).last();
    Ok([if choice == Some("libc++") { "c++" } else { "stdc++" }, "m"])
}

/// Where a compiler that the user chose keeps its libraries. The default one's are known.
pub(super) fn chosen_compiler_folders() -> Vec<PathBuf> {
    let chosen = [("CXX", Language::Cpp), ("CC", Language::C)];
    let ask = |(variable, language): (&str, Language)| {
        env::var_os(variable)?;
        let output =
            language.compiler().ok()?.arg("-print-search-dirs").env("LC_ALL", "C").output().ok()?;
        let mut lines = output.stdout.split(|byte| *byte == b'\n');
        let list = lines.find_map(|line| line.strip_prefix(b"libraries: ="))?;
        Some(env::split_paths(OsStr::from_bytes(list)).filter(|it| it.is_dir()).collect())
    };
    chosen.into_iter().find_map(ask).unwrap_or_default()
}
