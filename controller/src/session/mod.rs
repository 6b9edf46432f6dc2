//! The controller's side of a session: the public methods.
//!
//! `driver` holds the lock around `state`, whose `symbol_db` knows what is loaded. `modules` makes
//! a module, by `linking` at once or by `lazy`, with the help of `replace` and `demand`. A link's
//! round trips are those of a `pending_link`, for which `overlap` and `cell` let go of the lock.

mod callbacks;
mod cell;
mod channel;
mod claims;
mod commit;
mod control;
mod demand;
mod driver;
mod eager;
mod lazy;
mod linking;
mod locked;
mod memory;
mod modules;
mod names;
mod namespace;
mod namespace_table;
mod overlap;
mod pending_link;
mod pieces;
mod queries;
mod query_locks;
mod replace;
mod request;
mod scope;
mod start;
mod state;
mod statistics;
mod symbol;
mod symbol_db;
mod units;

use std::ffi::OsStr;
use std::sync::Arc;
use std::{fmt, mem};

use callbacks::Callbacks;
pub use callbacks::HandlerResult;
use channel::Channel;
use driver::Driver;
use jitscope_debug_object::Machine;
use jitscope_linker::arch;
use jitscope_rpc_schema::{
    self as rpc, Argument, AutoRegister, ByteBuf, Executor, ExecutorAddr, Main, ModuleId,
    PerfFormat, Request, Returned, Setting, Termination, handshake,
};
use locked::Locked;
pub use namespace::Namespace;
pub use queries::Definition;
pub use request::{Link, ProgramOptions};
pub use statistics::Statistics;
use symbol::NamespaceId;

use crate::error::{Error, Result, SessionError};
use crate::input::Platform;

/// The machine of an executor that introduces itself with `triple`, if it can be linked for.
pub fn machine_of(triple: &str) -> Result<Machine, rpc::Error> {
    let known =
        arch::ALL.iter().map(|cpu| (handshake::triple_of(cpu.triple_name()), cpu.machine()));
    let (triples, machines): (Vec<_>, Vec<_>) = known.unzip();
    let found = triples.iter().position(|it| it == triple).map(|index| machines[index]);
    found.ok_or_else(|| rpc::Error::Target {
        us: handshake::Role::Controller,
        ours: triples.join(" or "),
        theirs: triple.escape_debug().to_string(),
    })
}

/// Starts a session with an `executor` that runs on `machine`. `jitscope` has the ways to get one.
pub fn open(machine: Machine, executor: Arc<dyn Executor>) -> Session {
    let channel = Arc::new(Channel::new(Arc::clone(&executor)));
    let driver = Arc::new(Driver::new(machine, channel));
    let callbacks = Callbacks::new(Arc::clone(&driver));
    executor.set_controller(Arc::<Callbacks>::downgrade(&callbacks));
    Session { driver, callbacks, is_borrowed: false }
}

/// A controller and its one executor, in this process or another.
///
/// Any number of threads may use a session. Links of different names overlap, unless they are lazy
/// or change the whole process; calls run side by side, and hold no lock. Dropping the session waits
/// for its [handlers](Self::on_call), and unloads its modules with one [flush](Self::flush).
///
/// [`link`](Self::link), [`define`](Self::define), [`lookup`](Self::lookup) and
/// [`call`](Self::call) work on the [`Namespace`] called `main`.
pub struct Session {
    driver: Arc<Driver>,
    callbacks: Arc<Callbacks>,
    /// Whether this is only a handler's view of the session.
    is_borrowed: bool,
}

/// What one link made. It stays loaded until [`Session::unload`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Module(ModuleId);

impl Session {
    /// The executor's machine, which need not be this one's kind, and where its libraries are.
    pub fn platform(&self) -> Platform {
        self.state().db.platform
    }

    /// Says where this machine has the executor's libraries, as `cc --sysroot` does. Later links
    /// take libc's static helpers from there, and the [`platform`](Self::platform) finds others.
    pub fn set_sysroot(&self, folder: impl AsRef<std::path::Path>) -> Result<()> {
        let platform = self.platform().with_sysroot(folder)?;
        self.state().db.platform = platform;
        Ok(())
    }

    /// The namespace called `name`. It starts out empty, and searches no other.
    pub fn namespace(&self, name: &str) -> Namespace<'_> {
        Namespace { session: self, id: self.state().db.namespaces.named(name) }
    }

    /// Links a module, registers it with debuggers, and runs its constructors. Pass an
    /// [`Input`](crate::Input) for one file, or a [`Link`] for more and for options.
    pub fn link(&self, link: impl Into<Link>) -> Result<Module> {
        self.main().link(link)
    }

    /// Links, calls and unloads in two round trips; see [`Namespace::evaluate`].
    pub fn evaluate(
        &self,
        link: impl Into<Link>,
        function: &str,
        arguments: &[Argument],
    ) -> Result<Returned> {
        self.main().evaluate(link, function, arguments)
    }

    /// Makes `name` mean `address` for later links, which is how a host offers its own functions.
    /// Unloading the result frees the name again.
    pub fn define(&self, name: &str, address: ExecutorAddr) -> Result<Module> {
        self.main().define(name, address)
    }

    /// Has `callback` asked for each name that no module defines; see [`Namespace::on_demand`].
    pub fn on_demand(
        &self,
        callback: impl Fn(&str) -> Result<Definition, Error> + Send + Sync + 'static,
    ) {
        self.main().on_demand(callback);
    }

    /// The address of a function or variable of a module, or else of the executor's process.
    pub fn lookup(&self, name: &str) -> Result<ExecutorAddr> {
        self.main().lookup(name)
    }

    /// [Looks up](Self::lookup) the C function `name`, and [calls](Self::call_at) it.
    pub fn call(&self, name: &str, arguments: &[u64]) -> Result<u64> {
        self.main().call(name, arguments)
    }

    /// Calls a C function with integer or pointer arguments. The result is the whole register, so
    /// cast it to the function's type. An exception that escapes the function ends the executor's
    /// process, as one that escapes `main` would.
    ///
    /// When a call in another process returns, its standard output and error have been flushed and
    /// have arrived.
    pub fn call_at(&self, function: ExecutorAddr, arguments: &[u64]) -> Result<u64> {
        self.channel().ask(Request::Call { function, arguments: arguments.to_vec() })
    }

    /// As [`call_at`](Self::call_at), where arguments and the result may be floating-point too.
    /// There may be 256. For the `...` of a variadic function, pass `f64` and never `f32`.
    pub fn invoke(&self, function: ExecutorAddr, arguments: &[Argument]) -> Result<Returned> {
        self.channel().ask(Request::Invoke { function, arguments: arguments.to_vec() })
    }

    /// Runs the constructors that links [deferred](Link::defer_initializers), in the order that
    /// they would have had in one link.
    pub fn initialize(&self) -> Result<()> {
        self.start(Vec::new(), None).map(drop)
    }

    /// Runs [deferred](Link::defer_initializers) constructors and then `main`, and returns what
    /// `main` did. Each gets `arguments` as its `argv`, so the first is the program's name.
    ///
    /// The executor goes on afterwards: no exit handler runs until its module is unloaded, and C's
    /// files are not flushed. If the code calls `exit` or crashes in another process, the error
    /// has the [`termination`](Error::termination).
    ///
    /// ```no_run
    /// # use jitscope_controller::{Error, Input, Link, Session};
    /// # fn run(session: &Session) -> Result<i32, Error> {
    /// session.link(Link::from(Input::open("tool.o")?).defer_initializers(true))?;
    /// session.run_main(session.lookup("main")?, &["tool", "--verbose"])
    /// # }
    /// ```
    pub fn run_main(&self, main: ExecutorAddr, arguments: &[impl AsRef<OsStr>]) -> Result<i32> {
        let main = Main { function: main, then_exit: false };
        Ok(self.start(argv(arguments), Some(main))? as i32)
    }

    /// As [`run_main`](Self::run_main), but the executor's process then exits as a C program's
    /// does, with exit handlers and flushed streams. The result says how it ended, by a crash too,
    /// and the session takes no more requests.
    ///
    /// If the executor is this process, the call returns only on failure.
    pub fn run_program(
        &self,
        main: ExecutorAddr,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<Termination> {
        let main = Main { function: main, then_exit: true };
        match self.start(argv(arguments), Some(main)) {
            Ok(_) => Err(SessionError::Reply.into()),
            Err(error) => error.termination().cloned().ok_or(error),
        }
    }

    /// Runs a module's destructors, takes it from unwinders and debuggers, and frees its names and
    /// its memory. This is refused while another module refers to it.
    ///
    /// If a call into the module is under way, or another thread has yet to destroy one of its
    /// `thread_local` objects, only the names are freed at once, and the rest when that is over.
    /// Only calls of this session's own methods count: other threads must have left the module.
    ///
    /// A [replaceable](Link::replaceable) module can go while others use its names, if another
    /// version of each is loaded. The first version of a variable keeps its memory, and its
    /// destructors wait, until no other module has that variable.
    pub fn unload(&self, module: Module, auto_register: AutoRegister) -> Result<()> {
        let Module(module) = module;
        let mut state = self.state();
        if state.db.check_unused(module).is_err() {
            // One of these may be what uses it, and be about to replace it or to fail.
            let linking = Vec::from_iter(state.claims.holders());
            state.await_links(&linking);
            state.db.check_unused(module)?;
        }
        state.finish_for_destructors(module)?;
        let unloads = state.remove(module, auto_register)?;
        drop(state);
        self.change_registry(unloads)
    }

    /// Tells debuggers of all that was linked and unloaded with [`AutoRegister::Off`]. Linked code
    /// can do the same by calling `jitscope_flush`, as `jitscope.h` declares it.
    pub fn flush(&self) -> Result<()> {
        self.change_registry(vec![Request::Flush])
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
        Statistics { round_trips: self.channel().round_trips(), ..self.state().statistics.clone() }
    }

    fn main(&self) -> Namespace<'_> {
        Namespace { session: self, id: NamespaceId::MAIN }
    }

    fn channel(&self) -> &Channel {
        &self.driver.channel
    }

    fn state(&self) -> Locked<'_> {
        self.driver.state()
    }

    /// Runs the deferred constructors, and `main` if there is one.
    fn start(&self, arguments: Vec<ByteBuf>, main: Option<Main>) -> Result<u64> {
        let starts = mem::take(&mut self.state().deferred);
        let status = start::run(self.channel(), starts, arguments, main);
        // A program's libraries join the search only now.
        self.channel().forget_host_symbols();
        status
    }

    fn change_registry(&self, requests: Vec<Request>) -> Result<()> {
        self.driver.change_registry(requests)
    }
}

fn argv(arguments: &[impl AsRef<OsStr>]) -> Vec<ByteBuf> {
    arguments.iter().map(|argument| argument.as_ref().as_encoded_bytes().to_vec().into()).collect()
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_borrowed {
            return;
        }
        self.callbacks.close();
        let mut state = self.state();
        let modules = state.db.modules.iter().filter(|(_, record)| record.lazy.is_some());
        for module in modules.map(|(id, _)| *id).collect::<Vec<_>>() {
            // This fails only if the executor is gone, and its destructors with it.
            let _ = state.finish_for_destructors(module);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
