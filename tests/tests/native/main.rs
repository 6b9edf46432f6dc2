//! Programs must behave under `jitscope run` as they do when linked natively.
//!
//! A case is one source file in `fixtures/native`. Comment lines in it may say:
//!
//! | Directive | Meaning |
//! |---|---|
//! | `// units: N` | compile it N times, with `-DUNIT=1` and so on; each may use those before it |
//! | `// flags: ...` | more compiler flags, which come last |
//! | `// libraries: ...` | for both links |
//! | `// matrix: NAME` | which of [`matrix`]'s sets of flags to try |
//! | `// except: ...` | ways of running that are not meant to match |

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use jitscope_tests::{Outcome, Run, Scratch, fixture, jitscope, tool};
use libtest_mimic::{Arguments, Trial};

/// Each case is run in each of these ways.
const WAYS: [&str; 4] = ["--executor=local", "--executor=spawn", "--one-at-a-time", "--lazy"];

fn matrix(name: &str) -> Vec<String> {
    let flags: &[&str] = match name {
        "" => return vec!["-O0 -fPIE".into(), "-O2 -fPIC -fno-plt -ffunction-sections".into()],
        "full" => &[
            "-fPIE",
            "-fPIC",
            "-mcmodel=large",
            "-fcommon",
            "-ffunction-sections",
            "-gz",
            "-gsplit-dwarf",
            "-gdwarf-4",
            "-fno-plt",
            "-ftls-model=initial-exec",
            "-mtls-dialect=gnu2",
            // These differ from the default only in position-independent code.
            "-fPIC -mcmodel=large",
            "-fPIC -mtls-dialect=gnu2",
        ],
        "tls" => &["-fPIE", "-fPIC", "-fPIC -ftls-model=initial-exec", "-fPIC -mtls-dialect=gnu2"],
        other => panic!("no matrix is called {other}"),
    };
    flags.iter().flat_map(|flags| ["-O0", "-O2"].map(|level| format!("{level} {flags}"))).collect()
}

#[derive(Clone)]
struct Case {
    source: PathBuf,
    text: String,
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
        let compile = |unit| {
            let flags = format!("-g -c -DUNIT={unit} {flags} {}", self.directive("flags"));
            let flags: Vec<_> = flags.split_whitespace().collect();
            scratch.build(compiler, &[&self.source], &flags, &format!("unit{unit}.o"))
        };
        (1..=self.directive("units").parse().unwrap_or(1)).map(compile).collect()
    }

    fn check(&self, compiler: &str, flags: &str) {
        let scratch = Scratch::new();
        let objects = self.compile(&scratch, compiler, flags);
        let mut inputs: Vec<OsString> = objects.into_iter().map(Into::into).collect();
        inputs.extend(self.directive("libraries").split_whitespace().map(Into::into));
        inputs.extend(self.is_cpp().then(|| "-lstdc++".into()));

        // Bound at once, as ours is: the loader's own lazy binding loses the static chain.
        let native = scratch.build("gcc", &inputs, &["-Wl,-z,now"], "native");
        let expected = run(&mut Command::new(native));
        assert!(!expected.stdout.is_empty(), "the case itself is broken: {expected:?}");
        for way in WAYS.iter().filter(|way| !self.directive("except").contains(**way)) {
            assert_eq!(
                run(jitscope().args(["run", way]).args(&inputs).arg("--")),
                expected,
                "{way}"
            );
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

fn trials(source: &Path) -> Vec<Trial> {
    let case = Case { source: source.to_owned(), text: fs::read_to_string(source).unwrap() };
    let compilers = if case.is_cpp() { ["g++", "clang++"] } else { ["gcc", "clang"] };
    let mut trials = Vec::new();
    for compiler in compilers {
        for flags in matrix(case.directive("matrix")) {
            let name = format!("{} {compiler} {flags}", source.file_name().unwrap().display());
            let case = case.clone();
            trials.push(Trial::test(name, move || {
                case.check(compiler, &flags);
                Ok(())
            }));
        }
    }
    trials
}

fn main() -> ExitCode {
    let files = fs::read_dir(fixture("native")).unwrap();
    let mut sources: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    sources.sort();
    let trials = sources.iter().flat_map(|source| trials(source)).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
