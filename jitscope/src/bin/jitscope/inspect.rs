//! `jitscope inspect`.

use std::env;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};

use anyhow::Context;
use jitscope_debug_server::inspect::watch;
use jitscope_inspect::{DEFAULT_SIZE_LIMIT, Format, Snapshot, Subject};
use rustix::process::{
    Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal, set_parent_process_death_signal,
};

use crate::forward;

/// List the JIT entries and GPU code objects of a process, a core file or a file on disk.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub(crate) struct Arguments {
    /// A live process, which is not stopped
    #[arg(long, short, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// A core file
    #[arg(long, group = "subject", value_name = "FILE")]
    core: Option<PathBuf>,
    /// A code object, cubin, offload bundle or fatbin, or a host file that holds some
    #[arg(group = "subject")]
    file: Option<PathBuf>,
    /// Give the function, file and line at this hexadecimal address; exit with 1 if there is none
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    lookup: Option<u64>,
    /// Write each image to this folder, named by its number in the listing
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// Follow the process's loads and unloads until it ends or this is interrupted
    #[arg(long, conflicts_with_all = ["core", "file", "lookup", "size_limit"])]
    watch: bool,
    /// Do the watching for this parent process
    #[arg(long, hide = true, requires = "watch")]
    tracer_for: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Copy and decompress no more than this
    #[arg(long, value_name = "BYTES", default_value_t = DEFAULT_SIZE_LIMIT)]
    size_limit: u64,
}

fn parse_address(text: &str) -> Result<u64, &'static str> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16)
        .map_err(|_| "expected a hexadecimal address, such as 0x7f3a10002000")
}

pub(crate) fn main(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let format = if arguments.json { Format::Json } else { Format::Text };
    if let Some(pid) = arguments.pid.filter(|_| arguments.watch) {
        return match arguments.tracer_for {
            None => start_tracer(),
            Some(parent) => trace(parent, pid, format, arguments.extract.as_deref()),
        };
    }
    let subject = match (arguments.pid, arguments.core, arguments.file) {
        (Some(pid), ..) => Subject::Process(pid),
        (_, Some(core), _) => Subject::Core(core),
        (.., file) => Subject::File(file.unwrap_or_default()),
    };
    let snapshot = Snapshot::take(&subject, arguments.size_limit)?;
    if let Some(folder) = &arguments.extract {
        snapshot.extract(folder)?;
    }
    let (output, status) = match arguments.lookup.map(|address| snapshot.lookup(address, format)) {
        Some(lookup) => (lookup.output, u8::from(!lookup.found)),
        None => (snapshot.listing(format), 0),
    };
    match io::stdout().write_all(output.as_bytes()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written?,
    }
    if format == Format::Text {
        eprint!("{}", snapshot.warnings());
    }
    Ok(status.into())
}

/// A tracer that is killed leaves its breakpoints behind, and they kill the process. So the tracing
/// is left to a child, out of the way of signals to this one and to its group.
fn start_tracer() -> anyhow::Result<ExitCode> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).arg(format!("--tracer-for={}", process::id()));
    let mut tracer = command.process_group(0).spawn().context("cannot start the tracer")?;
    let handle = pidfd_open(Pid::from_child(&tracer), PidfdFlags::empty())?;
    forward::signals(move |_| _ = pidfd_send_signal(&handle, Signal::TERM))?;
    let status = tracer.wait()?;
    let code = status.code().with_context(|| format!("the tracer ended with {status}"))?;
    Ok((code as u8).into())
}

fn trace(
    parent: u32,
    pid: i32,
    format: Format,
    extract: Option<&Path>,
) -> anyhow::Result<ExitCode> {
    set_parent_process_death_signal(Some(Signal::TERM))?;
    if parent_id() == parent {
        watch(pid, format, extract, &mut |text| match io::stdout().write_all(text.as_bytes()) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        })?;
    }
    Ok(ExitCode::SUCCESS)
}
