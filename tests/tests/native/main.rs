//! Programs must behave under `jitscope run` as they do when linked natively.
//!
//! A case is one source file in `fixtures/native`. Comment lines in it may say:
//!
//! | Directive | Meaning |
//! |---|---|
//! | `// units: N` | compile it N times, with `-DUNIT=1` and so on; each may use those before it |
//! | `// flags: ...` | more compiler flags, which come last |
//! | `// flags for MACHINE: ...` | the same, for `x86-64` or `aarch64` alone |
//! | `// libraries: ...` | for both links |
//! | `// matrix: NAME` | which of [`Machine::matrix`]'s sets of flags to try |
//! | `// except: ...` | ways of running that are not meant to match |
//! | `// only: MACHINE` | the case is not portable |
//!
//! Emulation is slow, so AArch64 gets a spread of the flags, and each of those one way in turn.
//! `--include-ignored` tries all flags in all ways.

mod machines;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use jitscope_tests::{Outcome, Run, Scratch, fixture, tool};
use libtest_mimic::{Arguments, Trial};
use machines::Machine;

#[derive(Clone)]
struct Case {
    source: PathBuf,
    text: String,
    machine: Machine,
}

impl Case {
    fn directive(&self, name: &str) -> &str {
        let prefix = format!("// {name}: ");
        self.text.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_default()
    }

    fn is_cpp(&self) -> bool {
        self.source.extension().is_some_and(|extension| extension == "cpp")
    }

    fn compile(&self, scratch: &Scratch, compiler: &str, flags: &str) -> Vec<PathBuf> {
        let own = self.directive(&format!("flags for {}", self.machine.name()));
        let compile = |unit| {
            let flags = format!("-g -c -DUNIT={unit} {flags} {} {own}", self.directive("flags"));
            let flags: Vec<_> = flags.split_whitespace().collect();
            self.machine.build(scratch, compiler, &[&self.source], &flags, &format!("unit{unit}.o"))
        };
        (1..=self.directive("units").parse().unwrap_or(1)).map(compile).collect()
    }

    /// With a `turn`, only that one of the ways is tried.
    fn check(&self, compiler: &str, flags: &str, turn: Option<usize>) {
        let scratch = Scratch::new();
        let objects = self.compile(&scratch, compiler, flags);
        let mut inputs: Vec<OsString> = objects.into_iter().map(Into::into).collect();
        inputs.extend(self.directive("libraries").split_whitespace().map(Into::into));
        inputs.extend(self.is_cpp().then(|| "-lstdc++".into()));

        // Bound at once, as ours is: the loader's own lazy binding loses the static chain.
        let kind = if flags.contains("-fno-pic") { "-no-pie" } else { "-pie" };
        let native = self.machine.build(&scratch, "gcc", &inputs, &["-Wl,-z,now", kind], "native");
        let expected = run(&mut self.machine.natively(&native));
        assert!(!expected.stdout.is_empty(), "the case itself is broken: {expected:?}");
        let excepted = Vec::from_iter(self.directive("except").split_whitespace());
        let mut ways = self.machine.ways();
        ways.retain(|way| !way.get_args().any(|word| excepted.iter().any(|it| word == *it)));
        if let Some(turn) = turn {
            ways = vec![ways.swap_remove(turn % ways.len())];
        }
        for mut way in ways {
            assert_eq!(run(way.args(&inputs).arg("--")), expected, "{way:?}");
        }
    }
}

fn run(program: &mut Command) -> Outcome {
    // A program that does not read would break a pipe, so the input is a file.
    let mut shell = tool("sh");
    shell.args(["-c", r#"exec "$@" <"$0""#]).arg(fixture("native/process.c"));
    shell.arg(program.get_program()).args(program.get_args()).env_remove("RUST_LOG");
    shell.args(["-x", "two words", "@not-a-file"]).run()
}

fn trials(source: &Path, machine: Machine, is_thorough: bool) -> Vec<Trial> {
    let text = fs::read_to_string(source).unwrap();
    let case = Case { source: source.to_owned(), text, machine };
    if !["", machine.name()].contains(&case.directive("only")) {
        return Vec::new();
    }
    let compilers = if case.is_cpp() { ["g++", "clang++"] } else { ["gcc", "clang"] };
    let mut trials = Vec::new();
    for compiler in compilers {
        for (flags, is_usual) in machine.matrix(case.directive("matrix"), compiler == compilers[0])
        {
            let file = source.file_name().unwrap().display();
            let name = format!("on {}: {file} {compiler} {flags}", machine.name());
            // A case for this machine alone has no other runs to share the ways with.
            let takes_turns = machine == Machine::Aarch64 && case.directive("only").is_empty();
            let turn = (takes_turns && !is_thorough).then(|| name.bytes().map(usize::from).sum());
            let case = case.clone();
            let trial = Trial::test(name, move || {
                case.check(compiler, &flags, turn);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(!is_usual));
        }
    }
    trials
}

fn main() -> ExitCode {
    let files = fs::read_dir(fixture("native")).unwrap();
    let mut sources: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    sources.sort();
    let arguments = Arguments::from_args();
    let is_thorough = arguments.include_ignored;
    let on = |machine| sources.iter().flat_map(move |source| trials(source, machine, is_thorough));
    let trials = [Machine::X86_64, Machine::Aarch64].into_iter().flat_map(on).collect();
    libtest_mimic::run(&arguments, trials).exit_code()
}
