//! The functions that have left the stack by a tail call.
//!
//! If a caller's call goes to another function than the one that now has the next frame, jumps have
//! led from one to the other. DWARF lists them. Only those that lie on every possible path are shown.

use std::collections::HashMap;

use jitscope_debug_object::{Address, Callee};

use super::code::{Bias, Code};
use super::walk::Frame;
use crate::process::{LoadedFile, Program};

/// How many jumps one search may try. Paths multiply in an interpreter whose handlers jump to each other.
const MAX_STEPS: usize = 1000;

pub(super) struct TailCalls<'a> {
    code: &'a Code,
    program: &'a dyn Program,
    /// By the callee's and the caller's address.
    known: HashMap<(Address, Address), Vec<Frame>>,
    /// The functions that had to be looked for in all files.
    far: HashMap<String, Option<Address>>,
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
        Self { code, program, known: HashMap::new(), far: HashMap::new() }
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
        let (called, bias) = self.code.ask(self.program, caller.inside, |symbols, bias| {
            Some((symbols.callee(bias.in_file(caller.pc))?, bias))
        })?;
        let goal = self.code.ask(self.program, callee, |symbols, bias| {
            Some(bias.in_program(symbols.function_start(bias.in_file(callee))?))
        })?;
        let mut search =
            Search { goal, path: Vec::new(), paths: Vec::new(), steps_left: MAX_STEPS };
        let function = self.resolve(called, bias, [caller.inside, goal])?;
        self.follow(&mut search, function)?;
        Some(search.paths)
    }

    fn follow(&mut self, search: &mut Search, function: Address) -> Option<()> {
        search.steps_left = search.steps_left.checked_sub(1)?;
        if function == search.goal {
            search.paths.push(search.path.clone());
            return Some(());
        }
        let (jumps, bias) = self.code.ask(self.program, function, |symbols, bias| {
            Some((symbols.tail_calls(bias.in_file(function))?, bias))
        })?;
        for jump in jumps {
            let [pc, inside] =
                [jump.after.unwrap_or(jump.inside), jump.inside].map(|it| bias.in_program(it));
            let frame = Frame { pc, inside, is_signal_frame: false };
            if !search.path.contains(&frame) {
                let next = self.resolve(jump.callee, bias, [function, search.goal])?;
                search.path.push(frame);
                self.follow(search, next)?;
                search.path.pop();
            }
        }
        Some(())
    }

    /// A name is looked for first in the files of the addresses `near`, which have been read already.
    fn resolve(&mut self, callee: Callee, bias: Bias, near: [Address; 2]) -> Option<Address> {
        let name = match callee {
            Callee::At(address) => return Some(bias.in_program(address)),
            Callee::Named(name) => name,
        };
        let in_file_of = |address| {
            self.code.ask(self.program, address, |symbols, bias| {
                Some(bias.in_program(symbols.function_named(&name)?))
            })
        };
        near.into_iter().find_map(in_file_of).or_else(|| {
            *self.far.entry(name).or_insert_with_key(|name| {
                let files = LoadedFile::all(self.program, &[name], &mut |_, _| {}).ok()?;
                let mut found = files.iter().flat_map(|(file, _)| file.symbols(name));
                found.next().filter(|_| found.next().is_none())
            })
        })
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
