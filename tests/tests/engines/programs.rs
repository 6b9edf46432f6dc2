//! For each engine, a program that crashes or stops in a function named `checkout`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, built, fixture, gdb, jitscope, lldb, tool, wrapped};

pub struct Program {
    pub scratch: Scratch,
    pub command: Vec<OsString>,
    /// What the function's frame shows beside its name, where the engine has lines.
    pub line: Option<&'static str>,
    /// Whether the user must ask to stop at its fault, which its engine would deal with.
    is_trap: bool,
}

macro_rules! words {
    ($($word:expr),*) => { vec![$(OsString::from($word)),*] };
}

fn source(name: &str) -> PathBuf {
    fixture("engines").join(name)
}

fn installed(name: &str) -> OsString {
    tool(name).get_program().into()
}

impl Program {
    pub fn new(command: Vec<OsString>, line: Option<&'static str>) -> Self {
        Self { scratch: Scratch::new(), command, line, is_trap: false }
    }

    /// One that is made from C.
    pub fn from_c(name: &str, source: &str) -> Self {
        let mut program = Self::new(Vec::new(), None);
        let source = [program.scratch.write("main.c", source)];
        program.command.push(program.scratch.build("gcc", &source, &["-g"], name).into());
        program
    }

    pub fn with(mut self, arguments: &[&str]) -> Self {
        self.command.extend(arguments.iter().map(Into::into));
        self
    }

    pub fn gdb(&self, commands: &[&str]) -> Command {
        let mut gdb = wrapped(&gdb(commands));
        gdb.args(self.is_trap.then_some("-iex=handle SIGSEGV stop"));
        self.prepare(gdb.arg("--args").args(&self.command));
        gdb
    }

    /// `on_crash` run only if it crashes, and the others only until then.
    pub fn lldb(&self, commands: &[&str], on_crash: &[&str]) -> Command {
        let mut lldb = wrapped(&lldb(commands));
        lldb.args(["-O", "settings set target.preload-symbols false"]);
        if self.is_trap {
            lldb.args(["-O", "process handle SIGSEGV --stop true"]);
        }
        lldb.args(on_crash.iter().chain(&["kill", "quit"]).flat_map(|command| ["-k", command]));
        self.prepare(lldb.arg("--").args(&self.command));
        lldb
    }

    pub fn prepare<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.current_dir(self.scratch.root()).env("TMPDIR", self.scratch.root());
        command.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
    }

    /// `jitscope WORDS`, followed by its command.
    pub fn under(&self, words: &[&str]) -> Command {
        let mut command = jitscope();
        self.prepare(command.args(words).args(&self.command));
        command
    }
}

pub fn julia() -> Program {
    let julia = built("engines/julia/bin/julia");
    Program::new(
        words![julia, "--startup-file=no", "--threads=2", source("crash.jl")],
        Some(".jl:"),
    )
}

pub fn numba() -> Program {
    let mut program = Program::new(words![built("python/bin/python")], Some("crash_numba.py:7"));
    let script = std::fs::read(source("crash_numba.py")).unwrap();
    program.command.push(program.scratch.write("crash_numba.py", script).into());
    program
}

pub fn jvm() -> Program {
    let program =
        Program::new(words![installed("java"), "-Xbatch", "-Xmx32m", "Crash"], Some("Crash.java:"));
    tool("javac").arg("-d").arg(program.scratch.root()).arg(source("Crash.java")).run().success();
    program
}

pub fn node() -> Program {
    Program::new(words![installed("node"), source("crash.js")], None)
}

pub fn php() -> Program {
    let jit = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=8M", "-dopcache.jit=function"];
    Program::new(
        words![installed("php"), jit[0], jit[1], jit[2], source("crash.php")],
        Some("crash.php:2"),
    )
}

pub fn clang_repl() -> Program {
    let input = format!("#include {:?}", source("crash.cpp"));
    Program::new(words![installed("clang-repl"), input], Some("crash.cpp:1"))
}

pub fn cpython() -> Program {
    Program::new(words![built("engines/python/bin/python3"), source("crash.py")], None)
}

pub fn ruby() -> Program {
    Program::new(words![built("engines/ruby/bin/ruby"), "--yjit", source("crash.rb")], None)
}

pub fn bun() -> Program {
    Program::new(words![built("engines/bun/node_modules/.bin/bun"), source("crash_bun.js")], None)
}

pub fn erlang() -> Program {
    Program::new(words![source("crash.escript")], None)
}

pub fn wasmtime() -> Program {
    let command = words![built("engines/wasmtime/bin/wasmtime"), source("crash.wat")];
    Program { is_trap: true, ..Program::new(command, None) }
}

pub fn dotnet() -> Program {
    let root = built("engines/dotnet-sdk/lib/dotnet");
    let program = Program::new(words![root.join("dotnet"), "Crash.dll"], None);
    let compile = r#"exec "$0/dotnet" "$0"/sdk/*/Roslyn/bincore/csc.dll -nologo -unsafe "$1" \
        $(printf ' -r:%s' "$0"/packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Runtime.dll \
        "$0"/packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Console.dll) -out:Crash.dll"#;
    program
        .prepare(tool("sh").args(["-c", compile]).arg(&root).arg(source("Crash.cs")))
        .run()
        .success();
    let framework = r#"{"name": "Microsoft.NETCore.App", "version": "8.0.0"}"#;
    let options =
        format!(r#"{{"runtimeOptions": {{"rollForward": "Major", "framework": {framework}}}}}"#);
    program.scratch.write("Crash.runtimeconfig.json", options);
    program
}

/// The process that a transcript of gdb's `info inferiors` shows.
pub fn pid_in(transcript: &str) -> String {
    let (_, rest) = transcript
        .rsplit_once("* 1 ")
        .map_or(transcript, |(_, row)| row)
        .split_once("process ")
        .unwrap_or_else(|| panic!("{transcript}"));
    rest.split(' ').next().unwrap().to_owned()
}

/// The files that a process has written for perf.
pub fn perf_files(pid: &str) -> Vec<PathBuf> {
    let is_its = |name: &str| {
        (name.starts_with("perf") || name.starts_with("jit-"))
            && name.split(['-', '.']).any(|it| it == pid)
    };
    let files = std::fs::read_dir("/tmp").unwrap().flatten();
    files.filter(|it| is_its(&it.file_name().to_string_lossy())).map(|it| it.path()).collect()
}
