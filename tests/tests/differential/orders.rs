//! Makes up what the engine does, in rounds that each lead from one checkpoint to the next.

use std::collections::BTreeSet;

use crate::Debugger;
use crate::engine::{MODULES, rival};
use crate::random::Random;

/// The engine's arguments, and what whoever writes the commands must know about them.
pub struct Plan {
    pub orders: Vec<String>,
    pub rounds: Vec<Round>,
    /// Whether breakpoints may be set on names that many modules have. gdb forgets a breakpoint in
    /// unregistered code only at the next registration, and then writes the old instruction back.
    /// So in such a plan another module is always registered before an address is reused.
    pub allows_clashing_breakpoints: bool,
}

/// What happens between two checkpoints.
#[derive(Default)]
pub struct Round {
    /// The modules that are registered when the round begins.
    pub present: BTreeSet<usize>,
    pub called: BTreeSet<usize>,
    pub unregistered: BTreeSet<usize>,
    pub execs: bool,
    /// Whether the work goes on in a child, which the debugger must follow.
    pub moves_to_child: bool,
    pub has_threads: bool,
    /// The letters of the round's orders.
    pub letters: BTreeSet<char>,
}

pub fn plan(random: &mut Random, debugger: Debugger) -> Plan {
    let allows_clashing_breakpoints = random.one_in(3);
    let mut planner = Planner {
        uses_threads: !random.one_in(3),
        random,
        debugger,
        reuses_at_once: !allows_clashing_breakpoints,
        orders: vec!["M0".to_owned()],
        round: Round::default(),
        process: Process::new(),
    };
    let rounds = (1..=planner.random.within(2..=3)).map(|number| planner.round(number)).collect();
    planner.end_threads();
    Plan { orders: planner.orders, rounds, allows_clashing_breakpoints }
}

/// The state of the engine after the orders so far.
#[derive(Clone)]
struct Process {
    registered: BTreeSet<usize>,
    /// For each thread that exists, the modules that it is inside.
    stacks: [Option<Vec<usize>>; 3],
    running: usize,
}

impl Process {
    fn new() -> Self {
        Self { registered: BTreeSet::new(), stacks: [Some(Vec::new()), None, None], running: 0 }
    }

    fn stack(&mut self) -> &mut Vec<usize> {
        self.stacks[self.running].get_or_insert_default()
    }

    fn has_threads(&self) -> bool {
        self.stacks[1..].iter().any(Option::is_some)
    }
}

struct Planner<'a> {
    random: &'a mut Random,
    debugger: Debugger,
    uses_threads: bool,
    reuses_at_once: bool,
    orders: Vec<String>,
    round: Round,
    process: Process,
}

impl Planner<'_> {
    fn round(&mut self, number: usize) -> Round {
        self.round.present = self.process.registered.clone();
        self.round.has_threads = self.process.has_threads();
        // lldb's own server dies if a process with several threads calls exec.
        let may_exec = self.debugger.either(self.process.running == 0, !self.process.has_threads());
        if number > 1 && may_exec && self.random.one_in(4) {
            self.order('X', None);
            self.round.execs = true;
            self.round.unregistered = self.round.present.clone();
            self.process = Process::new();
        } else if number > 1 && !self.process.has_threads() && self.random.one_in(6) {
            self.order('Z', None);
            self.round.moves_to_child = true;
        }
        for _ in 0..self.random.within(20..=45) {
            self.load_any();
        }
        self.enter();
        for _ in 0..self.random.within(8..=14) {
            self.act();
        }
        self.order('M', Some(number));
        std::mem::take(&mut self.round)
    }

    /// lldb's own server sometimes dies if a process exits with several threads.
    fn end_threads(&mut self) {
        while let Some(thread) = (1..3).find(|&thread| self.process.stacks[thread].is_some()) {
            if self.process.running != thread {
                self.process.running = thread;
                self.order('T', Some(thread));
            }
            self.leave();
        }
    }

    fn act(&mut self) {
        match self.random.within(0..=19) {
            0..=2 => self.enter(),
            3..=5 => self.leave(),
            6..=7 => self.call(),
            8..=10 if self.uses_threads => self.switch_thread(),
            8..=12 => self.replace_modules(),
            13 => (0..self.random.within(5..=20)).for_each(|_| self.load_any()),
            14 => self.use_second_engine(),
            15 if !self.round.moves_to_child => self.fork_aside(),
            15..=16 => self.order('W', None),
            _ => {
                let letter = self.random.pick("KKYYPPE".chars()).unwrap();
                self.order(letter, None);
            }
        }
    }

    fn order(&mut self, letter: char, number: Option<usize>) {
        self.round.letters.insert(letter);
        self.orders.push(number.map_or(letter.to_string(), |number| format!("{letter}{number}")));
    }

    /// A module whose place is free, and has been for all of this round.
    fn unused_module(&mut self) -> Option<usize> {
        let taken = &self.process.registered | &self.round.unregistered;
        self.random.pick(MODULES.filter(|&it| !taken.contains(&it) && !taken.contains(&rival(it))))
    }

    fn load_any(&mut self) {
        if let Some(module) = self.unused_module() {
            self.load(module);
        }
    }

    fn load(&mut self, module: usize) {
        let letter = if self.random.one_in(2) { 'L' } else { 'O' };
        self.order(letter, Some(module));
        self.process.registered.insert(module);
    }

    /// Unregisters some modules that no thread is inside, and gives some of their places to others.
    fn replace_modules(&mut self) {
        let Some(unrelated) = self.unused_module() else { return };
        let mut gone = Vec::new();
        for _ in 0..self.random.within(1..=16) {
            let busy: Vec<_> = self.process.stacks.iter().flatten().flatten().collect();
            let idle = self.process.registered.iter().filter(|module| !busy.contains(module));
            // One always stays, so that there is something to call.
            let Some(&module) = self.random.pick(idle.skip(1)) else { break };
            self.order('U', Some(module));
            self.process.registered.remove(&module);
            self.round.unregistered.insert(module);
            gone.push(module);
        }
        if !self.reuses_at_once {
            self.load(unrelated);
        }
        gone.truncate(self.random.within(0..=8));
        gone.iter().for_each(|&module| self.load(rival(module)));
        if let Some(&module) = gone.first() {
            self.call_module(rival(module));
        }
    }

    fn enter(&mut self) {
        if self.process.stack().len() >= 2 {
            return self.leave();
        }
        let module = self.module_to_call();
        self.order('C', Some(module));
        self.round.called.insert(module);
        self.process.stack().push(module);
    }

    fn leave(&mut self) {
        if self.process.stack().pop().is_some() {
            self.order('R', None);
        } else if self.process.running != 0 {
            self.order('R', None);
            self.process.stacks[self.process.running] = None;
            self.process.running = 0;
        }
    }

    fn module_to_call(&mut self) -> usize {
        // Calling one again makes ignore counts and temporary breakpoints matter.
        let again = &self.round.called & &self.process.registered;
        let is_again = !again.is_empty() && self.random.one_in(3);
        *self.random.pick(if is_again { &again } else { &self.process.registered }).unwrap()
    }

    fn call(&mut self) {
        let module = self.module_to_call();
        self.call_module(module);
    }

    fn call_module(&mut self, module: usize) {
        self.round.called.insert(module);
        self.order('C', Some(module));
        if self.random.one_in(2) {
            self.order('W', None);
        }
        self.order('R', None);
    }

    fn switch_thread(&mut self) {
        self.process.running = (self.process.running + self.random.within(1..=2)) % 3;
        self.order('T', Some(self.process.running));
        self.round.has_threads = true;
        if self.process.stack().is_empty() {
            self.enter();
        }
    }

    /// A registration in the first engine follows, for the reason that [`Plan`] gives.
    fn use_second_engine(&mut self) {
        let Some(unrelated) = self.unused_module() else { return };
        self.process.registered.insert(unrelated);
        let mut last = None;
        for _ in 0..self.random.within(1..=20) {
            let Some(module) = self.unused_module() else { break };
            self.order('S', Some(module));
            self.round.unregistered.insert(module);
            last = Some(module);
        }
        if let Some(module) = last {
            // Plain lldb sees only the first engine in a process.
            if self.debugger == Debugger::Gdb {
                self.call_module(module);
            }
            self.order('D', None);
        }
        self.load(unrelated);
    }

    /// The debugger stays with the parent, which learns from the status whether the child was harmed.
    fn fork_aside(&mut self) {
        let parent = self.process.clone();
        let called = self.round.called.clone();
        self.order('F', None);
        self.call();
        self.load_any();
        self.call();
        self.order('Q', None);
        self.process = parent;
        self.round.called = called;
    }
}
