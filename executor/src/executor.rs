//! One session's state, and the answer to each request.
//!
//! No lock is held while linked code runs, so that code may block, or call back, as it likes.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use jitscope_jit_runtime::{self as runtime, Address, AutoRegister, Frame};
use jitscope_rpc_schema::{
    self as rpc, AllocationId, Callback, Commit, ExecutorAddr, Fault, ModuleId, Prepare, Program,
    Registry, Reply, Request, Route, Service, Setting, SourceFrame, Startup,
};

use crate::controller::Controller;
use crate::error::RequestError;
use crate::existing_threads::ExistingThreads;
use crate::link::{self, Reserved};
use crate::loader::{self, Library};
use crate::memory::Memory;
use crate::module::Module;
use crate::native::{self, Trust};
use crate::program::{self, PendingLink};
use crate::{access, built_in, interpose, interrupt, lock, start, thread_exit};

/// Runs one controller's code in this process. Dropping it unloads that code, the latest first.
pub struct Executor {
    trust: Trust,
    existing_threads: ExistingThreads,
    controller: Arc<Controller>,
    libraries: Mutex<Vec<Arc<Library>>>,
    reserved: Mutex<HashMap<AllocationId, (Option<PendingLink>, Reserved)>>,
    has_program_to_start: AtomicBool,
    modules: Mutex<BTreeMap<ModuleId, Arc<Module>>>,
}

impl Executor {
    /// An executor with nothing loaded.
    ///
    /// # Safety
    ///
    /// Whoever sends it requests runs any code they like in this process. That code must be sound
    /// here, be called with the arguments it expects, and have stopped running on threads of its
    /// own before it is unloaded.
    pub unsafe fn new() -> Arc<Self> {
        Arc::new(Self {
            // SAFETY: the caller answers for the requests.
            trust: unsafe { Trust::new() },
            existing_threads: ExistingThreads::now(),
            controller: Arc::new(Controller::new()),
            libraries: Mutex::default(),
            reserved: Mutex::default(),
            has_program_to_start: AtomicBool::new(false),
            modules: Mutex::default(),
        })
    }

    fn answer(&self, request: Request) -> Result<Reply, RequestError> {
        Ok(match request {
            Request::Prepare(request) => self.prepare(request)?,
            Request::PrepareProgram(request, program) => self.prepare_program(request, &program)?,
            Request::Export(exports) => {
                program::export(self.trust, &exports)?;
                Reply::Done
            }
            Request::Commit(request) => self.commit(request)?,
            Request::Abandon(allocation) => {
                self.take_reserved(allocation)?;
                Reply::Done
            }
            Request::Unload { module, auto_register } => {
                let loaded = lock(&self.modules).remove(&module);
                unload(loaded.ok_or(RequestError::NoModule(module))?, link::convert(auto_register));
                registry()
            }
            Request::Flush => {
                runtime::flush();
                registry()
            }
            Request::Lookup(name) => Reply::Address(self.lookup()(&name)),
            Request::Call { function, arguments } => {
                let (code, _loaded) = Module::pin(function)?;
                Reply::Value(self.trust.call(code, &arguments)?)
            }
            Request::Invoke { function, arguments } => {
                let (code, _loaded) = Module::pin(function)?;
                Reply::Returned(self.trust.invoke(code, &arguments)?)
            }
            Request::Route { module, routes } => self.route(module, &routes)?,
            Request::Retire { module, auto_register } => {
                let (module, auto_register) = (self.module(module)?, link::convert(auto_register));
                module.withdraw(auto_register);
                module.unregister(auto_register);
                registry()
            }
            Request::Start(startup) => {
                let is_program = self.has_program_to_start.swap(false, Ordering::Relaxed);
                Reply::Value(start::start(self.trust, startup, is_program, &self.existing_threads)?)
            }
            Request::Read { address, length } => {
                Reply::Bytes(access::read(address, length)?.into())
            }
            Request::ReadString { address, limit } => {
                Reply::Bytes(access::read_string(address, limit)?.into())
            }
            Request::Write { address, bytes } => {
                access::write(self.trust, address, &bytes)?;
                Reply::Done
            }
            Request::CheckWritable { address, length } => {
                access::check_writable(address, length)?;
                Reply::Done
            }
            Request::Configure(setting) => configure(setting)?,
            Request::FlushOutput => {
                native::keeping_errno(native::flush_output);
                Reply::Output([0; 2])
            }
            Request::Interrupt => Reply::Value(interrupt::interrupt_all()? as u64),
            Request::Symbolize(address) => symbolize(address),
            Request::ProcessId => Reply::Value(std::process::id().into()),
            Request::Batch(_) => return Err(RequestError::Invalid("a batch within a batch")),
        })
    }

    fn prepare(&self, request: Prepare) -> Result<Reply, RequestError> {
        let _span = tracing::debug_span!("prepare").entered();
        // A program that failed to link may have loaded one of them, and left it unstarted.
        if !request.libraries.is_empty() && program::has_deferred_libraries() {
            start::start(self.trust, Startup::default(), true, &self.existing_threads)?;
        }
        self.adopt(Library::open_all(self.trust, &request.libraries)?);
        let (reserved, prepared) = link::prepare(self.trust, request, self.lookup())?;
        lock(&self.reserved).insert(prepared.allocation, (None, reserved));
        Ok(Reply::Prepared(prepared))
    }

    fn prepare_program(&self, request: Prepare, program: &Program) -> Result<Reply, RequestError> {
        let _span = tracing::debug_span!("prepare").entered();
        let adopt = |libraries| (self.adopt(libraries), self.lookup());
        match program::prepare(self.trust, request, program, adopt) {
            Ok((pending, reserved, prepared)) => {
                lock(&self.reserved).insert(prepared.allocation, (Some(pending), reserved));
                Ok(Reply::Prepared(prepared))
            }
            Err(error) => match error.missing() {
                Some(missing) => Ok(Reply::NeedsRestart { reason: error.to_string(), missing }),
                None => Err(error),
            },
        }
    }

    /// Adds `libraries` to the session's, and returns those that are new to it.
    fn adopt(&self, libraries: Vec<Library>) -> Vec<Arc<Library>> {
        let mut known = lock(&self.libraries);
        let first = known.len();
        for library in libraries {
            if !known.iter().any(|known| **known == library) {
                interpose::watch_threads(self.trust, &library);
                known.push(Arc::new(library));
            }
        }
        known[first..].to_vec()
    }

    fn commit(&self, request: Commit) -> Result<Reply, RequestError> {
        let _span = tracing::debug_span!("commit").entered();
        let Commit { allocation, module, uses, contents, mut actions } = request;
        let (mut pending, reserved) = self.take_reserved(allocation)?;
        let uses = uses.into_iter().map(|id| self.module(id)).collect::<Result<_, _>>()?;
        let libraries = lock(&self.libraries).clone();
        pending.iter_mut().for_each(|pending| pending.note_actions(&mut actions));
        let on_object =
            |object: &_| pending.iter_mut().for_each(|pending| pending.note_object(object));
        let link = link::install(self.trust, reserved, contents, actions, &libraries, on_object)?;
        if let Some(pending) = pending {
            pending.settle(&link.memory)?;
            self.has_program_to_start.store(true, Ordering::Relaxed);
        }
        let new = || Module::new(module, self.trust, Arc::clone(&self.controller));
        lock(&self.modules).entry(module).or_insert_with(new).add(link, uses);
        Ok(registry())
    }

    /// Takes all of `routes`, or none.
    fn route(&self, module: ModuleId, routes: &[Route]) -> Result<Reply, RequestError> {
        let module = self.module(module)?;
        let stub_slot = |route: &Route| {
            let found = self.link_at(route.slot).and_then(|(stubs, it)| stubs.stub_slot(it, route));
            found.ok_or(RequestError::unwritable(route.slot, 8))
        };
        let stub_slots: Vec<_> = routes.iter().map(stub_slot).collect::<Result<_, _>>()?;
        crate::arch::publish_data();
        stub_slots.into_iter().zip(routes).for_each(|(it, route)| module.offer(it, route.function));
        Ok(Reply::Done)
    }

    fn module(&self, id: ModuleId) -> Result<Arc<Module>, RequestError> {
        lock(&self.modules).get(&id).cloned().ok_or(RequestError::NoModule(id))
    }

    fn take_reserved(
        &self,
        allocation: AllocationId,
    ) -> Result<(Option<PendingLink>, Reserved), RequestError> {
        lock(&self.reserved).remove(&allocation).ok_or(RequestError::NoAllocation(allocation))
    }

    fn lookup(&self) -> impl Fn(&[u8]) -> Option<ExecutorAddr> + use<> {
        let trust = self.trust;
        let libraries = lock(&self.libraries).clone();
        let controller = Arc::clone(&self.controller);
        move |name| {
            built_in::lookup(name, &controller).or_else(|| loader::lookup(trust, &libraries, name))
        }
    }

    /// The link at `address`, if it is this session's.
    fn link_at(&self, address: ExecutorAddr) -> Option<(Arc<Module>, Arc<Memory>)> {
        let (module, memory) = Module::with_memory_at(address)?;
        let ours = lock(&self.modules).get(&module.id).is_some_and(|it| Arc::ptr_eq(it, &module));
        ours.then_some((module, memory))
    }
}

/// Lets go of `module` for its session.
fn unload(module: Arc<Module>, auto_register: AutoRegister) {
    module.withdraw(auto_register);
    thread_exit::run_destructors_of(&module);
}

fn configure(setting: Setting) -> Result<Reply, RequestError> {
    match setting {
        Setting::Compaction(enabled) => runtime::set_compaction(enabled),
        Setting::Perf(rpc::PerfFormat::Map) => runtime::enable_perf(runtime::PerfFormat::Map)?,
        Setting::Perf(rpc::PerfFormat::Jitdump) => {
            runtime::enable_perf(runtime::PerfFormat::Jitdump)?;
        }
        Setting::Perf(_) => {
            return Err(RequestError::Invalid("an unknown perf format"));
        }
    }
    Ok(Reply::Done)
}

fn symbolize(address: ExecutorAddr) -> Reply {
    let convert =
        |Frame { function, file, line, column, .. }| SourceFrame { function, file, line, column };
    Reply::Frames(runtime::symbolize(Address(address.0)).into_iter().map(convert).collect())
}

fn registry() -> Reply {
    let statistics = runtime::statistics();
    Reply::Registry(Registry {
        rendezvous: statistics.rendezvous,
        entries: statistics.entries as u64,
        bytes: statistics.bytes as u64,
    })
}

impl Service<Request> for Executor {
    fn request(&self, request: Request) -> Result<Reply, rpc::Error> {
        if let Request::Batch(batch) = request {
            return batch.run(|request| self.request(request)).map(Reply::Batch);
        }
        match self.answer(request) {
            Err(RequestError::Interrupted) => Ok(Reply::Interrupted),
            outcome => outcome.map_err(|error| Fault(error.to_string()).into()),
        }
    }
}

impl rpc::Executor for Executor {
    fn set_controller(&self, controller: Weak<dyn Service<Callback>>) {
        self.controller.connect(controller);
    }

    fn is_local(&self) -> bool {
        true
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let modules = std::mem::take(&mut *lock(&self.modules));
        // One flush spares debuggers from hearing about each module on its own.
        let any = !modules.is_empty();
        // An earlier module's destructor may reach a later one through a stub, so those stay.
        let mut reachable = Vec::new();
        for module in modules.into_values().rev() {
            unload(Arc::clone(&module), AutoRegister::Off);
            if module.is_replaceable() {
                module.run_exit_handlers();
                reachable.push(module);
            }
        }
        drop(reachable);
        if any {
            runtime::flush();
        }
    }
}
