//! `jitscope debug-server`.
//!
//! The arguments and messages are gdbserver's, so that scripts and editors that start gdbserver can
//! start this in its place.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use jitscope_debug_server::{
    DisabledPacket, ListenAddress, Listener, Server, ServerBuilder, ServerError,
};

/// Let gdb and lldb debug programs on this machine, in place of gdbserver and lldb-server.
#[derive(clap::Args)]
#[command(
    version,
    override_usage = "\
jitscope debug-server [OPTIONS] ADDRESS PROGRAM [ARGUMENT]...
       jitscope debug-server [OPTIONS] --attach ADDRESS PID
       jitscope debug-server [OPTIONS] --multi ADDRESS
       jitscope debug-server [OPTIONS] --platform ADDRESS
       jitscope debug-server [OPTIONS] --core FILE ADDRESS"
)]
#[command(after_help = "\
ADDRESS is PORT or :PORT (on loopback), HOST:PORT, unix://PATH, or - for standard input and output.
A loopback port serves only you and root. Whoever reaches any other port can run any code as you.")]
pub(crate) struct Arguments {
    /// Attach to the running process PID
    #[arg(long, conflicts_with = "platform")]
    attach: bool,
    /// Start with no program, for `target extended-remote`
    #[arg(long)]
    multi: bool,
    /// Serve lldb's `platform select remote-linux`, and many clients at once
    #[arg(long)]
    platform: bool,
    /// Serve the core file of a CUDA kernel
    #[arg(long, value_name = "FILE", conflicts_with_all = ["attach", "platform"])]
    core: Option<PathBuf>,
    /// Exit when the first client leaves
    #[arg(long)]
    once: bool,
    /// Let this user, by name or number, connect to a loopback port too
    #[arg(long, value_name = "USER")]
    allow_user: Vec<String>,
    /// Launch programs through this command, which ends at `--`
    #[arg(long, value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true, value_terminator = "--")]
    wrapper: Vec<OsString>,
    /// Launch programs through $SHELL (the default)
    #[arg(long, overrides_with = "no_startup_with_shell")]
    startup_with_shell: bool,
    /// Launch programs directly
    #[arg(long)]
    no_startup_with_shell: bool,
    /// Give programs the same addresses on every run (the default)
    #[arg(long, overrides_with = "no_disable_randomization")]
    disable_randomization: bool,
    /// Leave programs' addresses random
    #[arg(long)]
    no_disable_randomization: bool,
    /// Do not show the client JIT entries that it would miss by itself
    #[arg(long)]
    no_jit_rescue: bool,
    /// Show the client a few merged JIT entries in place of the engines' many, and perf maps too
    #[arg(long, conflicts_with = "no_jit_rescue")]
    merge_jit: bool,
    /// Stop in running CUDA kernels too. This has never been tested on a real GPU
    #[arg(long, conflicts_with_all = ["core", "platform", "no_jit_rescue"])]
    gpu: bool,
    /// Go without these parts of the protocol, to test a client
    #[arg(long, value_name = "PACKETS", value_delimiter = ',')]
    disable_packet: Vec<Packet>,
    /// List the programs' events on standard error
    #[arg(long)]
    debug: bool,
    /// List every packet on standard error
    #[arg(long)]
    remote_debug: bool,
    #[arg(value_name = "ADDRESS", required = true, trailing_var_arg = true, hide = true)]
    words: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Packet {
    #[value(name = "vCont")]
    Resume,
    #[value(name = "T")]
    DetailedStop,
    #[value(name = "Tthread")]
    ThreadInStop,
    #[value(name = "qC")]
    CurrentThread,
    #[value(name = "qfThreadInfo")]
    ThreadList,
    Threads,
}

impl Packet {
    fn parts(self) -> &'static [DisabledPacket] {
        use DisabledPacket as D;
        match self {
            Self::Resume => &[D::Resume],
            Self::DetailedStop => &[D::DetailedStop],
            Self::ThreadInStop => &[D::ThreadInStop],
            Self::CurrentThread => &[D::CurrentThread],
            Self::ThreadList => &[D::ThreadList],
            Self::Threads => &[D::Resume, D::ThreadInStop, D::CurrentThread, D::ThreadList],
        }
    }
}

pub(crate) fn perform(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    let address: ListenAddress = arguments.words.remove(0).to_string_lossy().parse()?;
    let users = std::mem::take(&mut arguments.allow_user);
    let server = configure(arguments)?.reserve_stdio(address == ListenAddress::Stdio);
    match serve(server, &address, &users) {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error @ ServerError::Program(_)) => {
            notice(&format!("{error}\nExiting"));
            Ok(crate::FAILURE.into())
        }
        Err(error) => Err(error.into()),
    }
}

fn configure(mut arguments: Arguments) -> anyhow::Result<ServerBuilder> {
    // gdbserver takes these two after the address as well.
    arguments.attach |= remove_first(&mut arguments.words, "--attach");
    arguments.multi |= remove_first(&mut arguments.words, "--multi");
    remove_first(&mut arguments.words, "--");
    let server = Server::builder()
        .multi(arguments.multi)
        .platform(arguments.platform)
        .once(arguments.once)
        .wrapper(arguments.wrapper)
        .startup_with_shell(!arguments.no_startup_with_shell)
        .disable_randomization(!arguments.no_disable_randomization)
        .jit_replay(!arguments.no_jit_rescue)
        .merge_jit(arguments.merge_jit)
        .log_events(arguments.debug)
        .log_packets(arguments.remote_debug)
        .on_notice(notice);
    let disabled = arguments.disable_packet.iter().flat_map(|packet| packet.parts());
    let server = disabled.copied().fold(server, ServerBuilder::disable_packet);
    let server = if arguments.gpu { server.gpu(crate::gpu_agent::command()?) } else { server };
    if let Some(core) = arguments.core {
        ensure!(
            arguments.words.is_empty() && !arguments.attach,
            "--core takes no program or process"
        );
        return Ok(server.core(core));
    }
    Ok(match &arguments.words[..] {
        [pid] if arguments.attach => {
            let number = pid.to_str().and_then(|pid| pid.parse().ok());
            server.attach(number.with_context(|| format!("{} is not a process id", pid.display()))?)
        }
        _ if arguments.attach => bail!("--attach takes an address and one process id"),
        [_, ..] if arguments.platform => {
            bail!("--platform takes no program; each client brings its own")
        }
        [] if !arguments.multi && !arguments.platform => {
            bail!("no program to debug; name one, or use --attach, --multi, --platform or --core")
        }
        command => server.launch(command),
    })
}

fn remove_first(words: &mut Vec<OsString>, word: &str) -> bool {
    words.first().is_some_and(|first| first == word) && !words.remove(0).is_empty()
}

/// Binds `address` for a debugger of this user's, or of one of `users`. Standard input needs none.
pub(crate) fn listen(
    address: &ListenAddress,
    users: &[String],
) -> Result<Option<Listener>, ServerError> {
    if *address == ListenAddress::Stdio {
        return if users.is_empty() {
            Ok(None)
        } else {
            Err(ServerError::NoUsers(address.clone()))
        };
    }
    let mut listener = Listener::bind(address)?;
    users.iter().try_for_each(|user| listener.allow(user))?;
    listener.warning().iter().for_each(|warning| notice(warning));
    Ok(Some(listener))
}

fn serve(
    server: ServerBuilder,
    address: &ListenAddress,
    users: &[String],
) -> Result<(), ServerError> {
    let Some(listener) = listen(address, users)? else {
        notice("stdin/stdout redirected");
        return server.start()?.serve_stdio();
    };
    let server = server.start()?;
    notice(&match listener.address() {
        ListenAddress::Tcp { port, .. } => format!("Listening on port {port}"),
        other => format!("Listening on {other}"),
    });
    server.listen(listener)
}

/// Writes the line in one piece, since the program shares the stream. It may also have been closed.
pub(crate) fn notice(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
