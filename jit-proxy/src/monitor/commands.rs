//! `monitor jit` and `monitor gpu`.

use std::path::Path;

use jitscope_inspect::sources::{Findings, scan};
use jitscope_inspect::{Budget, DEFAULT_SIZE_LIMIT, Escaped, Format, Snapshot};

use super::{Monitor, Monitored};
use crate::gpu::Invitations;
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

const HELP: &str = "  jit|gpu list [--json] [--pid PID]
    List the JIT entries or the GPU code objects of every inferior, or of one
  jit|gpu lookup ADDRESS [--json] [--pid PID]
    Give the function, file and line at an address
  jit|gpu extract DIR [--pid PID]
    Write the images to a folder on the server's machine
  gpu events [--pid PID]
    Show the loads and unloads since this was last asked
  gpu target [--pid PID]
    Say how to connect a second debugger to the code objects
";

impl Monitor {
    /// Runs a monitor command, or gives `None` if it is not one of these.
    pub(crate) fn command(&mut self, line: &str) -> Option<String> {
        let mut words: Vec<_> = line.split_whitespace().collect();
        let topic = match *words.first()? {
            "help" => return Some(HELP.to_owned()),
            "jit" => Topic::Jit,
            "gpu" => Topic::Gpu,
            _ => return None,
        };
        let Some((command, pid)) = parse(topic, &mut words) else {
            return Some(format!("Usage:\n{HELP}"));
        };
        let chosen = self.processes.iter_mut().filter(|(it, _)| pid.is_none_or(|pid| pid == **it));
        let chosen: Vec<_> = chosen.collect();
        let several = chosen.len() > 1;
        if chosen.is_empty() {
            return Some("There is no such inferior.\n".to_owned());
        } else if several && matches!(command, Command::Extract(_) | Command::Target) {
            return Some("There are several inferiors; choose one with --pid.\n".to_owned());
        }
        let answers = chosen.into_iter().map(|(pid, process)| {
            let heading = if several { format!("process {pid}:\n") } else { String::new() };
            heading + &process.run(topic, command, &mut self.invitations)
        });
        Some(answers.collect())
    }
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

impl Monitored {
    fn snapshot(&self, topic: Topic) -> Snapshot {
        let mut findings = Findings::default();
        match topic {
            Topic::Jit => {
                scan::jit(&*self.program, self.files.all(), &mut Budget::default(), &mut findings);
            }
            Topic::Gpu => {
                let loaded = self.plugins.accelerator.loaded();
                loaded.iter().for_each(|object| findings.extend(object.findings()));
            }
        }
        Snapshot::new(findings, DEFAULT_SIZE_LIMIT)
    }

    fn run(&mut self, topic: Topic, command: Command, invitations: &mut Invitations) -> String {
        let accelerator = &self.plugins.accelerator;
        let with_warnings = |snapshot: &Snapshot, format, output: String| match format {
            Format::Text => output + &snapshot.warnings(),
            _ => output,
        };
        match command {
            Command::List(Format::Text) | Command::Target
                if topic == Topic::Gpu && !accelerator.is_running() =>
            {
                "No GPU runtime is running.\n".to_owned()
            }
            Command::List(format) => {
                let snapshot = self.snapshot(topic);
                with_warnings(&snapshot, format, snapshot.listing(format))
            }
            Command::Lookup(address, format) => {
                let snapshot = self.snapshot(topic);
                with_warnings(&snapshot, format, snapshot.lookup(address, format).output)
            }
            Command::Extract(folder) => match self.snapshot(topic).extract(folder) {
                Ok(paths) => paths.iter().map(|path| format!("{}\n", path.display())).collect(),
                Err(error) => format!("error: {error}\n"),
            },
            Command::Events => {
                let (lost, events) = accelerator.take_events();
                let lost = (lost > 0).then(|| format!("{lost} earlier events were not kept\n"));
                lost.into_iter()
                    .chain(events.iter().map(|it| format!("{}\n", Escaped(it))))
                    .collect()
            }
            Command::Target => invitations.instructions(accelerator),
        }
    }
}
