//! Runs one seed's session, plain and wrapped, and judges it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::{fs, iter};

use jitscope_tests::{Outcome, Run, TIME_LIMIT, gdb, lldb, wrapped};

use crate::Debugger;
use crate::engine::source;
use crate::orders::plan;
use crate::random::Random;
use crate::script::script;
use crate::transcript::Transcript;

/// How often the plain debugger must repeat itself before a difference counts against the wrapper.
const CONFIRMATIONS: usize = 2;
/// How the wrapper's warnings start, when it cannot keep a breakpoint or a name.
const REFUSALS: [&str; 2] = ["a breakpoint that was set by address", "the JIT code at"];

pub enum Verdict {
    Same,
    Different(String),
    /// The first difference is one of the [`REFUSALS`].
    Refused,
    NotJudged(String),
}

pub struct Session<'a> {
    debugger: Debugger,
    /// Where the engine is. The script and the transcripts go there too.
    folder: &'a Path,
    name: String,
    orders: Vec<String>,
    script: String,
}

impl<'a> Session<'a> {
    pub fn new(debugger: Debugger, seed: u64, folder: &'a Path) -> Self {
        let mut random = Random(seed);
        let plan = plan(&mut random, debugger);
        let script = script(&mut random, debugger, &plan);
        let name = format!("{}-{seed}", debugger.name());
        fs::write(folder.join(format!("{name}.script")), &script).unwrap();
        Self { debugger, folder, name, orders: plan.orders, script }
    }

    /// With `wrap` off, this compares the plain debugger with itself, to try the test.
    pub fn judge(&self, wrap: bool) -> Verdict {
        let plain = self.run(self.command(), "plain");
        if let Some(failure) = plain.failure() {
            return Verdict::NotJudged(failure.to_owned());
        }
        let command = if wrap { wrapped(&self.command()) } else { self.command() };
        let replay = self.write_replay(&command);
        let ours = self.run(command, "wrapped");
        if ours == plain {
            return Verdict::Same;
        }
        if plain.mentions("SIGUSR2") {
            return Verdict::NotJudged("the plain debugger left a breakpoint in a child".into());
        }
        let difference = plain.difference(&ours, "wrapped");
        if REFUSALS.iter().any(|it| difference.contains(&format!("wrapped| warning: {it}"))) {
            return Verdict::Refused;
        }
        for _ in 0..if wrap { CONFIRMATIONS } else { 0 } {
            let again = self.run(self.command(), "again");
            if again != plain {
                let difference = plain.difference(&again, "again");
                return Verdict::NotJudged(format!("two plain runs differ at {difference}"));
            }
        }
        Verdict::Different(format!(
            "{}  orders: {}\n  commands: {}\n  replay: sh {replay}",
            difference,
            self.orders.join(" "),
            self.script.trim_end().replace("\n\n", " | ").replace('\n', "; "),
        ))
    }

    /// The plain debugger. It is kept from the C library's debug information, which is slow to read.
    fn command(&self) -> Command {
        let play = format!("play {}.script", self.name);
        let mut command;
        match self.debugger {
            Debugger::Gdb => {
                command = gdb(&[&format!("source {}", source("in_gdb.py").display()), &play]);
                command.args(["-iex", "set debug-file-directory", "--args"]);
            }
            Debugger::Lldb => {
                let import = format!("command script import '{}'", source("in_lldb.py").display());
                command = lldb(&[&import, &play]);
                for setting in [
                    "symbols.enable-external-lookup false",
                    "stop-disassembly-display never",
                    "stop-line-count-before 0",
                    "stop-line-count-after 0",
                    "auto-confirm true",
                ] {
                    command.arg("-O").arg(format!("settings set {setting}"));
                }
                command.arg("--");
            }
        }
        command.current_dir(self.folder).arg("./engine").args(&self.orders);
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    fn run(&self, mut command: Command, extension: &str) -> Transcript {
        // The player ends most hangs. Any other is one seed's verdict too, and not the end of the test.
        let outcome = catch_unwind(AssertUnwindSafe(|| command.run_within(TIME_LIMIT / 2)));
        let hung = || Outcome { status: -1, stdout: "$ (it hung)".into(), stderr: String::new() };
        let transcript = Transcript::of(&outcome.unwrap_or_else(|_| hung()));
        fs::write(self.folder.join(format!("{}.{extension}", self.name)), transcript.text())
            .unwrap();
        transcript
    }

    /// Writes a shell script that runs `command`, or the plain debugger if given `plain`.
    fn write_replay(&self, command: &Command) -> String {
        let text = format!(
            "cd \"$(dirname \"$0\")\" || exit\n[ \"$1\" = plain ] && exec {}\nexec {}\n",
            for_shell(&self.command()),
            for_shell(command),
        );
        let path = self.folder.join(format!("{}.sh", self.name));
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }
}

fn for_shell(command: &Command) -> String {
    let variables = command.get_envs();
    let variables = variables
        .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
    let words = iter::once(command.get_program()).chain(command.get_args());
    let words = variables.chain(words.map(|word| word.display().to_string()));
    let quoted: Vec<_> = words.map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    format!("env {}", quoted.join(" "))
}
