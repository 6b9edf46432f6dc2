//! The proxy between a fake engine and a model of a debugger, whose steps interleave at random.
#![allow(clippy::unwrap_used, unreachable_pub)]

mod debugger;
mod engine;

use std::collections::{BTreeMap, VecDeque};

use jitscope_debug_target::fake::Fake;
use jitscope_debug_target::{
    Action, Event, Freeze, Instrumented, Motion, Reason, Stop, Target, ThreadId,
};
use jitscope_inspect::sources::jit;
use jitscope_jit_proxy::JitMode;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use self::debugger::Debugger;
use self::engine::{Engine, Function, Library, NAMES, Progress};

const SEEDS: u64 = 1000;
const STEPS: usize = 400;

struct Random(TestRng);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0.next_u64() % limit
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len().max(1) as u64) as usize).cloned()
    }
}

fn runs_freely(target: &Fake, thread: ThreadId) -> bool {
    target.runs_freely(thread.into())
}

#[derive(Default, Debug)]
struct Counts {
    user_stops: usize,
    rendezvous: usize,
    largest_entry: usize,
}

struct Session<'a> {
    seed: u64,
    random: Random,
    library: &'a Library,
    engine: Engine<'a>,
    debugger: Debugger<'a>,
    /// The stops that the debugger has yet to handle, each with what could be called at the time.
    reports: VecDeque<(Stop, Vec<Function>)>,
    /// The threads that entered a function while the user had a breakpoint on it.
    must_stop: BTreeMap<ThreadId, Function>,
}

impl<'a> Session<'a> {
    fn start(library: &'a Library, mode: JitMode, seed: u64) -> Self {
        let random =
            Random(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)));
        let engine = Engine::new(library);
        let debugger = Debugger::connect(library, Box::new(engine.target.clone()), mode);
        let (reports, must_stop) = Default::default();
        let mut session = Self { seed, random, library, engine, debugger, reports, must_stop };
        session.advance();
        session.debugger.attach();
        for _ in 0..seed % 3 {
            session.toggle_breakpoint();
        }
        session.debugger.resume(session.engine.target.threads()[0], Motion::Continue);
        session
    }

    /// What the server does after each packet, and whenever a thread stops.
    fn advance(&mut self) {
        let proxy = &mut self.debugger.proxy;
        loop {
            while let Some(event) = proxy.next_event(Freeze::None) {
                if event == Event::Stop
                    && let Some(stop) = proxy.take_stop()
                {
                    self.reports
                        .push_back((stop, self.engine.callable.values().cloned().collect()));
                }
            }
            let running = self.engine.runnable();
            proxy.drive(Freeze::None);
            if running.iter().all(|&thread| self.engine.target.can_run(thread)) {
                return;
            }
        }
    }

    fn step(&mut self, counts: &mut Counts) {
        self.advance();
        let runnable = self.engine.runnable();
        assert!(
            !(runnable.is_empty() && self.reports.is_empty()),
            "seed {}: nothing can move",
            self.seed
        );
        match (self.random.below(100), self.random.pick(&runnable)) {
            (0, Some(_)) if self.reports.is_empty() => self.toggle_breakpoint(),
            (1, Some(thread)) => self.debugger.apply(thread, &Action::Pause),
            (..60, Some(thread)) => self.run(thread),
            (_, Some(thread)) if self.reports.is_empty() => self.run(thread),
            _ => self.handle_report(counts),
        }
    }

    fn toggle_breakpoint(&mut self) {
        let name = format!("f{}", self.random.below(NAMES));
        self.must_stop.retain(|_, function| function.name != name);
        self.debugger.toggle_breakpoint(name);
    }

    fn run(&mut self, thread: ThreadId) {
        match self.engine.run(thread, &mut self.random) {
            Some(Progress::Entered(function)) if self.debugger.pending.contains(&function.name) => {
                self.must_stop.insert(thread, function);
            }
            Some(Progress::Executed(function)) => {
                let is_missed = self.must_stop.contains_key(&thread);
                assert!(!is_missed, "seed {}: no stop in {function:?}", self.seed);
            }
            _ => {}
        }
    }

    fn handle_report(&mut self, counts: &mut Counts) {
        let (Stop { thread, reason }, callable) = self.reports.pop_front().unwrap();
        let pc = self.debugger.pc(thread);
        // A step that ends at a breakpoint counts as a hit of it.
        let is_trap = reason != Reason::Paused;
        let motion = if is_trap && pc == self.library.rendezvous {
            counts.rendezvous += 1;
            if self.debugger.read_descriptor() == jit::Action::Unregister {
                // Other threads run on, so the stops that are waiting may find an entry being replaced.
                self.reports.iter_mut().for_each(|(_, callable)| callable.clear());
            }
            Motion::ONE_STEP
        } else if is_trap && self.debugger.inserted.contains(&pc) {
            counts.user_stops += 1;
            self.must_stop.remove(&thread);
            if reason != Reason::Step {
                self.assert_knows(&callable);
            }
            Motion::ONE_STEP
        } else {
            Motion::Continue
        };
        self.debugger.resume(thread, motion);
    }

    /// The user is looking, and must find every function that could be called and still can.
    fn assert_knows(&self, callable: &[Function]) {
        for function in self.engine.callable.values().filter(|function| callable.contains(function))
        {
            let is_known = self.debugger.functions().any(|known| known == function);
            assert!(is_known, "seed {}: {function:?} is unknown at a stop", self.seed);
        }
    }
}

fn run_sessions(mode: JitMode) -> Counts {
    let library = Library::new();
    let mut counts = Counts::default();
    for seed in 0..SEEDS {
        let mut session = Session::start(&library, mode, seed);
        (0..STEPS).for_each(|_| session.step(&mut counts));
        counts.largest_entry = counts.largest_entry.max(session.debugger.largest_entry);
    }
    assert!(counts.user_stops > 2000, "{counts:?}");
    counts
}

#[test]
fn no_stop_is_missed_among_merged_entries() {
    let counts = run_sessions(JitMode::Merge);
    assert!(counts.largest_entry >= 16, "{counts:?}");
}

#[test]
fn no_stop_is_missed_among_replayed_entries() {
    let counts = run_sessions(JitMode::Replay);
    assert_eq!(counts.largest_entry, 1);
}
