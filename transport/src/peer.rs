//! Overlapping requests in both directions over one connection.
//!
//! Handing a message from a reader thread to the thread that wants it costs as much as the round
//! trip itself. So whoever waits also reads: one waiting thread at a time takes the connection and
//! routes what arrives. Only while nobody waits is a standby thread's `epoll` armed, so that a
//! request that blocks never holds up the next one.

use std::collections::HashMap;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;

use jitscope_rpc_schema::{
    Callback, Error, Executor, Fault, Message, Reply, Request, RequestId, Service, Versioned,
};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::fcntl_dupfd_cloexec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame::{self, Frame};
use crate::{Connection, Incoming, lock};

/// As much as a main thread gets by default, since these threads run the user's code.
const WORKER_STACK: usize = 8 << 20;

/// Any socket or pipe has room for this many bytes.
const SMALL_FRAME: usize = 1024;

/// One end of a connection, after its handshake. It sends `Out` requests and answers `In` ones.
pub struct Peer<Out, In> {
    shared: Arc<Shared<In>>,
    version: u32,
    sends: PhantomData<fn(Out)>,
}

struct Shared<In> {
    state: Mutex<PeerState<In>>,
    changed: Condvar,
    outgoing: Mutex<Box<dyn Write + Send>>,
    handler: OnceLock<Weak<dyn Service<In>>>,
    /// What the standby thread sleeps on: `input` while armed, and `stop`.
    standby: OwnedFd,
    input: OwnedFd,
    stop: OwnedFd,
}

struct PeerState<In> {
    /// Absent while some thread reads.
    incoming: Option<Inbox>,
    /// Threads that will read if nobody else does.
    waiters: usize,
    next_id: u64,
    /// A key for each request in flight.
    replies: HashMap<RequestId, Option<Result<Reply, Fault>>>,
    primary: Primary<In>,
    closed: Option<Error>,
}

/// The receiving half of the connection, and the buffer for its frames.
struct Inbox(Box<dyn Incoming>, frame::Reader);

/// The thread in [`Peer::serve`]. It gets every request that finds it idle, so that consecutive
/// calls see the same thread-local variables.
enum Primary<In> {
    Unavailable,
    Idle,
    Assigned(RequestId, In),
}

impl<Out, In: DeserializeOwned + Send + 'static> Peer<Out, In> {
    /// Takes over `connection`, on which the two sides have agreed on `version`. Nothing is read
    /// until this side makes a request or serves.
    pub fn new(connection: Connection, version: u32) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(connection)?);
        let standby = Arc::clone(&shared);
        thread::Builder::new().name("jitscope-rpc".into()).spawn(move || standby.stand_by())?;
        Ok(Self { shared, version, sends: PhantomData })
    }

    /// Whether the connection is known to be over.
    pub fn is_closed(&self) -> bool {
        self.shared.state().closed.is_some()
    }

    /// Says who answers requests, each on a new thread. The first handler stays.
    pub fn set_handler(&self, handler: Weak<dyn Service<In>>) {
        self.shared.handler.get_or_init(|| handler);
    }

    /// Answers requests with `handler` until the connection ends, and returns why it did. They run
    /// on this thread, or on a new one while this one is busy.
    pub fn serve(&self, handler: &Arc<dyn Service<In>>) -> Error {
        let shared = &self.shared;
        self.set_handler(Arc::downgrade(handler));
        let mut answer = None;
        loop {
            // Idle before the answer leaves, or the next request could overtake this thread.
            shared.state().primary = Primary::Idle;
            match answer.take() {
                Some(answer) => shared.send_and_enter(answer),
                None => shared.enter(&mut shared.state()),
            }
            match shared.wait(|state| state.primary.take()) {
                Ok((id, request)) => answer = reply_frame(id, handler.request(request)),
                Err(reason) => return reason,
            }
        }
    }
}

impl<Out: Serialize + Versioned, In: DeserializeOwned + Send + 'static> Service<Out>
    for Peer<Out, In>
{
    fn request(&self, request: Out) -> Result<Reply, Error> {
        if let Some(feature) = request.feature() {
            feature.require(Out::ANSWERER, self.version)?;
        }
        let shared = &self.shared;
        let mut state = shared.state();
        let id = RequestId(state.next_id);
        state.next_id += 1;
        drop(state);
        let frame = Frame::new(Message::Request(id, request))?;

        let mut state = shared.state();
        if let Some(reason) = &state.closed {
            return Err(reason.clone());
        }
        state.replies.insert(id, None);
        drop(state);
        shared.send_and_enter(frame);
        let reply = shared.wait(|state| {
            let reply = state.replies.get_mut(&id)?.take()?;
            state.replies.remove(&id);
            Some(reply)
        });
        Ok(reply??)
    }
}

impl Executor for Peer<Request, Callback> {
    fn set_controller(&self, controller: Weak<dyn Service<Callback>>) {
        self.set_handler(controller);
    }

    fn version(&self) -> u32 {
        self.version
    }
}

impl<Out, In> Drop for Peer<Out, In> {
    fn drop(&mut self) {
        // Dropping the writer is what tells the far end of a pipe.
        *lock(&self.shared.outgoing) = Box::new(io::sink());
        // An eventfd refuses a write only when it is full.
        let _ = rustix::io::write(&self.shared.stop, &1u64.to_ne_bytes());
    }
}

const INPUT: u64 = 0;
const STOP: u64 = 1;

impl<In: DeserializeOwned + Send + 'static> Shared<In> {
    fn new(connection: Connection) -> io::Result<Self> {
        // An executor keeps its connection clear of the numbers that programs use, and these too.
        let input = connection.incoming.descriptor();
        let beside = |fd: BorrowedFd<'_>| fcntl_dupfd_cloexec(fd, input.as_raw_fd());
        let standby = beside(epoll::create(epoll::CreateFlags::CLOEXEC)?.as_fd())?;
        let stop = beside(eventfd(0, EventfdFlags::CLOEXEC)?.as_fd())?;
        let input = beside(input)?;
        epoll::add(&standby, &input, EventData::new_u64(INPUT), EventFlags::ONESHOT)?;
        epoll::add(&standby, &stop, EventData::new_u64(STOP), EventFlags::IN)?;
        let state = PeerState {
            incoming: Some(Inbox(connection.incoming, frame::Reader::default())),
            waiters: 0,
            next_id: 0,
            replies: HashMap::new(),
            primary: Primary::Unavailable,
            closed: None,
        };
        Ok(Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
            outgoing: Mutex::new(connection.outgoing),
            handler: OnceLock::new(),
            standby,
            input,
            stop,
        })
    }

    fn state(&self) -> MutexGuard<'_, PeerState<In>> {
        lock(&self.state)
    }

    /// A failed write is not reported here: reading finds the end too, after the other side's
    /// last words.
    fn send(
        &self,
        mut outgoing: MutexGuard<'_, Box<dyn Write + Send>>,
        frame: Frame<impl Serialize>,
    ) {
        let sent = frame.write_to(&mut *outgoing).and_then(|()| outgoing.flush());
        drop(outgoing);
        match sent.map_err(Error::from) {
            Ok(()) | Err(Error::Closed) => {}
            Err(error) => self.close(&mut self.state(), error),
        }
    }

    /// A waiter that is blocked writing reads nothing, and the other side may be blocked likewise.
    /// But a small frame blocks only behind whole ones, for each of which some thread is reading.
    /// Entering first then spares the standby thread a wake-up by the quick answer.
    fn send_and_enter(&self, frame: Frame<impl Serialize>) {
        let outgoing = lock(&self.outgoing);
        if frame.size() <= SMALL_FRAME {
            self.enter(&mut self.state());
            self.send(outgoing, frame);
        } else {
            self.send(outgoing, frame);
            self.enter(&mut self.state());
        }
    }

    /// Counts this thread as a waiter. [`Self::wait`] must follow.
    fn enter(&self, state: &mut PeerState<In>) {
        state.waiters += 1;
        if state.waiters == 1 {
            self.watch(state, EventFlags::empty());
        }
    }

    /// Reads, or lets another waiter read, until `ready` has something.
    fn wait<T>(
        self: &Arc<Self>,
        mut ready: impl FnMut(&mut PeerState<In>) -> Option<T>,
    ) -> Result<T, Error> {
        let mut state = self.state();
        let outcome = loop {
            if let Some(value) = ready(&mut state) {
                break Ok(value);
            }
            if let Some(reason) = &state.closed {
                break Err(reason.clone());
            }
            state = match state.incoming.take() {
                Some(incoming) => {
                    drop(state);
                    self.read(incoming)
                }
                None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        };
        state.waiters -= 1;
        if state.waiters == 0 && state.closed.is_none() {
            self.watch(&mut state, EventFlags::IN);
        }
        outcome
    }

    /// Routes one message and any that came with it, then puts the connection back.
    fn read(self: &Arc<Self>, mut incoming: Inbox) -> MutexGuard<'_, PeerState<In>> {
        loop {
            let Inbox(from, frames) = &mut incoming;
            let message = frames.read(from, frame::LIMIT);
            let mut state = self.state();
            if let Err(error) = message.and_then(|message| self.route(&mut state, message)) {
                self.close(&mut state, error);
            }
            if state.waiters > 1 {
                self.changed.notify_all();
            }
            if state.closed.is_some() || !from.has_buffered() {
                state.incoming = Some(incoming);
                return state;
            }
        }
    }

    fn route(
        self: &Arc<Self>,
        state: &mut PeerState<In>,
        message: Message<In>,
    ) -> Result<(), Error> {
        match message {
            Message::Reply(id, outcome) => match state.replies.get_mut(&id) {
                Some(slot @ None) => *slot = Some(outcome),
                _ => return Err(Error::Malformed(format!("a reply to no request (id {})", id.0))),
            },
            Message::Request(id, request) if matches!(state.primary, Primary::Idle) => {
                state.primary = Primary::Assigned(id, request);
            }
            Message::Request(id, request) => {
                let shared = Arc::clone(self);
                let worker = thread::Builder::new().name("jitscope-call".into());
                worker.stack_size(WORKER_STACK).spawn(move || {
                    let handler = shared.handler.get().and_then(Weak::upgrade).ok_or(Error::Closed);
                    let reply =
                        reply_frame(id, handler.and_then(|handler| handler.request(request)));
                    if let Some(reply) = reply {
                        shared.send(lock(&shared.outgoing), reply);
                    }
                })?;
            }
        }
        Ok(())
    }

    fn close(&self, state: &mut PeerState<In>, reason: Error) {
        state.closed.get_or_insert(reason);
        self.changed.notify_all();
    }

    /// Chooses what wakes the standby thread, once.
    fn watch(&self, state: &mut PeerState<In>, events: EventFlags) {
        let data = EventData::new_u64(INPUT);
        if let Err(error) =
            epoll::modify(&self.standby, &self.input, data, events | EventFlags::ONESHOT)
        {
            self.close(state, io::Error::from(error).into());
        }
    }

    fn stand_by(self: Arc<Self>) {
        let mut events = [MaybeUninit::uninit(); 2];
        loop {
            match epoll::wait(&self.standby, &mut events, None) {
                Ok((woken, _)) if woken.iter().all(|event| event.data.u64() != STOP) => {}
                Err(rustix::io::Errno::INTR) => continue,
                _ => return,
            }
            let mut state = self.state();
            if state.waiters == 0 {
                self.enter(&mut state);
                drop(state);
                // A waiter may have come and taken the input meanwhile, and a read would block.
                // The reason for an end is kept for the next request.
                let _ = self.wait(|state| (state.waiters > 1 || !self.readable()).then_some(()));
            }
        }
    }

    fn readable(&self) -> bool {
        poll(&mut [PollFd::new(&self.input, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}

/// An answer that is too large becomes a fault that says so.
fn reply_frame(id: RequestId, outcome: Result<Reply, Error>) -> Option<Frame<Message<()>>> {
    let encode = |outcome: Result<Reply, Error>| {
        let outcome = outcome.map_err(|error| Fault(error.to_string()));
        Frame::new(Message::Reply(id, outcome))
    };
    encode(outcome).or_else(|too_large| encode(Err(too_large))).ok()
}

impl<In> Primary<In> {
    fn take(&mut self) -> Option<(RequestId, In)> {
        match std::mem::replace(self, Self::Unavailable) {
            Self::Assigned(id, request) => Some((id, request)),
            unchanged => {
                *self = unchanged;
                None
            }
        }
    }
}
