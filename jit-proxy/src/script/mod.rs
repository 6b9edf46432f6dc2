//! The connection to a script inside the debugger, which knows what the debugger does not tell its
//! target: above all, the breakpoints that are still pending.
//!
//! Each message is one line of JSON. The script reports changes as they happen. Where its debugger
//! gives it no sure way to do that in time, it says so, and is asked before each decision.

mod filter;
mod location;
mod message;
mod needle;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde_json::{Value, json};

pub(crate) use self::filter::{BreakpointFilter, NearestLines};
use self::message::{Breakpoints, Message};
pub(crate) use self::message::{DebuggerState, Question};
use jitscope_debug_target::{Address, Conditional, Pid, Signal, SignalSet};

/// The Python that runs inside each debugger. It is started by calling `start`.
pub const GDB_SCRIPT: &str = concat!(
    include_str!("../../scripts/gdb_breakpoints.py"),
    include_str!("../../scripts/gdb_shim.py"),
    include_str!("../../scripts/gdb_signals.py"),
    include_str!("../../scripts/in_gdb.py"),
);
pub const LLDB_SCRIPT: &str = include_str!("../../scripts/in_lldb.py");

/// How long an answer may take that the debugger could be holding up while it waits for us.
const BRIEFLY: Duration = Duration::from_millis(250);
/// How long one may take that only needs the processor.
const PATIENTLY: Duration = Duration::from_secs(10);
/// How long an answer about breakpoints holds while the program runs. Whoever sets one in that time
/// is racing the engine, under any debugger, and the script reports it anyway.
const FRESH: Duration = Duration::from_millis(2);
/// Room for a hundred thousand breakpoints.
const LONGEST_MESSAGE: usize = 16 << 20;

pub struct Script {
    socket: UnixStream,
    unread: RefCell<Vec<u8>>,
    is_closed: Cell<bool>,
    /// `None` until the script has spoken, and after it has said something that makes no sense.
    filter: RefCell<Option<(Breakpoints, Rc<BreakpointFilter>)>>,
    addresses: RefCell<BTreeSet<Address>>,
    /// The first address of each breakpoint that is for code, if it has any.
    first_addresses: RefCell<Vec<Option<Address>>>,
    conditional: RefCell<Conditional>,
    /// `None` if they may have changed, and the script must be asked.
    own_signals: Cell<Option<SignalSet>>,
    state: Cell<DebuggerState>,
    libraries: RefCell<Vec<(i32, bool)>>,
    caught_up: Cell<Option<Instant>>,
    last_asked: Cell<u64>,
    last_answered: Cell<u64>,
    /// Whether the debugger is held up until it hears that the server has acted.
    is_waiting: Cell<bool>,
    has_warned: Cell<bool>,
    question: Cell<Option<Question>>,
}

impl Script {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            unread: RefCell::default(),
            is_closed: Cell::new(false),
            filter: RefCell::default(),
            addresses: RefCell::default(),
            first_addresses: RefCell::default(),
            conditional: RefCell::default(),
            own_signals: Cell::new(None),
            state: Cell::default(),
            libraries: RefCell::default(),
            caught_up: Cell::new(None),
            last_asked: Cell::new(0),
            last_answered: Cell::new(0),
            is_waiting: Cell::new(false),
            has_warned: Cell::new(false),
            question: Cell::new(None),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub(crate) fn state(&self) -> DebuggerState {
        self.state.get()
    }

    /// Whether gdb has the synthetic library for a process. `None` if it has not tried to load it.
    pub(crate) fn has_library(&self, pid: Pid) -> Option<bool> {
        Some(self.libraries.borrow().iter().find(|it| it.0 == pid.0)?.1)
    }

    /// Whether the debugger is held up until it is [acknowledged](Self::acknowledge).
    pub(crate) fn is_waiting(&self) -> bool {
        self.is_waiting.get()
    }

    /// Whether it has said that the user has a breakpoint in `range`, enabled or not.
    pub(crate) fn has_breakpoint(&self, range: Range<Address>) -> bool {
        self.addresses.borrow().range(range).next().is_some()
    }

    /// Whether it has a breakpoint that is pending, or lies where `is_inside` does not hold.
    pub(crate) fn has_breakpoint_outside(&self, is_inside: impl Fn(Address) -> bool) -> bool {
        self.first_addresses.borrow().iter().any(|first| !first.is_some_and(&is_inside))
    }

    pub(crate) fn conditional(&self) -> Conditional {
        self.catch_up();
        self.filter().map(|_| self.conditional.borrow().clone()).unwrap_or_default()
    }

    /// Whether the user has said nothing of what is to be done about `signal`.
    pub(crate) fn leaves_to_us(&self, signal: Signal) -> bool {
        if self.own_signals.get().is_none() {
            self.ask(json!({"ask": "signals"}), PATIENTLY);
        }
        self.own_signals.get().is_some_and(|own| !own.contains(signal))
    }

    /// What the debugger's breakpoints could match, as last heard. `None` if that is not known.
    pub(crate) fn filter(&self) -> Option<Rc<BreakpointFilter>> {
        self.filter
            .borrow()
            .as_ref()
            .filter(|_| self.is_answering())
            .map(|(_, filter)| Rc::clone(filter))
    }

    /// Makes sure that [`Self::filter`] covers every breakpoint that has been set by now.
    pub(crate) fn catch_up(&self) {
        self.receive();
        if self.state().must_be_asked && self.caught_up.get().is_none_or(|at| at.elapsed() > FRESH)
        {
            self.ask(json!({"ask": "breakpoints"}), BRIEFLY);
            self.caught_up.set(Some(Instant::now()));
        }
    }

    /// The program has been stopped, so breakpoints may have been set however short a time ago.
    pub(crate) fn expect_changes(&self) {
        self.caught_up.set(None);
        self.own_signals.update(|known| known.filter(|_| !self.state().must_be_asked));
    }

    /// Whether the debugger could load a symbol file now, with no word to the server.
    pub(crate) fn can_load(&self) -> bool {
        self.ask(json!({"ask": "ready"}), BRIEFLY)
    }

    /// Says whether the script has been asked, and so will do it sooner or later.
    pub(crate) fn load(&self, pid: Pid, name: &str, path: &Path) -> bool {
        let before = self.last_asked.get();
        self.ask(json!({"ask": "load", "pid": pid.0, "name": name, "path": path}), PATIENTLY);
        self.last_asked.get() != before
    }

    pub(crate) fn unload(&self, name: &str) {
        self.insist(json!({"ask": "unload", "name": name}), BRIEFLY);
    }

    /// Has lldb keep the types of a module that is about to go, for the sake of its watchpoints.
    pub(crate) fn retain(&self, name: &str) {
        self.ask(json!({"ask": "retain", "name": name}), PATIENTLY);
    }

    /// Shows the user a warning.
    pub fn warn(&self, text: &str) {
        self.say(&format!("warning: {text}"));
    }

    /// Shows the user a line.
    pub(crate) fn say(&self, line: &str) {
        self.send(&json!({"say": line}));
        self.has_warned.set(true);
        // lldb's script has a thread of its own, which lldb does not wait for when it quits.
        if self.state().must_be_asked {
            self.ask(json!({"ask": "shown"}), PATIENTLY);
        }
    }

    /// The same for a script that is silent, and so may never read it.
    pub(crate) fn leave_line(&self, line: &str) {
        let message = format!("{}\n", json!({"say": line}));
        let _ = send(&self.socket, message.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }

    /// Whether there has been a warning since this was last asked.
    pub(crate) fn take_has_warned(&self) -> bool {
        self.has_warned.take()
    }

    /// Takes in what has arrived.
    pub fn receive(&self) {
        let mut unread = self.unread.borrow_mut();
        let mut block = [0; 4096];
        while !self.is_closed() {
            match recv(&self.socket, &mut block, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Ok((length @ 1.., _)) if unread.len() < LONGEST_MESSAGE => {
                    unread.extend_from_slice(&block[..length]);
                }
                _ => self.is_closed.set(true),
            }
        }
        let whole = memchr::memrchr(b'\n', &unread).map_or(0, |last| last + 1);
        for line in unread.drain(..whole).as_slice().split_inclusive(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(message) => self.note(message),
                Err(error) => {
                    tracing::warn!("the debugger's script makes no sense: {error}");
                    self.filter.take();
                }
            }
        }
    }

    /// Answers the question for which the debugger is waiting, if there is one.
    pub(crate) fn answer(&self, answer: impl FnOnce(Question) -> Option<String>) {
        if let Some(question) = self.question.take() {
            self.send(&json!({"answer": answer(question)}));
        }
    }

    /// Lets the debugger go on, if it is waiting for the server to act on what it said.
    pub fn acknowledge(&self) {
        if self.is_waiting.take() {
            self.send(&json!({"noted": true}));
        }
    }

    fn note(&self, message: Message) {
        let is_new =
            |new: &Breakpoints| self.filter.borrow().as_ref().is_none_or(|(old, _)| old != new);
        if let Some(breakpoints) = message.breakpoints.filter(is_new) {
            let filter = Rc::new(BreakpointFilter::new(&breakpoints));
            self.filter.replace(Some((breakpoints, filter)));
        }
        if let Some(addresses) = message.addresses {
            self.first_addresses
                .replace(addresses.iter().map(|all| all.first().copied().map(Address)).collect());
            self.addresses.replace(addresses.into_iter().flatten().map(Address).collect());
        }
        if let Some(conditional) = message.conditional {
            self.conditional.replace(match conditional {
                message::Conditional::At(all) => {
                    Conditional::At(all.into_iter().map(Address).collect())
                }
                message::Conditional::Exist(false) => Conditional::At(BTreeSet::new()),
                message::Conditional::Exist(true) => Conditional::Anywhere,
            });
        }
        self.own_signals.update(|before| message.own_signals.map(SignalSet).or(before));
        message.libraries.map(|libraries| self.libraries.replace(libraries));
        self.question.set(message.question.or(self.question.take()));
        self.state.update(|before| message.state.unwrap_or(before));
        self.last_answered.update(|before| message.answers.unwrap_or(before));
        self.is_waiting.update(|before| before || message.waits);
    }

    fn is_answering(&self) -> bool {
        !self.is_closed() && self.last_answered == self.last_asked
    }

    /// Says whether the answer came. Until it does, nothing more is asked or taken for known.
    fn ask(&self, question: Value, timeout: Duration) -> bool {
        self.receive();
        self.filter().is_some() && self.insist(question, timeout)
    }

    fn insist(&self, mut question: Value, timeout: Duration) -> bool {
        self.last_asked.update(|id| id + 1);
        question["id"] = self.last_asked.get().into();
        self.send(&question);
        let deadline = Instant::now() + timeout;
        while !self.is_answering() && !self.is_closed() && !self.is_waiting.get() {
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
            if poll(&mut [PollFd::new(self, PollFlags::IN)], left.ok().as_ref()) == Ok(0) {
                break;
            }
            self.receive();
        }
        self.is_answering()
    }

    fn send(&self, message: &Value) {
        if (&self.socket).write_all(format!("{message}\n").as_bytes()).is_err() {
            self.is_closed.set(true);
        }
    }
}

impl AsFd for Script {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Reads `bytes` as a message from a script, and as an image that its breakpoints might match.
#[cfg(feature = "fuzzing")]
pub fn fuzz(bytes: &[u8]) {
    use jitscope_debug_target::Client;

    let text = || String::from_utf8_lossy(bytes).into_owned();
    let typed =
        Breakpoints { locations: vec![text()], patterns: vec![text()], ..Default::default() };
    let usual = Breakpoints { locations: vec!["f".into(), "a.c:3".into()], ..Default::default() };
    let said = serde_json::from_slice(bytes).ok().and_then(|it: Message| it.breakpoints);
    for breakpoints in said.into_iter().chain([typed, usual]) {
        let filter = BreakpointFilter::new(&breakpoints);
        filter.could_match(bytes, Client::Gdb, &mut NearestLines::default());
    }
    let _ = jitscope_gdb_shim::wire::read_words(&mut &*bytes)
        .map(|it| jitscope_gdb_shim::wire::Request::decode(&it));
}
