//! The `jitscope` command.

#![cfg_attr(not(test), no_main)]

mod bench;
mod bounded;
mod console;
mod debug_server;
#[allow(unsafe_code)]
mod entry;
mod executor;
#[allow(unsafe_code)]
mod forward;
mod gpu_agent;
mod inspect;
mod keygen;
#[allow(unsafe_code)]
mod launch;
mod manual;
mod profile;
mod run;
mod service;
mod stacks;
mod wrapper;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use console::tell;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// The status for a failure of jitscope itself, as `env` and `timeout` use it: programs rarely do.
const FAILURE: u8 = 125;

/// The status when only a part could be read.
const PARTIAL: u8 = 2;

/// Makes JIT-compiled code as debuggable as ordinary code, in gdb and lldb.
#[derive(Parser)]
#[command(name = "jitscope", version)]
#[command(after_help = "\
`jitscope --gpu gdb` and `jitscope --gpu lldb` stop in running CUDA kernels too.
That has been tested on a simulated GPU, and never on a real one.")]
enum Command {
    /// Run gdb, at full speed on any JIT engine.
    Gdb(wrapper::Arguments),
    /// Run lldb, at full speed on any JIT engine.
    Lldb(wrapper::Arguments),
    /// The same for lldb-dap, which editors start.
    LldbDap(wrapper::Arguments),
    #[command(hide = true)]
    Gdbserver(wrapper::server::Arguments),
    #[command(hide = true)]
    ShimServer(wrapper::shim_server::Arguments),
    #[command(hide = true)]
    GpuAgent(gpu_agent::Arguments),
    Stacks(stacks::Arguments),
    Profile(profile::Arguments),
    Run(Box<run::Arguments>),
    Executor(executor::Arguments),
    Keygen(keygen::Arguments),
    DebugServer(debug_server::Arguments),
    Inspect(inspect::Arguments),
    Bench(Box<bench::Arguments>),
    Completions(manual::Completions),
    /// Print the manual page, for `man -l -`.
    Manual,
}

fn dispatch(reexec: run::ReexecState) -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    if let Some(error) = wrapper::become_debugger(&words) {
        return fail(&error);
    }
    let link_command = match run::take_link_command(&mut words, reexec) {
        Ok(link_command) => link_command,
        Err(error) => return fail(&error),
    };
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(error) if error.use_stderr() => {
            // With the stream closed there is nobody left to tell.
            let _ = error.print();
            return FAILURE.into();
        }
        Err(help) => match help.print() {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => return fail(&error.into()),
            _ => return ExitCode::SUCCESS,
        },
    };
    let outcome = start_logging().and_then(|()| match command {
        Command::Gdb(_) | Command::Lldb(_) | Command::LldbDap(_) => {
            Err(anyhow::anyhow!("the debugger's name must be the first word after jitscope"))
        }
        Command::Gdbserver(arguments) => wrapper::server::perform(arguments),
        Command::ShimServer(arguments) => wrapper::shim_server::perform(&arguments),
        Command::GpuAgent(arguments) => gpu_agent::perform(arguments),
        Command::Stacks(arguments) => stacks::perform(&arguments),
        Command::Profile(arguments) => profile::perform(&arguments),
        Command::Run(arguments) => run::perform(*arguments, link_command),
        Command::Executor(arguments) => executor::perform(arguments),
        Command::Keygen(arguments) => keygen::perform(arguments),
        Command::DebugServer(arguments) => debug_server::perform(arguments),
        Command::Inspect(arguments) => inspect::perform(arguments),
        Command::Bench(arguments) => bench::perform(*arguments),
        Command::Completions(arguments) => manual::completions(arguments, &Command::command()),
        Command::Manual => manual::manual(Command::command()),
    });
    outcome.unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    tell(format_args!("error: {error:#}"));
    FAILURE.into()
}

/// Logs to standard error what `RUST_LOG` selects, and nothing without it.
fn start_logging() -> anyhow::Result<()> {
    let Some(filter) = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let targets: Targets =
        filter.parse().map_err(|error| anyhow::anyhow!("RUST_LOG={filter}: {error}"))?;
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_span_events(FmtSpan::CLOSE);
    tracing_subscriber::registry().with(log.with_filter(targets)).init();
    Ok(())
}
