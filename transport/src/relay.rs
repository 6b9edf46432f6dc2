//! Several byte streams over one control connection, each with its own back-pressure.
//!
//! A sender may be at most [`WINDOW`] bytes ahead of what the far side has passed on. So the thread
//! that reads the connection can always queue what arrives, and a stream that nobody reads stalls
//! its writer and nothing else: Ctrl-C still gets through to a program that floods a paused pager.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jitscope_rpc_schema::Error;
use jitscope_rpc_schema::control::{Channel, Control, Flow, Notice};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::retry_on_intr;

use crate::{Connection, Incoming, Socket, frame, lock};

/// The most bytes of one direction of one channel that can be on their way.
pub const WINDOW: usize = 1 << 20;

/// The most that a frame of a control connection may hold.
pub const FRAME_LIMIT: usize = 1 << 20;

const CHUNK: usize = 32 << 10;

/// The sending half of a control connection, and the state of its channels.
pub struct Relay {
    outgoing: Mutex<Box<dyn Write + Send>>,
    channels: [Stream; Channel::SecondDebug as usize + 1],
    /// Readable once the connection is over.
    over: OwnedFd,
}

/// The receiving half. Channels move only while somebody reads it, and stop when it is dropped.
pub struct Notices {
    relay: Arc<Relay>,
    incoming: Box<dyn Incoming>,
}

#[derive(Default)]
struct Stream {
    state: Mutex<StreamState>,
    changed: Condvar,
}

#[derive(Default)]
struct StreamState {
    /// Bytes sent and not yet delivered.
    in_flight: usize,
    unwanted: bool,
    arrived: VecDeque<u8>,
    ended: bool,
    /// How far beyond its window the sender has been let go.
    advance: usize,
    delivered: u64,
    sink: SinkState,
}

#[derive(Clone, Copy, Default)]
enum SinkState {
    #[default]
    Idle,
    WritingSince(Instant),
    Closed,
}

impl Relay {
    /// Takes over `connection`, after its handshake.
    pub fn new(connection: Connection) -> io::Result<(Arc<Self>, Notices)> {
        let relay = Arc::new(Self {
            outgoing: Mutex::new(connection.outgoing),
            channels: Default::default(),
            over: eventfd(0, EventfdFlags::CLOEXEC)?,
        });
        Ok((Arc::clone(&relay), Notices { relay, incoming: connection.incoming }))
    }

    /// Tells the other side.
    pub fn notify(&self, notice: Notice) -> Result<(), Error> {
        self.write(&Control::Notice(notice))
    }

    /// Starts a thread that sends what `source` gives, and closes it if that is no longer wanted.
    pub fn send(
        self: &Arc<Self>,
        channel: Channel,
        source: impl Read + AsFd + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        self.pump(move |relay| relay.drain(channel, source))
    }

    /// Starts a thread that writes what arrives to `sink`, and then closes it.
    pub fn receive(self: &Arc<Self>, channel: Channel, sink: File) -> io::Result<JoinHandle<()>> {
        self.pump(move |relay| Ok(relay.fill(channel, sink)?))
    }

    /// As [`Self::receive`], and then tells `done` whether `sink` took it all.
    pub fn receive_then(
        self: &Arc<Self>,
        channel: Channel,
        sink: File,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<()> {
        let work = move |relay: &Self| {
            done(relay.fill(channel, sink));
            Ok(())
        };
        self.pump(work).map(drop)
    }

    /// How many bytes the sinks of standard output and error have taken.
    pub fn delivered(&self) -> u64 {
        let outputs = [Channel::Stdout, Channel::Stderr];
        outputs.iter().map(|&it| lock(&self.channels[it as usize].state).delivered).sum()
    }

    /// Waits until the sink of `channel` has taken `total` bytes in all, or will take no more, or
    /// has been blocked for as long as `patience`.
    pub fn await_delivery(&self, channel: Channel, total: u64, patience: Duration) {
        let stream = &self.channels[channel as usize];
        let mut state = lock(&stream.state);
        while state.delivered < total {
            let left = match state.sink {
                SinkState::Idle => patience,
                SinkState::WritingSince(start) => patience.saturating_sub(start.elapsed()),
                SinkState::Closed => Duration::ZERO,
            };
            if left.is_zero() {
                return;
            }
            let waited = stream.changed.wait_timeout(state, left);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Lets the sender of `channel` go one more window ahead of its sink.
    pub fn read_ahead(&self, channel: Channel) {
        lock(&self.channels[channel as usize].state).advance += WINDOW;
        // The reader of `Notices` reports a failed connection.
        let _ = self.write(&Control::Flow(channel, Flow::Delivered(WINDOW as u32)));
    }

    /// Connects both directions of `channel` to `socket`, and returns the thread that sends.
    pub fn join(self: &Arc<Self>, channel: Channel, socket: Socket) -> io::Result<JoinHandle<()>> {
        let sink = socket.clone();
        self.pump(move |relay| {
            let outcome = relay.fill(channel, sink.clone());
            sink.finish_writing();
            Ok(outcome?)
        })?;
        self.send(channel, socket)
    }

    /// A pump fails only with the connection, and the reader of [`Notices`] reports that.
    fn pump(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<(), Error> + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let relay = Arc::clone(self);
        thread::Builder::new().name("jitscope-relay".into()).spawn(move || drop(work(&relay)))
    }

    fn write(&self, message: &Control) -> Result<(), Error> {
        let frame = frame::encode(message)?;
        let mut outgoing = lock(&self.outgoing);
        Ok(outgoing.write_all(&frame).and_then(|()| outgoing.flush())?)
    }

    fn drain(&self, channel: Channel, mut source: impl Read + AsFd) -> Result<(), Error> {
        let stream = &self.channels[channel as usize];
        let mut chunk = vec![0; CHUNK];
        while !stream.until(|state| state.unwanted || state.in_flight + CHUNK <= WINDOW).unwanted
            && self.readable(source.as_fd())?
        {
            match source.read(&mut chunk) {
                Ok(length @ 1..) => {
                    lock(&stream.state).in_flight += length;
                    self.write(&Control::Flow(
                        channel,
                        Flow::Data(chunk[..length].to_vec().into()),
                    ))?;
                }
                Err(error) if is_transient(&error) => {}
                // A terminal reports its end as an error.
                Ok(0) | Err(_) => break,
            }
        }
        self.write(&Control::Flow(channel, Flow::End))
    }

    /// Waits for input, or returns false when the connection is over.
    fn readable(&self, source: BorrowedFd<'_>) -> io::Result<bool> {
        let mut watched =
            [&self.over.as_fd(), &source].map(|fd| PollFd::from_borrowed_fd(*fd, PollFlags::IN));
        retry_on_intr(|| poll(&mut watched, None))?;
        Ok(watched[0].revents().is_empty())
    }

    fn fill(&self, channel: Channel, sink: impl Write + AsFd) -> io::Result<()> {
        let outcome = self.deliver(channel, sink);
        self.channels[channel as usize].change(|state| state.sink = SinkState::Closed);
        outcome
    }

    fn deliver(&self, channel: Channel, mut sink: impl Write + AsFd) -> io::Result<()> {
        let stream = &self.channels[channel as usize];
        let mut chunk = vec![0; CHUNK];
        loop {
            let ready = |state: &StreamState| state.ended || !state.arrived.is_empty();
            let mut state = stream.until(ready);
            let length = state.arrived.read(&mut chunk)?;
            if length == 0 {
                return Ok(());
            }
            state.sink = SinkState::WritingSince(Instant::now());
            drop(state);
            let written = write_blocking(&mut sink, &chunk[..length]);
            let flow =
                if written.is_ok() { Flow::Delivered(length as u32) } else { Flow::Unwanted };
            // What has arrived is delivered even if the connection has failed since.
            let _ = self.write(&Control::Flow(channel, flow));
            written?;
            stream.change(|state| {
                state.delivered += length as u64;
                state.sink = SinkState::Idle;
            });
        }
    }
}

impl Notices {
    /// Serves the channels until a notice comes.
    pub fn wait(&mut self) -> Result<Notice, Error> {
        loop {
            match frame::read(&mut self.incoming, FRAME_LIMIT)? {
                Control::Notice(notice) => return Ok(notice),
                Control::Flow(channel, flow) => {
                    self.relay.channels[channel as usize].apply(flow)?
                }
            }
        }
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        for stream in &self.relay.channels {
            stream.change(|state| (state.ended, state.unwanted) = (true, true));
        }
        // An eventfd refuses a write only when it is full.
        let _ = rustix::io::write(&self.relay.over, &1u64.to_ne_bytes());
    }
}

impl Stream {
    fn until(&self, ready: impl Fn(&StreamState) -> bool) -> MutexGuard<'_, StreamState> {
        let waited = self.changed.wait_while(lock(&self.state), |state| !ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut StreamState)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn apply(&self, flow: Flow) -> Result<(), Error> {
        let mut state = lock(&self.state);
        match flow {
            Flow::Data(bytes) if state.arrived.len() + bytes.len() > WINDOW + state.advance => {
                return Err(Error::Malformed("a stream overran its window".into()));
            }
            Flow::Data(bytes) => state.arrived.extend(bytes.iter()),
            Flow::End => state.ended = true,
            Flow::Delivered(length) => {
                state.in_flight = state.in_flight.saturating_sub(length as usize);
            }
            Flow::Unwanted => state.unwanted = true,
        }
        self.changed.notify_all();
        Ok(())
    }
}

/// `write_all`, for a descriptor that whoever shares it may have made non-blocking.
fn write_blocking(sink: &mut (impl Write + AsFd), mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(length) => bytes = &bytes[length..],
            Err(error) if is_transient(&error) => {
                retry_on_intr(|| poll(&mut [PollFd::new(sink, PollFlags::OUT)], None))?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
