//! `jitscope stacks`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use jitscope_debug_target::Pid;
use jitscope_debug_target::observe::{Crashes, Family, stacks_of};
use jitscope_engines::{Launches, missing_switches, sets_switches};
use jitscope_inspect::Escaped;
use jitscope_inspect::stacks::Stacks;

use crate::console::{print, tell};
use crate::{PARTIAL, launch};

/// Print backtraces through JIT and native frames: of a process, a core, or a command's crashes.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub(crate) struct Arguments {
    /// A live process, which is paused while its stacks are copied
    #[arg(long, short, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// The core file of a process
    #[arg(long, group = "subject", value_name = "FILE")]
    core: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run this, and report on standard error if it or any of its children crashes
    #[arg(last = true, group = "subject")]
    command: Vec<OsString>,
}

pub(crate) fn perform(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let stacks = match (arguments.pid.map(Pid), &arguments.core) {
        (Some(pid), _) => {
            let mut stacks = stacks_of(pid)?;
            stacks.warnings.extend(missing_switches(pid));
            stacks
        }
        (_, Some(core)) => Stacks::of_core(core)?,
        _ => return run(arguments),
    };
    let _ = print(render(&stacks, arguments.json)?)?;
    warn(&stacks, arguments.json);
    Ok(if stacks.is_partial { PARTIAL.into() } else { ExitCode::SUCCESS })
}

/// This process becomes the command, so its id, streams, signals and status need no passing on.
fn run(&Arguments { json, ref command, .. }: &Arguments) -> anyhow::Result<ExitCode> {
    sets_switches()?;
    if let Some(exit) = launch::stay_behind_if_reaper()? {
        return Ok(launch::end_as(exit));
    }
    launch::start_tracer(|pid, ready| {
        let crashes = Crashes::new(|stacks| {
            render(&stacks, json).iter().for_each(|text| tell(text.trim_end()));
            warn(&stacks, json);
        });
        match Family::seize(pid, Launches::from_environment().without_intrusive_switches(), crashes)
        {
            Ok(family) => {
                drop(ready);
                family.follow();
            }
            Err(error) => tell(format_args!(
                "warning: crashes will not be reported, because the command cannot be traced: {error}"
            )),
        }
    })?;
    Ok(launch::execute(command).into())
}

fn render(stacks: &Stacks, json: bool) -> serde_json::Result<String> {
    Ok(if json { serde_json::to_string(stacks)? + "\n" } else { stacks.to_string() })
}

/// JSON has the warnings in it.
fn warn(stacks: &Stacks, json: bool) {
    for warning in stacks.warnings.iter().filter(|_| !json) {
        tell(format_args!("warning: {}", Escaped(warning)));
    }
}
