//! The threads that are making synthetic stops.
//!
//! Such a thread does not run. Each time that the client resumes it, it gets its next synthetic stop,
//! and only the last resume reaches the target. Its real event, if it has one, waits there meanwhile.
//!
//! The other threads that were told to continue are frozen, and their events wait too. Those that
//! were told to step carry on, since gdb may need such a step to end before it can resume any other.

use std::collections::BTreeMap;

use jitscope_debug_target::{Action, Freeze, Motion, Reason, Target, ThreadId, Threads};

enum State {
    /// The client believes it to be running.
    Resumed {
        motion: Motion,
        is_pausing: bool,
    },
    Held(Reason),
}

struct Thread {
    state: State,
    /// Whether its real event is a breakpoint.
    is_trapped: bool,
}

/// A thread that is still, and whose next synthetic stop the client is waiting for.
pub(super) struct Ready {
    pub(super) thread: ThreadId,
    pub(super) motion: Motion,
    pub(super) is_trapped: bool,
    pub(super) are_others_frozen: bool,
}

#[derive(Default)]
pub(super) struct Intercepted {
    threads: BTreeMap<ThreadId, Thread>,
    /// The one for which the others are frozen.
    exclusive: Option<ThreadId>,
}

impl Intercepted {
    pub(super) fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    pub(super) fn freeze(&self) -> Freeze {
        if self.exclusive.is_some() { Freeze::Continuing } else { Freeze::None }
    }

    /// Starts on a thread that the client has told to continue.
    pub(super) fn begin(&mut self, thread: ThreadId, is_trapped: bool) {
        let state = State::Resumed { motion: Motion::Continue, is_pausing: false };
        self.threads.insert(thread, Thread { state, is_trapped });
        self.exclusive = Some(thread);
    }

    pub(super) fn ready(&self, target: &dyn Target) -> Option<Ready> {
        self.threads.iter().find_map(|(&id, thread)| match &thread.state {
            State::Resumed { motion, .. } if target.is_still(id.into()) => Some(Ready {
                thread: id,
                motion: motion.clone(),
                is_trapped: thread.is_trapped,
                are_others_frozen: self.exclusive == Some(id),
            }),
            _ => None,
        })
    }

    /// Why a thread is held, if it is. The outer `None` is for one that is not intercepted.
    pub(super) fn stop_reason(&self, thread: ThreadId) -> Option<Option<Reason>> {
        self.threads.get(&thread).map(|thread| match &thread.state {
            State::Held(reason) => Some(reason.clone()),
            State::Resumed { .. } => None,
        })
    }

    /// Holds those of `which` that are not held already.
    pub(super) fn hold(&mut self, which: Threads, reason: &Reason) {
        for (&id, thread) in &mut self.threads {
            if which.contains(id) && matches!(thread.state, State::Resumed { .. }) {
                thread.state = State::Held(reason.clone());
            }
        }
    }

    /// Takes the client's action for a thread, less any signal, and says whether that resumed it.
    pub(super) fn apply(&mut self, thread: ThreadId, action: Action) -> bool {
        let Some(thread) = self.threads.get_mut(&thread) else { return false };
        match (action, &mut thread.state) {
            (Action::Run(motion, _), State::Held(_)) => {
                thread.state = State::Resumed { motion, is_pausing: false };
                return true;
            }
            (Action::Pause, State::Resumed { is_pausing, .. }) => *is_pausing = true,
            _ => {}
        }
        false
    }

    /// The client has resumed some threads. Had it left out the one that they are frozen for, it
    /// would wait for ever. One of those can then carry on in its place.
    pub(super) fn thaw_if_left_out(&mut self) {
        if self.exclusive.is_some_and(|thread| self.stop_reason(thread) != Some(None)) {
            self.exclusive = None;
        }
    }

    /// Gives a thread back to the target, to do as the client last asked.
    pub(super) fn end(&mut self, target: &mut dyn Target, id: ThreadId) {
        self.exclusive.take_if(|exclusive| *exclusive == id);
        let Some(Thread { state: State::Resumed { motion, is_pausing }, .. }) =
            self.threads.remove(&id)
        else {
            return;
        };
        for action in
            [Action::Run(motion, None)].into_iter().chain(is_pausing.then_some(Action::Pause))
        {
            if let Err(error) = target.resume(&mut |thread| (thread == id).then(|| action.clone()))
            {
                tracing::warn!("cannot resume thread {}: {error}", id.tid);
            }
        }
    }

    pub(super) fn end_all(&mut self, target: &mut dyn Target) {
        while let Some(&thread) = self.threads.keys().next() {
            self.end(target, thread);
        }
    }

    /// Forgets the threads for which `is_gone` holds, and returns them.
    pub(super) fn forget(&mut self, is_gone: impl Fn(ThreadId) -> bool) -> Vec<ThreadId> {
        self.exclusive.take_if(|&mut thread| is_gone(thread));
        self.threads
            .extract_if(.., |&thread, _| is_gone(thread))
            .map(|(thread, _)| thread)
            .collect()
    }
}
