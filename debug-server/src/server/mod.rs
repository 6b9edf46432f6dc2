//! The server as its user sees it: choose a program, then serve clients.

mod address;
mod children;
mod connection;
mod event_loop;
mod fallback;
mod listener;
pub(crate) mod peer;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

pub use jitscope_debug_target::cuda::agent::serve as serve_gpu_agent;
use jitscope_debug_target::cuda::{CudaCore, with_cuda};
use jitscope_debug_target::linux::Linux;
use jitscope_debug_target::{Log, Pid, Target};
use jitscope_engines::Launches;

pub use address::ListenAddress;
pub(crate) use children::Children;
pub use listener::Listener;

use crate::host::Launcher;
use crate::protocol::Link;
use crate::session::{Debuggee, DisabledPacket};
use event_loop::EventLoop;

/// Why the server could not start or go on. A client's mistakes are not among the reasons.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// The text is not a [`ListenAddress`].
    #[error("{0:?} is not an address; write PORT, HOST:PORT, unix://PATH, or - for standard input")]
    Address(String),
    /// The host has no address.
    #[error("{0}: cannot resolve name: {1}")]
    Resolve(ListenAddress, String),
    /// The address cannot be listened on.
    // Scripts that look for a free port for gdbserver match this line to its end.
    #[error("{0}: Can't bind address: {1}.")]
    Bind(ListenAddress, String),
    /// Only a loopback port can be opened to chosen users.
    #[error("{0} is not a loopback port, so it cannot tell users apart")]
    NoUsers(ListenAddress),
    /// The name is not in `/etc/passwd`.
    #[error("/etc/passwd has no user {0:?}; give the number that `id -u` prints for it")]
    UnknownUser(String),
    /// The program could not be launched or attached to, or the core could not be read.
    #[error("{0}")]
    Program(String),
    /// The system refused something that the server cannot do without.
    #[error("the debug server cannot go on: {0}")]
    System(#[from] io::Error),
}

impl From<jitscope_debug_target::Error> for ServerError {
    fn from(error: jitscope_debug_target::Error) -> Self {
        Self::Program(error.to_string())
    }
}

/// Sets up a [`Server`].
///
/// ```no_run
/// use jitscope_debug_server::{Listener, Server};
///
/// let listener = Listener::bind(&"localhost:2345".parse()?)?;
/// Server::builder().launch(["./engine", "--fast"]).once(true).start()?.listen(listener)?;
/// # Ok::<(), jitscope_debug_server::ServerError>(())
/// ```
#[must_use]
pub struct ServerBuilder {
    attach: Option<u32>,
    core: Option<PathBuf>,
    gpu_agent: Option<Vec<OsString>>,
    launcher: Launcher,
    options: Options,
    log: Log,
}

/// What the event loop needs of the builder.
#[derive(Default)]
struct Options {
    multi: bool,
    once: bool,
    platform: bool,
    no_jit_replay: bool,
    merge_jit: bool,
    script: Option<UnixStream>,
    serves_parent: bool,
    disabled: Vec<DisabledPacket>,
}

impl ServerBuilder {
    /// Launches a program, stopped before its first instruction. The first word names it.
    pub fn launch(mut self, command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.launcher.command = command.into_iter().map(Into::into).collect();
        self
    }

    /// Attaches to a running process, in place of launching one.
    pub fn attach(mut self, pid: u32) -> Self {
        self.attach = Some(pid);
        self
    }

    /// Serves the core file of a CUDA kernel, in place of any program.
    pub fn core(mut self, path: impl Into<PathBuf>) -> Self {
        self.core = Some(path.into());
        self
    }

    /// Debugs the programs' GPUs too, and shows their code as [merged entries](Self::merge_jit).
    /// `agent` is a command that passes two more arguments to [`serve_gpu_agent`].
    pub fn gpu(mut self, agent: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.gpu_agent = Some(agent.into_iter().map(Into::into).collect());
        self.merge_jit(true)
    }

    /// Launches programs through a command, such as `env`, that ends by executing its arguments.
    pub fn wrapper(mut self, command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.launcher.wrapper = command.into_iter().map(Into::into).collect();
        self
    }

    /// Whether programs are launched through `$SHELL`. They are by default. Either way, their
    /// arguments reach them unchanged.
    pub fn startup_with_shell(mut self, on: bool) -> Self {
        self.launcher.use_shell = on;
        self
    }

    /// Whether launched programs get the same addresses on every run. They do by default.
    pub fn disable_randomization(mut self, on: bool) -> Self {
        self.launcher.fixed_addresses = on;
        self
    }

    /// Keeps standard input and output from launched programs, because they are the connection.
    /// Programs then read `/dev/null` and write to standard error.
    pub fn reserve_stdio(mut self, on: bool) -> Self {
        self.launcher.stdio_is_taken = on;
        self
    }

    /// Whether to wait for another client even when no program is left.
    pub fn multi(mut self, on: bool) -> Self {
        self.options.multi = on;
        self
    }

    /// Whether to end when the first client leaves.
    pub fn once(mut self, on: bool) -> Self {
        self.options.once = on;
        self
    }

    /// Whether to serve many clients at once, each with its own programs, as lldb's platform does.
    pub fn platform(mut self, on: bool) -> Self {
        self.options.platform = on;
        self
    }

    /// Whether to show a client the JIT entries that it would miss by itself. On by default.
    pub fn jit_replay(mut self, on: bool) -> Self {
        self.options.no_jit_replay = !on;
        self
    }

    /// Whether to take the JIT engines' rendezvous in the server, and show a client a few merged
    /// entries in place of their many, along with the code that only perf maps and jitdump files
    /// name. Off by default, and then the server adds no library and hides no entry.
    pub fn merge_jit(mut self, on: bool) -> Self {
        self.options.merge_jit = on;
        self
    }

    /// Hears from a script in the client what its breakpoints are, and so can put off merging.
    pub fn script(mut self, connection: UnixStream) -> Self {
        self.options.script = Some(connection);
        self
    }

    /// Serves the debugger that started this process, keeps out of its user's sight, and sets
    /// engines' switches. The `variables` are kept from every program.
    pub fn for_parent(mut self, variables: &[&str]) -> Self {
        (self.options.serves_parent, self.log.is_quiet) = (true, true);
        self.launcher.private_variables = variables.iter().map(Into::into).collect();
        self
    }

    /// Goes without a part of the protocol.
    pub fn disable_packet(mut self, packet: DisabledPacket) -> Self {
        self.options.disabled.push(packet);
        self
    }

    /// Receives each line that is meant for the server's operator. By default they are dropped.
    pub fn on_notice(mut self, receiver: impl Fn(&str) + Send + 'static) -> Self {
        self.log.sink = Box::new(receiver);
        self
    }

    /// Whether the notices list every event of the programs.
    pub fn log_events(self, on: bool) -> Self {
        self.log.events.set(on);
        self
    }

    /// Whether the notices list every packet.
    pub fn log_packets(self, on: bool) -> Self {
        self.log.packets.set(on);
        self
    }

    /// Launches or attaches to the program, if there is one, and returns when it is stopped.
    pub fn start(self) -> Result<Server, ServerError> {
        let (children, log) = (Children::new()?, Rc::new(self.log));
        let target: Box<dyn Target> = match &self.core {
            Some(path) => {
                let core = CudaCore::open(path)?;
                log.complain(core.greeting());
                Box::new(core)
            }
            None => {
                let mut linux = Linux::new(&children.waits, &log);
                linux.launches = self.options.serves_parent.then(Launches::from_environment);
                match self.gpu_agent {
                    Some(agent) => Box::new(with_cuda(linux, agent, &log)),
                    None => Box::new(linux),
                }
            }
        };
        let mut debuggee = Debuggee::new(self.launcher, target);
        if let Some(pid) = self.attach {
            let pid = Pid(pid.cast_signed());
            debuggee.attach(pid)?;
            children.await_start(&mut debuggee.target, pid)?;
            log.notice(format_args!("Attached; pid = {pid}"));
        } else if !debuggee.launcher.command.is_empty() {
            let pid = debuggee.launch(&log)?;
            children.await_start(&mut debuggee.target, pid)?;
        }
        Ok(Server(EventLoop::new(self.options, debuggee, children, log)))
    }
}

/// A ptrace server for gdb and lldb.
///
/// It needs a process of its own. It reaps every child of its thread, and takes SIGCHLD, SIGTERM,
/// SIGINT and SIGHUP by blocking them, so no other thread may leave them unblocked. Any of the last
/// three ends it.
///
/// However it ends, even by being dropped, it kills the programs that it launched and detaches
/// from the others, leaving no breakpoint in them.
pub struct Server(EventLoop);

impl Server {
    /// A builder for a server with no program.
    pub fn builder() -> ServerBuilder {
        let log = Log::new(Box::new(|_| {}));
        ServerBuilder {
            attach: None,
            core: None,
            gpu_agent: None,
            launcher: Launcher::default(),
            options: Options::default(),
            log,
        }
    }

    /// Serves one client until it leaves. The two descriptors may be copies of one socket.
    pub fn serve(mut self, input: OwnedFd, output: OwnedFd) -> Result<(), ServerError> {
        Ok(self.0.serve([Link::new(input, Some(output))])?)
    }

    /// Serves connections that are made already, such as lldb's platform and debugger.
    pub fn serve_sockets(
        mut self,
        sockets: impl IntoIterator<Item = OwnedFd>,
    ) -> Result<(), ServerError> {
        self.0.serve(sockets.into_iter().map(|socket| Link::new(socket, None)))?;
        // The loop ends first, so that lldb-server inherits no blocked signal.
        if let Some((handover, lldb)) = self.0.into_handover() {
            handover.perform(lldb)?;
        }
        Ok(())
    }

    /// Serves one client on standard input and output until it leaves.
    pub fn serve_stdio(self) -> Result<(), ServerError> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        self.serve(input, io::stdout().as_fd().try_clone_to_owned()?)
    }

    /// Serves the clients that connect, until there is nothing left to wait for.
    pub fn listen(mut self, listener: Listener) -> Result<(), ServerError> {
        Ok(self.0.listen(listener)?)
    }
}
