//! The `jitscope` command.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod debug_server;
mod executor;
#[allow(unsafe_code)]
mod forward;
mod inspect;
mod keygen;
mod run;
mod service;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// The status for a failure of jitscope itself, as `env` and `timeout` use it: programs rarely do.
const FAILURE: u8 = 125;

/// Links object files into a running process and makes them debuggable in gdb and lldb.
#[derive(Parser)]
#[command(name = "jitscope", version)]
enum Command {
    Run(Box<run::Arguments>),
    Executor(executor::Arguments),
    Keygen(keygen::Arguments),
    DebugServer(debug_server::Arguments),
    Inspect(inspect::Arguments),
    Bench(Box<bench::Arguments>),
}

fn main() -> ExitCode {
    let words = match run::expand_response_files(std::env::args_os().collect()) {
        Ok(words) => words,
        Err(error) => return fail(&error),
    };
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(error) => {
            // With the stream closed there is nobody left to tell.
            let _ = error.print();
            return if error.use_stderr() { FAILURE.into() } else { ExitCode::SUCCESS };
        }
    };
    let outcome = start_logging().and_then(|()| match command {
        Command::Run(arguments) => run::main(*arguments),
        Command::Executor(arguments) => executor::main(arguments),
        Command::Keygen(arguments) => keygen::main(arguments),
        Command::DebugServer(arguments) => debug_server::main(arguments),
        Command::Inspect(arguments) => inspect::main(arguments),
        Command::Bench(arguments) => bench::main(*arguments),
    });
    outcome.unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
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
        .with_span_events(FmtSpan::CLOSE);
    tracing_subscriber::registry().with(log.with_filter(targets)).init();
    Ok(())
}
