//! `monitor jit` and `monitor gpu`.

use std::collections::BTreeMap;
use std::path::Path;

use jitscope_inspect::process::Program;
use jitscope_inspect::sources::{Findings, scan};
use jitscope_inspect::{Budget, DEFAULT_SIZE_LIMIT, Escaped, Format, Snapshot};

use super::{Monitor, Monitored};
use crate::gpu::Invitations;
use crate::loaded_files::LoadedFiles;
use jitscope_debug_target::Pid;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    Jit,
    Gpu,
}

#[derive(Clone, Copy)]
enum Command<'a> {
    List(Format),
    Lookup(u64, Format),
    Extract(&'a Path),
    Events,
    Target,
}

const JIT_HELP: &str = "  jit list [--json] [--pid PID]
    List the JIT entries of every inferior, or of one
  jit lookup ADDRESS [--json] [--pid PID]
    Give the function, file and line at an address
  jit extract DIR [--pid PID]
    Write the images to a folder on the server's machine
";

const GPU_HELP: &str = "  gpu list|lookup|extract ...
    The same for the GPU code objects
  gpu events [--pid PID]
    Show the loads and unloads since this was last asked
  gpu target [--pid PID]
    Say how to connect a second debugger to the code objects
";

impl Monitor {
    /// Runs a monitor command, or gives `None` if it is not one of these.
    pub(crate) fn command(&mut self, line: &str) -> Option<String> {
        let run = |process: &mut Monitored, topic, command: Command| {
            process.run(topic, command, &mut self.invitations)
        };
        answer(line, &[Topic::Jit, Topic::Gpu], &mut self.processes, run)
    }
}

/// The same for processes that have no monitor, and so only JIT code. `parts` takes one apart.
pub(crate) fn jit_command<P>(
    line: &str,
    processes: &mut BTreeMap<Pid, P>,
    parts: impl Fn(&P) -> (&dyn Program, &LoadedFiles),
) -> Option<String> {
    answer(line, &[Topic::Jit], processes, |process, _, command| {
        let (program, files) = parts(process);
        report(&jit_snapshot(program, files), command)
    })
}

fn answer<P>(
    line: &str,
    topics: &[Topic],
    processes: &mut BTreeMap<Pid, P>,
    mut run: impl FnMut(&mut P, Topic, Command) -> String,
) -> Option<String> {
    let help: String =
        topics.iter().map(|&it| if it == Topic::Jit { JIT_HELP } else { GPU_HELP }).collect();
    let mut words: Vec<_> = line.split_whitespace().collect();
    let topic = match *words.first()? {
        "help" => return Some(help),
        "jit" => Topic::Jit,
        "gpu" if topics.contains(&Topic::Gpu) => Topic::Gpu,
        _ => return None,
    };
    let Some((command, pid)) = parse(topic, &mut words) else {
        return Some(format!("Usage:\n{help}"));
    };
    let chosen: Vec<_> =
        processes.iter_mut().filter(|(it, _)| pid.is_none_or(|pid| pid == **it)).collect();
    let several = chosen.len() > 1;
    if chosen.is_empty() {
        return Some("There is no such inferior.\n".to_owned());
    } else if several && matches!(command, Command::Extract(_) | Command::Target) {
        return Some("There are several inferiors; choose one with --pid.\n".to_owned());
    }
    let answers = chosen.into_iter().map(|(pid, process)| {
        let heading = if several { format!("process {pid}:\n") } else { String::new() };
        heading + &run(process, topic, command)
    });
    Some(answers.collect())
}

fn parse<'a>(topic: Topic, words: &mut Vec<&'a str>) -> Option<(Command<'a>, Option<Pid>)> {
    let json = words.extract_if(.., |word| *word == "--json").count() > 0;
    let format = if json { Format::Json } else { Format::Text };
    let mut pid = None;
    if let Some(index) = words.iter().position(|&word| word == "--pid") {
        pid = Some(Pid(words.get(index + 1)?.parse().ok()?));
        words.drain(index..index + 2);
    }
    let command = match words[1..] {
        [] | ["list"] => Command::List(format),
        ["lookup", address] => {
            Command::Lookup(u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?, format)
        }
        ["extract", folder] if !json => Command::Extract(Path::new(folder)),
        ["events"] if topic == Topic::Gpu && !json => Command::Events,
        ["target"] if topic == Topic::Gpu && !json => Command::Target,
        _ => return None,
    };
    Some((command, pid))
}

fn jit_snapshot(program: &dyn Program, files: &LoadedFiles) -> Snapshot {
    let mut findings = Findings::default();
    scan::jit(program, files.all(), &mut Budget::default(), &mut findings);
    Snapshot::new(findings, DEFAULT_SIZE_LIMIT)
}

/// The output of a command that only reads images.
fn report(snapshot: &Snapshot, command: Command) -> String {
    let with_warnings = |format, output: String| match format {
        Format::Text => output + &snapshot.warnings(),
        _ => output,
    };
    match command {
        Command::List(format) => with_warnings(format, snapshot.listing(format)),
        Command::Lookup(address, format) => {
            with_warnings(format, snapshot.lookup(address, format).output)
        }
        Command::Extract(folder) => match snapshot.extract(folder) {
            Ok(paths) => paths.iter().map(|path| format!("{}\n", path.display())).collect(),
            Err(error) => format!("error: {error}\n"),
        },
        Command::Events | Command::Target => String::new(),
    }
}

impl Monitored {
    fn run(&mut self, topic: Topic, command: Command, invitations: &mut Invitations) -> String {
        let accelerator = &self.plugins.accelerator;
        match command {
            _ if topic == Topic::Jit => report(&jit_snapshot(&*self.program, &self.files), command),
            Command::List(Format::Text) | Command::Target if !accelerator.is_running() => {
                "No GPU runtime is running.\n".to_owned()
            }
            Command::Events => {
                let (lost, events) = accelerator.take_events();
                let lost = (lost > 0).then(|| format!("{lost} earlier events were not kept\n"));
                lost.into_iter()
                    .chain(events.iter().map(|it| format!("{}\n", Escaped(it))))
                    .collect()
            }
            Command::Target => invitations.instructions(accelerator),
            _ => {
                let mut findings = Findings::default();
                accelerator.loaded().iter().for_each(|object| findings.extend(object.findings()));
                report(&Snapshot::new(findings, DEFAULT_SIZE_LIMIT), command)
            }
        }
    }
}
