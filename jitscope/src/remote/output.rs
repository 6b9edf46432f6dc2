//! Relayed output on its last leg: waiting for it, and knowing when some was lost.

use std::fs::File;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use jitscope_rpc_schema::control::Channel;
use jitscope_transport::relay::Relay;

/// After a signal or a call, a reader that takes nothing for this long is not waited for.
const GRACE: Duration = Duration::from_secs(1);

/// How many times that the program gets to end. If it goes on, it has dealt with the signal.
const CHANCES: usize = 5;

/// Why not all of a program's output was written.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Loss {
    #[error("the program's {stream} was lost: {cause}")]
    Unwritable { stream: &'static str, cause: Arc<io::Error> },
    #[error("the rest of the program's output was dropped after signal {0}, since nothing read it")]
    Interrupted(i32),
}

pub(super) struct Outputs {
    relay: Arc<Relay>,
    state: Mutex<OutputState>,
    changed: Condvar,
}

#[derive(Default)]
struct OutputState {
    /// The streams that are still being written.
    open: Vec<Channel>,
    program_has_ended: bool,
    loss: Option<Loss>,
}

impl OutputState {
    fn is_over(&self) -> bool {
        self.open.is_empty() || matches!(self.loss, Some(Loss::Interrupted(_)))
    }
}

impl Outputs {
    pub(super) fn new(relay: Arc<Relay>) -> Arc<Self> {
        Arc::new(Self { relay, state: Mutex::default(), changed: Condvar::new() })
    }

    /// Writes what arrives on `channel` to `sink`.
    pub(super) fn add(self: &Arc<Self>, channel: Channel, sink: File) -> io::Result<()> {
        self.state().open.push(channel);
        let outputs = Arc::clone(self);
        let stream = if channel == Channel::Stdout { "standard output" } else { "standard error" };
        self.relay.receive_then(channel, sink, move |outcome| {
            let mut state = outputs.state();
            state.open.retain(|open| *open != channel);
            // A reader that leaves has not lost anything, and the program gets `SIGPIPE`.
            if let Some(cause) = outcome.err().filter(|it| it.kind() != io::ErrorKind::BrokenPipe) {
                state.loss.get_or_insert(Loss::Unwritable { stream, cause: cause.into() });
            }
            outputs.changed.notify_all();
        })
    }

    /// Waits until standard output and error have been written up to these `totals`. A caller that
    /// reads them only after the call is not waited for.
    pub(super) fn catch_up(&self, totals: [u64; 2]) {
        let open = self.state().open.clone();
        let streams = [Channel::Stdout, Channel::Stderr].into_iter().zip(totals);
        for (channel, total) in streams.filter(|(channel, _)| open.contains(channel)) {
            self.relay.await_delivery(channel, total, GRACE);
        }
    }

    /// Waits for the last of the output, once no more can arrive.
    pub(super) fn finish(&self) {
        let mut state = self.state();
        state.program_has_ended = true;
        drop(self.changed.wait_while(state, |state| !state.is_over()));
    }

    pub(super) fn loss(&self) -> Option<Loss> {
        self.state().loss.clone()
    }

    /// Sees to it that, if `signal` ends the program, a stalled reader does not hide that.
    pub(super) fn interrupt(self: &Arc<Self>, signal: i32) {
        let outputs = Arc::clone(self);
        // Without the thread, the wait is only as long as it would have been.
        let _ = thread::Builder::new().spawn(move || outputs.outwait_readers(signal));
    }

    fn outwait_readers(&self, signal: i32) {
        let (mut chances, mut has_read_ahead) = (CHANCES, false);
        while chances > 0 {
            let before = self.relay.delivered();
            let waited = self.changed.wait_timeout_while(self.state(), GRACE, |it| !it.is_over());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let is_stalled = self.relay.delivered() == before;
            if state.is_over() {
                return;
            }
            if state.program_has_ended && is_stalled {
                state.loss = Some(Loss::Interrupted(signal));
                return self.changed.notify_all();
            }
            chances -= usize::from(!state.program_has_ended);
            let open = state.open.clone();
            drop(state);
            if is_stalled && !has_read_ahead {
                // The news of the program's end is behind the last of its output.
                open.into_iter().for_each(|channel| self.relay.read_ahead(channel));
                has_read_ahead = true;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, OutputState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
