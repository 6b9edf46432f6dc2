//! What a user may type, in each debugger's words.
//!
//! Commands are separated by `;`, and `tests/fixtures/differential/player.py` explains `>` and `@`.
//! `{n}` is the number of a module that the round calls, `{file}` its source file, `{helper}`,
//! `{before}` and `{after}` lines of that file, and `{spare}` a module that nothing else loads.

use Needs::*;

/// What must hold for a command to make sense, or for the plain debugger to get it right.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    /// `{n}`, which need not be registered yet.
    Module,
    /// `{n}`, registered since the round began.
    PresentModule,
    /// That breakpoints may be in many modules at once.
    Clashing,
    /// One of the few debug registers.
    Register,
    /// That the round has this order.
    Order(char),
    OneThread,
    Spare,
}

pub struct Choice {
    pub needs: &'static [Needs],
    /// Empty if the debugger has nothing of the kind.
    pub gdb: &'static str,
    pub lldb: &'static str,
}

const fn choice(needs: &'static [Needs], gdb: &'static str, lldb: &'static str) -> Choice {
    Choice { needs, gdb, lldb }
}

pub const MODULE_BREAKPOINTS: &[Choice] = &[
    choice(&[Module], "break run_{n}", "breakpoint set -n run_{n}"),
    choice(&[Module], "break {file}:{before}", "breakpoint set -f {file} -l {before}"),
    choice(&[Module], "break {file}:{after}", "breakpoint set -f {file} -l {after}"),
    // This line has no code, so the breakpoint moves to a later one.
    choice(&[Module], "break {file}:1", "breakpoint set -f {file} -l 1"),
    choice(&[Module], "break {file}:helper", "breakpoint set -f {file} -n helper"),
    choice(&[Module], "tbreak run_{n}", "breakpoint set -o true -n run_{n}"),
    choice(&[Module], "tbreak {file}:{helper}", "breakpoint set -o true -f {file} -l {helper}"),
    choice(&[Module], "break run_{n} if number > 50", "breakpoint set -n run_{n} -c 'number > 50'"),
    choice(
        &[Module],
        "break {file}:{after} if sum % 2 == 0",
        "breakpoint set -f {file} -l {after} -c 'sum % 2 == 0'",
    ),
    choice(&[Module], "break run_{n}; ignore $bpnum 1", "breakpoint set -n run_{n} -i 1"),
    choice(
        &[Module],
        r#"dprintf {file}:{after},"sum is %d\n",sum"#,
        "breakpoint set -f {file} -l {after} -G true -C 'frame variable sum'",
    ),
    choice(&[Module], "break run_{n}; disable $bpnum", "breakpoint set -d -n run_{n}"),
    choice(&[Module], "break run_{n}; enable once $bpnum", ""),
    choice(&[Module], "", "breakpoint set -r ^run_{n}"),
    // On x86-64, lldb's own server has no hardware breakpoints.
    choice(&[Module, Register], "hbreak run_{n}", ""),
    choice(&[PresentModule], "rbreak run_{n}", "breakpoint set -p after -f {file}"),
    choice(&[PresentModule], "break *run_{n}", "breakpoint set -a run_{n}"),
    choice(
        &[PresentModule],
        "set breakpoint pending off; break run_{n}; set breakpoint pending on",
        "breakpoint set -b run_{n}",
    ),
    choice(&[Clashing], "break helper", "breakpoint set -n helper"),
    choice(&[Clashing], "break common if x % 2 == 0", "breakpoint set -n common -i 2"),
    choice(&[Clashing], "tbreak common", "breakpoint set -o true -n common"),
    choice(&[Clashing], "break Row::weigh", "breakpoint set -M weigh"),
    choice(&[Clashing], "", "breakpoint set -r ^run_.[0-4]"),
];

/// Other things to set, at a checkpoint or at any stop.
pub const SETTINGS: &[Choice] = &[
    choice(&[Order('W')], "break add", "breakpoint set -n add"),
    choice(&[Order('U')], "tbreak unload", "breakpoint set -o true -n unload"),
    choice(&[], "break obey if x % 2 == 0", "breakpoint set -n obey -c 'x % 2 == 0'"),
    choice(&[Order('P')], "break in_library", "breakpoint set -n in_library"),
    choice(&[], "disable; enable $checkpoint", "breakpoint disable; breakpoint enable checkpoint"),
    choice(&[], "enable", "breakpoint enable"),
    choice(&[Register], "watch total", "watchpoint set variable total"),
    choice(
        &[Register],
        "watch total if total % 2 == 0",
        "watchpoint set variable total; watchpoint modify -c 'total % 2 == 0'",
    ),
    choice(&[Register], "rwatch total", "watchpoint set variable -w read total"),
    choice(&[PresentModule, Register], "watch own_{n}", "watchpoint set variable own_{n}"),
    choice(
        &[PresentModule, Register],
        "awatch own_{n}",
        "watchpoint set expression -w read_write -s 4 -- &own_{n}",
    ),
    choice(&[], "display total", "target stop-hook add -o 'target variable total'"),
    choice(&[], "display/i $pc", ""),
    choice(
        &[PresentModule],
        "display own_{n}",
        "target stop-hook add -o 'target variable own_{n}'",
    ),
    choice(&[PresentModule], "info line run_{n}; info scope run_{n}", "source info -n run_{n}"),
    choice(&[PresentModule], "print own_{n}; list run_{n}", "target variable own_{n}"),
];

/// Each is set in most rounds that have its event.
pub const CATCHPOINTS: &[Choice] = &[
    choice(&[Order('Y')], "catch syscall getppid", "breakpoint set -n getppid"),
    choice(&[Order('F')], "catch fork", "breakpoint set -n fork"),
    choice(&[Order('Z')], "tcatch fork", ""),
    choice(&[Order('X')], "catch exec", "settings set target.process.stop-on-exec true"),
    choice(&[Order('K')], "catch signal SIGUSR1", "process handle SIGUSR1 -s true -n true"),
    choice(&[Order('K')], "handle SIGUSR1 nostop", "process handle SIGUSR1 -s false -n false"),
    choice(&[Order('E')], "catch throw", "breakpoint set -E c++"),
    choice(&[Order('E')], "catch catch", "breakpoint set -E c++ -w false -h true"),
    choice(&[Order('P')], "catch load plain", "breakpoint set -n dlopen"),
    choice(&[Order('S')], "catch load second", ""),
    choice(&[Order('D')], "catch unload second", "breakpoint set -n dlclose"),
];

/// Only for a checkpoint, where the engine is in the middle of nothing.
pub const CALLS: &[Choice] = &[
    choice(&[], "print add(2)", "expression add(2)"),
    choice(&[PresentModule], "print run_{n}(5, add)", "expression (int)run_{n}(5, adder)"),
    choice(
        &[Spare],
        "print load({spare}, 1)(4, add); info line run_{spare}",
        "expression load({spare}, 1)(4, adder)",
    ),
];

/// What to do at a stop between checkpoints.
pub const MOVES: &[Choice] = &[
    choice(&[], "> continue", "> continue"),
    choice(&[], "> step; > step; > step", "> step; > step; > step"),
    choice(&[], "> next; > next", "> next; > next"),
    choice(&[], "@inside; > next 3; > step", "@inside; > next; > next; > next; > step"),
    choice(&[], "@inside; > stepi; > stepi 4; > nexti", "@inside; > stepi; > stepi; > nexti"),
    choice(&[], "> finish", "> finish"),
    choice(&[], "@up 1; > finish; > step", "@up 1; > finish; > step"),
    choice(&[], "@up 2; down; > finish; > next", "@up 2; down; > finish; > next"),
    choice(&[], "@inside; > until", "@inside; > thread until {later}"),
    choice(&[Clashing], "@inside; > until {later}", ""),
    choice(&[Clashing], "@up 1; > advance {later}", ""),
    choice(&[PresentModule], "> advance run_{n}", ""),
    choice(
        &[Register],
        "@up 1; watch sum; > continue",
        "@up 1; watchpoint set variable sum; > continue",
    ),
    choice(&[Register], "@up 2; awatch sum; > continue", ""),
    // Without -location, gdb would look the name up again later, from outside the module.
    choice(
        &[Register],
        "@up 2; watch -location row.value; > continue",
        "@up 2; watchpoint set variable row.value; > continue",
    ),
    choice(
        &[],
        "@up 1; display sum; > continue",
        "@up 1; target stop-hook add -n helper -o 'frame variable x'; > continue",
    ),
    choice(&[], "@up 2; info frame; info source", "@up 2; frame info; frame variable"),
    choice(&[], "@inside; print helper(3); print common(4)", "@inside; expression helper(3)"),
    choice(&[], "@inside; set var sum = 7; > next", "@inside; expression sum = 7; > next"),
    choice(&[], "@parked 0; @up 1; > finish", "@parked 0; @up 1; > finish"),
    choice(
        &[],
        "@parked 1; @up 1; down; > finish; > next",
        "@parked 1; @up 1; down; > finish; > next",
    ),
    choice(
        &[Register],
        "@parked 0; @up 1; watch sum; > continue",
        "@parked 0; @up 1; watchpoint set variable sum; > continue",
    ),
    choice(&[OneThread], "@inside; record; > stepi 6; > reverse-stepi 3; record stop", ""),
    choice(&[OneThread], "@inside; record; > step; > reverse-continue; > stepi; record stop", ""),
];
