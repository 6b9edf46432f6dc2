//! The controller's side of a session: the public methods, and the lock around its state.

mod catalogue;
mod channel;
mod entry;
mod lazy;
mod linker;
mod namespace;
mod request;
mod statistics;
mod units;

use std::ffi::OsStr;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use catalogue::NamespaceId;
use channel::Channel;
use jitscope_debug_object::Machine;
use jitscope_linker::image::Startup;
use jitscope_rpc_schema::{
    self as rpc, AutoRegister, ByteBuf, Callback, Executor, ExecutorAddr, Fault, Main, ModuleId,
    PerfFormat, Reply, Request, Service, Setting, Termination,
};
use linker::Linker;
pub use namespace::Namespace;
pub use request::Link;
pub use statistics::Statistics;

use crate::error::{Result, SessionError};

/// Starts a session with `executor`. The `jitscope` crate has the ways to get one.
pub fn open(executor: Arc<dyn Executor>) -> Session {
    let channel = Arc::new(Channel::new(Arc::clone(&executor)));
    // The handshake admits only an executor of the controller's own triple.
    let linker = Mutex::new(Linker::new(Machine::HOST, Arc::clone(&channel)));
    let shared = Arc::new(Shared { linker, channel });
    executor.set_controller(Arc::<Shared>::downgrade(&shared));
    Session(shared)
}

/// A controller and its one executor, in this process or another.
///
/// Any number of threads may use a session. Links take turns; calls run side by side, and hold no
/// lock. Dropping the session unloads its modules, with one [flush](Self::flush).
///
/// [`link`](Self::link), [`define`](Self::define), [`lookup`](Self::lookup) and
/// [`call`](Self::call) work on the [`Namespace`] called `main`.
pub struct Session(Arc<Shared>);

struct Shared {
    channel: Arc<Channel>,
    linker: Mutex<Linker>,
}

/// What one link made. It stays loaded until [`Session::unload`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Module(ModuleId);

impl Session {
    /// The namespace called `name`. It starts out empty, and searches no other.
    pub fn namespace(&self, name: &str) -> Namespace<'_> {
        Namespace { session: self, id: self.linker().catalogue.namespace(name) }
    }

    /// See [`Namespace::link`].
    pub fn link(&self, link: impl Into<Link>) -> Result<Module> {
        self.main().link(link)
    }

    /// See [`Namespace::define`].
    pub fn define(&self, name: &str, address: ExecutorAddr) -> Result<Module> {
        self.main().define(name, address)
    }

    /// See [`Namespace::lookup`].
    pub fn lookup(&self, name: &str) -> Result<ExecutorAddr> {
        self.main().lookup(name)
    }

    /// See [`Namespace::call`].
    pub fn call(&self, name: &str, arguments: &[u64]) -> Result<u64> {
        self.main().call(name, arguments)
    }

    /// Calls a C function with up to six integer or pointer arguments. The result is the whole
    /// register, so cast it to the function's type. An exception that escapes the function ends the
    /// executor's process, as one that escapes `main` would.
    pub fn call_at(&self, function: ExecutorAddr, arguments: &[u64]) -> Result<u64> {
        self.channel().ask(Request::Call { function, arguments: arguments.to_vec() })
    }

    /// Runs the constructors that links [deferred](Link::defer_initializers), in the order that
    /// they would have had in one link.
    pub fn initialize(&self) -> Result<()> {
        self.start(self.take_deferred(), Vec::new(), None).map(drop)
    }

    /// Runs deferred constructors and then `main`, each with `arguments` as its `argv`, and returns
    /// what `main` did.
    pub fn run_main(&self, main: ExecutorAddr, arguments: &[impl AsRef<OsStr>]) -> Result<i32> {
        let main = Main { function: main, then_exit: false };
        Ok(self.start(self.take_deferred(), argv(arguments), Some(main))? as i32)
    }

    /// As [`run_main`](Self::run_main), but the executor's process then exits as a C program's
    /// does. If that is this process, the call returns only on failure.
    pub fn run_program(
        &self,
        main: ExecutorAddr,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<Termination> {
        let main = Main { function: main, then_exit: true };
        match self.start(self.take_deferred(), argv(arguments), Some(main)) {
            Ok(_) => Err(SessionError::Reply.into()),
            Err(error) => error.termination().cloned().ok_or(error),
        }
    }

    /// Runs a module's destructors, takes it from unwinders and debuggers, and frees its names and
    /// its memory. This is refused while another module refers to it.
    ///
    /// If a call into the module is under way, or another thread has yet to destroy one of its
    /// `thread_local` objects, only the names are freed at once, and the rest when that is over.
    pub fn unload(&self, module: Module, auto_register: AutoRegister) -> Result<()> {
        let Module(module) = module;
        let mut linker = self.linker();
        linker.catalogue.check_unused(module)?;
        linker.finish_for_destructors(module)?;
        linker.deferred.remove(&module);
        let record = linker.catalogue.remove(module);
        drop(linker);
        match record.is_some_and(|record| record.committed) {
            true => self.change_registry(Request::Unload { module, auto_register }),
            false => Ok(()),
        }
    }

    /// Tells debuggers of all that was linked and unloaded with [`AutoRegister::Off`]. Linked code
    /// can do the same by calling `jitscope_flush`, as `jitscope.h` declares it.
    pub fn flush(&self) -> Result<()> {
        self.change_registry(Request::Flush)
    }

    /// Reads memory of this session's modules.
    pub fn read(&self, address: ExecutorAddr, length: usize) -> Result<Vec<u8>> {
        let bytes: Vec<u8> =
            self.channel().ask(Request::Read { address, length: length as u64 })?;
        if bytes.len() == length { Ok(bytes) } else { Err(SessionError::Reply.into()) }
    }

    /// Writes to variables of this session's modules.
    pub fn write(&self, address: ExecutorAddr, bytes: &[u8]) -> Result<()> {
        self.channel().ask(Request::Write { address, bytes: bytes.to_vec().into() })
    }

    /// Whether the executor's process merges small debug entries and unwind tables. It does unless
    /// told not to.
    pub fn set_compaction(&self, enabled: bool) -> Result<()> {
        self.channel().ask(Request::Configure(Setting::Compaction(enabled)))
    }

    /// Has the executor's process describe later links to Linux perf.
    pub fn enable_perf(&self, format: PerfFormat) -> Result<()> {
        self.channel().ask(Request::Configure(Setting::Perf(format)))
    }

    /// What the session has done so far.
    pub fn statistics(&self) -> Statistics {
        Statistics { round_trips: self.channel().round_trips(), ..self.linker().statistics.clone() }
    }

    fn main(&self) -> Namespace<'_> {
        Namespace { session: self, id: NamespaceId::MAIN }
    }

    fn channel(&self) -> &Channel {
        &self.0.channel
    }

    fn linker(&self) -> MutexGuard<'_, Linker> {
        self.0.linker()
    }

    fn take_deferred(&self) -> impl IntoIterator<Item = Startup> {
        std::mem::take(&mut self.linker().deferred).into_values()
    }

    fn start(
        &self,
        links: impl IntoIterator<Item = Startup>,
        arguments: Vec<ByteBuf>,
        main: Option<Main>,
    ) -> Result<u64> {
        self.channel().ask(Request::Start(rpc::Startup {
            arguments,
            main,
            ..Startup::combine(links)
        }))
    }

    fn change_registry(&self, request: Request) -> Result<()> {
        let registry = self.channel().ask(request)?;
        self.linker().note(registry);
        Ok(())
    }
}

fn argv(arguments: &[impl AsRef<OsStr>]) -> Vec<ByteBuf> {
    arguments.iter().map(|argument| argument.as_ref().as_encoded_bytes().to_vec().into()).collect()
}

impl Shared {
    fn linker(&self) -> MutexGuard<'_, Linker> {
        // Nothing panics under this lock, and no caller's code runs under it.
        self.linker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service<Callback> for Shared {
    fn request(&self, callback: Callback) -> Result<Reply, rpc::Error> {
        let Callback::LinkLazily { module, slot } = callback else {
            return Err(Fault("this controller does not know that callback".into()).into());
        };
        let mut linker = self.linker();
        let error = match linker.link_slot(module, slot) {
            Ok(function) => return Ok(Reply::Address(Some(function))),
            Err(error) => error,
        };
        let lazy = linker.catalogue.modules.get(&module).and_then(|record| record.lazy.as_ref());
        let on_failure = lazy.map(|lazy| Arc::clone(&lazy.on_failure));
        drop(linker);
        on_failure.inspect(|report| report(&error));
        Err(Fault(error.to_string()).into())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut linker = self.linker();
        let modules = linker.catalogue.modules.iter().filter(|(_, record)| record.lazy.is_some());
        for module in modules.map(|(id, _)| *id).collect::<Vec<_>>() {
            // This fails only if the executor is gone, and its destructors with it.
            let _ = linker.finish_for_destructors(module);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
