//! Makes up a user's commands for a plan, and steers clear of what the plain debugger gets wrong.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::Debugger;
use crate::commands::{CALLS, CATCHPOINTS, Choice, MODULE_BREAKPOINTS, MOVES, Needs, SETTINGS};
use crate::engine::{SPARE_MODULES, Source};
use crate::orders::{Plan, Round};
use crate::random::Random;

/// x86-64 has four, and a debugger may want one for itself.
const DEBUG_REGISTERS: usize = 3;

/// A script for `tests/fixtures/differential/player.py`.
pub fn script(random: &mut Random, debugger: Debugger, plan: &Plan) -> String {
    let mut writer = Writer {
        random,
        debugger,
        plan,
        paragraphs: Vec::new(),
        spares: SPARE_MODULES,
        set: Set::default(),
    };
    writer.session();
    writer.paragraphs.join("\n\n") + "\n"
}

/// What the breakpoints, watchpoints and displays that may still exist depend on.
#[derive(Default)]
struct Set {
    modules: BTreeSet<usize>,
    registers: usize,
}

struct Writer<'a> {
    random: &'a mut Random,
    debugger: Debugger,
    plan: &'a Plan,
    paragraphs: Vec<String>,
    spares: Range<usize>,
    set: Set,
}

impl Writer<'_> {
    fn session(&mut self) {
        self.write("", "settings set target.process.stop-on-exec false");
        // Julia and the JVM need this.
        if self.random.one_in(3) {
            self.write("handle SIGSEGV nostop noprint pass", "");
        }
        self.break_at_checkpoints();
        let plan = self.plan;
        if self.random.one_in(2) {
            self.choose(MODULE_BREAKPOINTS, &plan.rounds[0]);
        }
        let rounds = plan.rounds.len();
        if self.random.one_in(4) {
            let before_running_again = self.random.within(1..=rounds - 1);
            self.run(before_running_again);
            // Only lldb's breakpoints outlive the modules that they are in.
            if self.debugger == Debugger::Gdb || self.set.registers > 0 {
                self.delete_all();
            }
        }
        self.run(rounds);
        self.write("> continue", "> continue");
        self.write("@checkpoint end", "@checkpoint end");
    }

    fn run(&mut self, rounds: usize) {
        let plan = self.plan;
        self.write("@run", "@run");
        for (number, round) in plan.rounds[..rounds].iter().enumerate() {
            if number > 0 {
                self.tidy_up(round);
            }
            self.round(round);
            let arrive = format!("@checkpoint {}", number + 1);
            self.write(&arrive, &arrive);
            self.write("info breakpoints", "breakpoint list --brief");
        }
    }

    /// gdb fails to set a breakpoint again once the only module that had it has gone.
    fn tidy_up(&mut self, round: &Round) {
        let loses_module = !self.set.modules.is_disjoint(&round.unregistered);
        let must = round.execs || (self.debugger == Debugger::Gdb && loses_module);
        if must || self.random.one_in(3) {
            self.delete_all();
        }
    }

    fn round(&mut self, round: &Round) {
        let follow = if round.moves_to_child { "child" } else { "parent" };
        if round.moves_to_child || round.letters.contains(&'F') {
            self.write(
                &format!("set follow-fork-mode {follow}"),
                &format!("settings set target.process.follow-fork-mode {follow}"),
            );
        }
        if self.random.one_in(3) {
            self.choose(CALLS, round);
        }
        for _ in 0..self.random.within(1..=2) {
            self.choose(MODULE_BREAKPOINTS, round);
        }
        if self.random.one_in(2) {
            self.choose(SETTINGS, round);
        }
        for _ in 0..self.random.within(0..=2) {
            self.choose(CATCHPOINTS, round);
        }
        self.write("> continue", "> continue");
        // The stop at an exec has no frames to step through.
        if round.execs {
            self.write("> continue", "> continue");
        }
        for _ in 0..self.random.within(3..=6) {
            match self.random.within(0..=7) {
                0 => self.choose(MODULE_BREAKPOINTS, round),
                1 => self.choose(SETTINGS, round),
                _ => self.choose(MOVES, round),
            }
        }
    }

    fn break_at_checkpoints(&mut self) {
        self.write(
            "break checkpoint; set $checkpoint = $bpnum",
            "breakpoint set -n checkpoint -N checkpoint",
        );
    }

    fn delete_all(&mut self) {
        self.write(
            "delete; undisplay",
            "breakpoint delete -f; watchpoint delete -f; target stop-hook delete",
        );
        self.set = Set::default();
        self.break_at_checkpoints();
    }

    /// Writes one of the choices that suit the round, if any does.
    fn choose(&mut self, choices: &[Choice], round: &Round) {
        let possible = choices.iter().filter(|choice| self.suits(choice, round));
        let possible: Vec<_> = possible.collect();
        let Some(choice) = self.random.pick(possible) else { return };
        let mut text = self.debugger.either(choice.gdb, choice.lldb).to_owned();
        if let Some(module) = self.random.pick(self.modules_for(choice, round)) {
            let (source, number) = (Source::of(module), format!("{module:03}"));
            if text.contains("{n}") || text.contains("{file}") {
                self.set.modules.insert(module);
            }
            text = text.replace("{n}", &number).replace("{file}", &source.file(&number));
            for comment in ["helper", "before", "after"] {
                text = text.replace(&format!("{{{comment}}}"), &source.line(comment).to_string());
            }
        }
        if choice.needs.contains(&Needs::Spare) {
            text = text.replace("{spare}", &self.spares.next().unwrap().to_string());
        }
        self.set.registers += usize::from(choice.needs.contains(&Needs::Register));
        self.write(&text, &text);
    }

    fn suits(&self, choice: &Choice, round: &Round) -> bool {
        let holds = |need: &Needs| match *need {
            Needs::Module | Needs::PresentModule => !self.modules_for(choice, round).is_empty(),
            Needs::Clashing => self.allows_clashing(round),
            Needs::Register => self.set.registers < DEBUG_REGISTERS,
            Needs::Order(letter) => round.letters.contains(&letter),
            Needs::OneThread => !round.has_threads,
            Needs::Spare => !self.spares.is_empty(),
        };
        !self.debugger.either(choice.gdb, choice.lldb).is_empty() && choice.needs.iter().all(holds)
    }

    fn allows_clashing(&self, round: &Round) -> bool {
        self.plan.allows_clashing_breakpoints && !round.execs
    }

    fn modules_for(&self, choice: &Choice, round: &Round) -> Vec<usize> {
        let must_be_present = choice.needs.contains(&Needs::PresentModule);
        let must_stay = must_be_present || self.debugger == Debugger::Gdb;
        let names_file = self.debugger.either(choice.gdb, choice.lldb).contains("{file}");
        let needs_own_file = names_file && !self.allows_clashing(round);
        let mut modules: Vec<_> = round.called.iter().copied().collect();
        if must_be_present {
            modules.retain(|module| round.present.contains(module));
        }
        if must_stay {
            modules.retain(|module| !round.unregistered.contains(module));
        }
        if needs_own_file {
            modules.retain(|&module| !Source::of(module).shares_name());
        }
        modules
    }

    fn write(&mut self, gdb: &str, lldb: &str) {
        let commands = self.debugger.either(gdb, lldb);
        if !commands.is_empty() {
            self.paragraphs.push(commands.replace("; ", "\n"));
        }
    }
}
