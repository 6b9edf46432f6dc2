//! What the executor asks of a session: lazy functions, and calls of the controller's handlers.

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread::{self, ThreadId};

use foldhash::HashMap;
use jitscope_linker::names::printable;
use jitscope_rpc_schema::{self as rpc, Callback, Fault, Reply, Service};

use super::Session;
use super::driver::Driver;
use crate::lock;

/// What a [handler](Session::on_call) answers. Linked code gets the text of an error.
pub type HandlerResult = Result<Vec<u8>, Box<dyn Error + Send + Sync>>;

pub(super) type Handler = Arc<dyn Fn(&Session, &[u8]) -> HandlerResult + Send + Sync>;

pub(super) struct Callbacks {
    state: Mutex<CallbackState>,
    ended: Condvar,
    this: Weak<Self>,
}

struct CallbackState {
    /// Until the session is dropped.
    driver: Option<Arc<Driver>>,
    handlers: HashMap<Box<[u8]>, Handler>,
    /// A thread for each callback that is being answered.
    running: Vec<ThreadId>,
}

impl Callbacks {
    pub(super) fn new(driver: Arc<Driver>) -> Arc<Self> {
        let (handlers, running) = Default::default();
        let state = Mutex::new(CallbackState { driver: Some(driver), handlers, running });
        Arc::new_cyclic(|this| Self { state, ended: Condvar::new(), this: this.clone() })
    }

    pub(super) fn set_handler(&self, name: &str, handler: Handler) {
        let replaced = lock(&self.state).handlers.insert(name.as_bytes().into(), handler);
        // This may run the caller's code, so it waits until the lock is free.
        drop(replaced);
    }

    /// Refuses later callbacks, and waits for those that other threads are answering.
    pub(super) fn close(&self) {
        let (mut state, this) = (lock(&self.state), thread::current().id());
        state.driver = None;
        let is_busy = |state: &mut CallbackState| state.running.iter().any(|it| *it != this);
        drop(self.ended.wait_while(state, is_busy).unwrap_or_else(PoisonError::into_inner));
    }

    fn answer(&self, driver: Arc<Driver>, callback: Callback) -> Result<Reply, Fault> {
        match callback {
            Callback::LinkLazily { module, slot } => {
                driver.link_lazily(module, slot).map(|function| Reply::Address(Some(function)))
            }
            Callback::Call { name, bytes } => {
                let fault = |what| Fault(format!("the controller {what} `{}`", printable(&name)));
                let handler = lock(&self.state).handlers.get(&name[..]).cloned();
                let handler = handler.ok_or_else(|| fault("has no handler called"))?;
                let callbacks = self.this.upgrade().ok_or_else(ending)?;
                let session = Session { driver, callbacks, is_borrowed: true };
                // The code would otherwise wait for ever.
                let answer = panic::catch_unwind(AssertUnwindSafe(|| handler(&session, &bytes)));
                let answer = answer.map_err(|_| fault("panicked in its handler"))?;
                Ok(Reply::Bytes(answer.map_err(|error| Fault(error.to_string()))?.into()))
            }
        }
    }
}

fn ending() -> Fault {
    Fault("the session is ending".into())
}

/// Counts this thread as answering a callback.
struct Running<'c>(&'c Callbacks);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let (mut state, this) = (lock(&self.0.state), thread::current().id());
        if let Some(index) = state.running.iter().position(|it| *it == this) {
            state.running.swap_remove(index);
        }
        self.0.ended.notify_all();
    }
}

impl Service<Callback> for Callbacks {
    fn request(&self, callback: Callback) -> Result<Reply, rpc::Error> {
        let mut state = lock(&self.state);
        let driver = state.driver.clone().ok_or_else(ending)?;
        state.running.push(thread::current().id());
        drop(state);
        let _running = Running(self);
        Ok(self.answer(driver, callback)?)
    }
}
