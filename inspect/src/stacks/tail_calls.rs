//! The functions that have left the stack by a tail call.
//!
//! If a caller's call goes to another function than the one that now has the next frame, jumps have
//! led from one to the other. DWARF lists them. Only those that lie on every possible path are shown.

use std::collections::HashMap;
use std::rc::Rc;

use jitscope_debug_object::{Address, Callee};

use super::code::{Bias, Code};
use super::rules::word;
use super::walk::Frame;
use crate::process::Program;

/// How many jumps one search may try. Paths multiply in an interpreter whose handlers jump to each other.
const MAX_STEPS: usize = 1000;

pub(super) struct TailCalls<'a> {
    code: &'a Code,
    program: &'a dyn Program,
    /// By the callee's and the caller's address.
    known: HashMap<(Address, Address), Vec<Frame>>,
    /// By the start of the function that makes them. `None` if they are not all known.
    jumps: HashMap<Address, Option<Rc<[Jump]>>>,
}

struct Jump {
    frame: Frame,
    callee: Callee,
    bias: Bias,
}

enum Destination {
    Function(Address),
    /// The loader has yet to bind the name, so the call has never been made.
    Unbound,
}

/// The state of one depth-first search.
struct Search {
    goal: Address,
    /// The jumps so far, outermost first.
    path: Vec<Frame>,
    /// Those that have reached the goal.
    paths: Vec<Vec<Frame>>,
    steps_left: usize,
}

impl<'a> TailCalls<'a> {
    pub(super) fn new(code: &'a Code, program: &'a dyn Program) -> Self {
        Self { code, program, known: HashMap::new(), jumps: HashMap::new() }
    }

    /// The frames that would lie between two neighbours had each jump been a call, innermost first.
    pub(super) fn between(&mut self, callee: Frame, caller: Frame) -> &[Frame] {
        let key = (callee.inside, caller.inside);
        if !self.known.contains_key(&key) {
            let is_call = caller.inside != caller.pc && !caller.is_signal_frame;
            let paths = is_call.then(|| self.paths(callee.inside, caller)).flatten();
            self.known.insert(key, paths.as_deref().map(shared_ends).unwrap_or_default());
        }
        &self.known[&key]
    }

    /// `None` if they cannot all be known.
    fn paths(&mut self, callee: Address, caller: Frame) -> Option<Vec<Vec<Frame>>> {
        let call = self.code.ask(self.program, caller.inside, |symbols, bias| {
            Some(Jump { frame: caller, callee: symbols.callee(bias.in_file(caller.pc))?, bias })
        })?;
        let goal = self.code.ask(self.program, callee, |symbols, bias| {
            Some(bias.in_program(symbols.function_start(bias.in_file(callee))?))
        })?;
        let mut search =
            Search { goal, path: Vec::new(), paths: Vec::new(), steps_left: MAX_STEPS };
        self.follow(&mut search, &call)?;
        Some(search.paths)
    }

    fn follow(&mut self, search: &mut Search, jump: &Jump) -> Option<()> {
        search.steps_left = search.steps_left.checked_sub(1)?;
        match self.destination(jump, search.goal)? {
            Destination::Unbound => {}
            Destination::Function(start) if start == search.goal => {
                search.paths.push(search.path.clone())
            }
            Destination::Function(start) => {
                for next in self.jumps_of(start)?.iter() {
                    if !search.path.contains(&next.frame) {
                        search.path.push(next.frame);
                        self.follow(search, next)?;
                        search.path.pop();
                    }
                }
            }
        }
        Some(())
    }

    fn jumps_of(&mut self, function: Address) -> Option<Rc<[Jump]>> {
        let read = || {
            self.code.ask(self.program, function, |symbols, bias| {
                let jumps = symbols.tail_calls(bias.in_file(function))?.into_iter().map(|call| {
                    let pc = bias.in_program(call.after.unwrap_or(call.inside));
                    let frame =
                        Frame { pc, inside: bias.in_program(call.inside), is_signal_frame: false };
                    Jump { frame, callee: call.callee, bias }
                });
                Some(jumps.collect())
            })
        };
        self.jumps.entry(function).or_insert_with(read).clone()
    }

    fn destination(&self, jump: &Jump, goal: Address) -> Option<Destination> {
        let name = match &jump.callee {
            Callee::At(address) => {
                return Some(Destination::Function(jump.bias.in_program(*address)));
            }
            Callee::Named(name) => name,
        };
        // Any file may have overridden the name, but the slot says which one has.
        if let Some(slot) = self.code.slot(self.program, jump.frame.inside, name) {
            let target = Address(word(self.program, slot.0)?);
            return self.code.ask(self.program, target, |symbols, bias| {
                let is_plt =
                    bias == jump.bias && symbols.function_start(bias.in_file(target)).is_none();
                Some(if is_plt { Destination::Unbound } else { Destination::Function(target) })
            });
        }
        // A JIT entry does not describe its slots, so what it lacks is looked for beside the goal.
        let defined_at = |address| {
            self.code.ask(self.program, address, |symbols, bias| {
                Some(bias.in_program(symbols.function_named(name)?))
            })
        };
        defined_at(jump.frame.inside).or_else(|| defined_at(goal)).map(Destination::Function)
    }
}

/// The jumps with which all `paths` start or end, innermost first.
fn shared_ends(paths: &[Vec<Frame>]) -> Vec<Frame> {
    let Some(shortest) = paths.iter().min_by_key(|path| path.len()) else { return Vec::new() };
    let is_shared = |&index: &usize| {
        paths.iter().all(|path| path.starts_with(&shortest[..=index]))
            || paths.iter().all(|path| path.ends_with(&shortest[index..]))
    };
    (0..shortest.len()).rev().filter(is_shared).map(|index| shortest[index]).collect()
}
