//! One run of one case: the command line, the clock, and the checks that make the run count.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use super::case::{Case, Debugger, Executor, Linker, Shape, Switch, word};
use super::child::{Child, Discarded, number_after, peak_memory, server_memory};
use super::debugger::{Dialect, GDB, LLDB, STOPPED, Start};
use super::report::{Counts, Sample};
use super::tools::{Tool, Tools};
use super::workload::{Engine, LIST, Workload};

/// How long a listener may take to start.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What the runs share. None of it is made on their time.
pub(super) struct Bench {
    pub(super) tools: Tools,
    jitscope: PathBuf,
    workloads: Vec<(Shape, Workload)>,
    listener: Option<Listener>,
}

impl Bench {
    pub(super) fn prepare(
        cases: &[Case],
        own_inputs: &[PathBuf],
        engine: &Engine,
    ) -> anyhow::Result<Self> {
        let tools = Tools::find(cases)?;
        let jitscope = env::current_exe().context("cannot find the jitscope binary")?;
        let mut workloads = Vec::new();
        for case in cases {
            if workloads.iter().all(|(shape, _)| *shape != case.shape) {
                workloads.push((case.shape, Workload::new(case.shape, own_inputs, engine)?));
            }
        }
        let over_tcp = cases.iter().any(|case| case.executor == Executor::Tcp);
        let listener = over_tcp.then(|| Listener::start(&jitscope)).transpose();
        let listener = listener.context("cannot start a TCP executor")?;
        Ok(Self { tools, jitscope, workloads, listener })
    }

    /// Fails with [`Discarded`] if the run does not count.
    pub(super) fn run(&self, case: &Case, limit: Duration) -> anyhow::Result<Sample> {
        let found = self.workloads.iter().find(|(shape, _)| *shape == case.shape);
        let (_, workload) = found.context("the case has no workload")?;
        let mut program = self.program(case, workload);
        program.current_dir(workload.folder());
        let started = Instant::now();
        let run = Run { workload, started, deadline: started + limit };
        let dialect = match case.debugger {
            Debugger::None => return run.until_exit(program),
            Debugger::Gdb => &GDB,
            Debugger::Lldb => &LLDB,
        };
        let debugger = match case.wrapper {
            Switch::On => self.tools.wrapped(dialect.tool, &self.jitscope),
            Switch::Off => self.tools.command(dialect.tool),
        };
        run.until_breakpoint(debugger, program, case.executor, dialect)
    }

    fn program(&self, case: &Case, workload: &Workload) -> Command {
        let mut command = Command::new(&self.jitscope);
        match case.linker {
            Linker::Jitscope => self.add_run_options(&mut command, case),
            Linker::LlvmJitlink => {
                command = self.tools.command(Tool::LlvmJitlink);
                // Its threads can make a debugger lose entries.
                command.args((case.debugger != Debugger::None).then_some("--num-threads=0"));
                command.args((case.executor == Executor::Spawn).then_some("--oop-executor"));
            }
            Linker::Engine => {
                let mut words = workload.arguments().into_iter();
                command = Command::new(words.next().unwrap_or_default());
                command.args(words);
                return command;
            }
            Linker::Unmerged => {
                command.args(["bench", "--unmerged", LIST]);
                return command;
            }
        }
        command.args(workload.arguments());
        command
    }

    fn add_run_options(&self, command: &mut Command, case: &Case) {
        command.args(["run", "--stats", "--executor"]);
        match &self.listener {
            Some(listener) if case.executor == Executor::Tcp => {
                command.args([&listener.url, "--key-file"]).arg(&listener.key)
            }
            _ => command.arg(word(case.executor)),
        };
        if let Some(settings) = case.settings {
            command.args(["--auto-register", &word(settings.auto_register)]);
            command.args(["--compaction", &word(settings.compaction)]);
            command.args(settings.batch.map(|size| format!("--batch={size}")));
        }
    }
}

struct Run<'a> {
    workload: &'a Workload,
    started: Instant,
    deadline: Instant,
}

impl Run<'_> {
    fn until_exit(&self, program: Command) -> anyhow::Result<Sample> {
        let mut child = Child::start(program, self.deadline)?;
        let (status, memory) = child.finish("")?;
        let time = self.started.elapsed();
        ensure!(status.success(), child.failure(&format!("failed ({status})")));
        let counts = counts(&child.transcript());
        Ok(Sample { time, program_memory: Some(memory), debugger_memory: None, counts })
    }

    fn until_breakpoint(
        &self,
        mut command: Command,
        mut program: Command,
        executor: Executor,
        dialect: &Dialect,
    ) -> anyhow::Result<Sample> {
        let mut controller = None;
        let function = self.workload.breakpoint();
        if executor == Executor::Local {
            (dialect.add_arguments)(&mut command, Start::Launch(&program), function);
        } else {
            program.args(["--debug-listen", "127.0.0.1:0"]);
            let controller = controller.insert(Child::start(program, self.deadline)?);
            let address = controller.await_line("Listening on ")?;
            (dialect.add_arguments)(&mut command, Start::Connect(&address), function);
        }
        command.current_dir(self.workload.folder());
        let mut debugger = Child::start(command, self.deadline)?;
        debugger.await_line(STOPPED)?;
        let time = self.started.elapsed();

        let stop = debugger.transcript();
        ensure!(dialect.has_hit(&stop, function), Discarded("never hit the breakpoint".into()));
        let program_memory =
            number_after(dialect.process, &stop).and_then(|id| peak_memory(id as i32));
        let debugger_memory =
            peak_memory(debugger.id.as_raw_pid()).map(|own| own + server_memory(debugger.id));
        debugger.finish(&dialect.questions())?;
        let (known, all) =
            (dialect.functions_known(&debugger.transcript()), self.workload.functions());
        ensure!(known == all, Discarded(format!("lost objects: knew {known} of {all} functions")));

        controller.as_mut().map(|controller| controller.finish("")).transpose()?;
        let counts = counts(&controller.unwrap_or(debugger).transcript());
        Ok(Sample { time, program_memory, debugger_memory, counts })
    }
}

/// Reads what `jitscope run --stats` printed.
fn counts(transcript: &str) -> Option<Counts> {
    let count = |name| number_after(name, transcript);
    Some(Counts {
        rendezvous: count("rendezvous:")?,
        round_trips: count("round trips:")?,
        shipped_bytes: count("code bytes:")? + count("data bytes:")? + count("debug bytes:")?,
        registered_bytes: count("bytes held for debuggers:")?,
    })
}

/// An executor on loopback, with a key of its own.
struct Listener {
    url: String,
    key: PathBuf,
    _process: Child,
    _folder: TempDir,
}

impl Listener {
    fn start(jitscope: &Path) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("jitscope-bench-").tempdir()?;
        let key = folder.path().join("key");
        let start = |arguments: &[&str]| {
            let mut command = Command::new(jitscope);
            command.args(arguments).arg(&key);
            Child::start(command, Instant::now() + TIMEOUT)
        };
        let mut keygen = start(&["keygen"])?;
        ensure!(keygen.finish("")?.0.success(), keygen.failure("keygen failed"));
        let mut process = start(&["executor", "--listen", "tcp://127.0.0.1:0", "--key-file"])?;
        let url = process.await_line("Listening on ")?;
        Ok(Self { url, key, _process: process, _folder: folder })
    }
}
