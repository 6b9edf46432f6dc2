//! Code that comes and goes in any order of addresses, against the best case.
//!
//! The registry and the unwinder belong to the process, so every measurement is made in a new one.
//! All times are the thread's own CPU time.

use std::hint::black_box;
use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;
use std::{env, panic, ptr};

use jitscope_jit_runtime::AutoRegister::On;
use jitscope_jit_runtime::{
    Function, Registration, Unwind, register_function, statistics, symbolize,
};

/// The first argument of a process that measures.
pub(crate) const CHILD: &str = "--measure-churn";
/// Paths of more unwinders to compare, with colons between them.
const MORE_UNWINDERS: &str = "JITSCOPE_BENCH_UNWINDERS";

const FEW: usize = 10_000;
const MANY: usize = 100_000;
const MILLION: usize = 1_000_000;
const ROUNDS: usize = 3;
const THROWS: usize = 2000;

/// `push rbp; mov rbp, rsp; call rdi; pop rbp; ret`
const CODE: [u8; 8] = [0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3];

/// Under `sparse`, whole pages lie between any two functions.
const ORDERS: [&str; 4] = ["ascending", "descending", "random", "sparse"];
const PHASES: [&str; 6] = ["register", "drop", "reuse", "throw", "host throw", "unregister"];

pub(crate) fn run() {
    let more = env::var(MORE_UNWINDERS).unwrap_or_default();
    let more = more.split(':').filter(|path| !path.is_empty());
    println!("  {MANY} functions, over ascending registration of {FEW} or a throw with one");
    for unwinder in ["libgcc_s.so.1", "libunwind.so.1"].into_iter().chain(more) {
        let titles = PHASES.map(|phase| format!("{phase:>11}")).concat();
        println!("  {unwinder}\n  {:12}{titles}    entries", "");
        for order in ORDERS {
            let rounds = [(); ROUNDS].map(|()| measure(unwinder, ["orders", order]));
            let median = |of: &dyn Fn(&Vec<f64>) -> f64| {
                let mut values = rounds.each_ref().map(of);
                values.sort_by(f64::total_cmp);
                values[ROUNDS / 2]
            };
            let best = |phase: usize| usize::from(PHASES[phase].ends_with("throw"));
            let ratios = (0..PHASES.len()).map(|at| median(&|it| it[3 + at] / it[best(at)]));
            let ratios: String = ratios.map(|ratio| format!("{ratio:11.2}")).collect();
            let [add, throw, entries] = [0, 1, 2].map(|at| median(&|it| it[at]));
            println!("  {order:12}{ratios}{entries:11}  (best: {add:.2} µs, {throw:.2} µs)");
        }
    }
}

/// A pause of ours comes at the same step of every run, and one of the machine's does not.
pub(crate) fn pauses() {
    for order in ["ascending", "random"] {
        let rounds = [(); ROUNDS].map(|()| measure("libgcc_s.so.1", ["pauses", order]));
        let least = |step: usize| rounds.iter().map(|it| it[step]).fold(f64::MAX, f64::min);
        let [registration, lookup] = [0..MILLION, MILLION..rounds[0].len()]
            .map(|steps| steps.map(least).fold(0.0, f64::max));
        let any = rounds.iter().flat_map(|it| &it[..MILLION]).copied().fold(0.0, f64::max);
        println!(
            "  the slowest of a million {order} registrations: {registration:.0} µs \
             ({any:.0} µs in any one run); the slowest `symbolize` among them: {lookup:.0} µs"
        );
    }
}

fn measure(unwinder: &str, case: [&str; 2]) -> Vec<f64> {
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.arg(CHILD).args(case).env("LD_PRELOAD", unwinder).output().unwrap();
    // The loader only warns of a library that it cannot preload.
    assert!(output.status.success() && output.stderr.is_empty(), "{unwinder}: {output:?}");
    output.stdout.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect()
}

pub(crate) fn child(case: &str, order: &str) {
    let results = if case == "pauses" { each_step(order) } else { each_phase(order) };
    let bytes: Vec<_> = results.into_iter().flat_map(f64::to_ne_bytes).collect();
    io::stdout().write_all(&bytes).unwrap();
}

/// The best registration and throw, the number of entries after churn, and the [`PHASES`].
fn each_phase(order: &str) -> Vec<f64> {
    let mut engine = Engine::new(2 * MANY, if order == "sparse" { 8192 } else { 256 });
    engine.add(0);
    engine.emit(&[0]);
    let best_throw = mean(0..10 * THROWS, |_| engine.throw_through(0));
    engine.live[0] = None;
    let best_add = mean(0..FEW, |slot| engine.add(slot));
    engine.live.fill_with(|| None);

    // The first half of `slots` is live. Each step frees one, and takes any that is free.
    let mut slots = in_order(order, 2 * MANY);
    let register = mean(&slots[..MANY], |&slot| engine.add(slot));
    let (mut drop, mut reuse, mut random) = (0.0, 0.0, Random(2));
    const BATCH: usize = 100;
    for _ in 0..MANY / BATCH {
        (0..BATCH).for_each(|at| slots.swap(at, at + random.below(MANY - at)));
        drop += mean(&slots[..BATCH], |&slot| engine.live[slot] = None);
        (0..BATCH).for_each(|at| slots.swap(at, MANY + random.below(MANY)));
        reuse += mean(&slots[..BATCH], |&slot| engine.add(slot));
    }
    let [drop, reuse] = [drop, reuse].map(|sum| sum / (MANY / BATCH) as f64);
    let entries = statistics().entries as f64;

    let targets: Vec<_> = (0..THROWS).map(|_| slots[random.below(MANY)]).collect();
    engine.emit(&targets);
    let throw = mean(targets, |slot| engine.throw_through(slot));
    let host = mean(0..THROWS, |_| assert!(panic::catch_unwind(|| throw_up()).is_err()));
    let live = in_order(order, 2 * MANY).into_iter().filter(|&slot| engine.live[slot].is_some());
    let unregister = mean(live.collect::<Vec<_>>(), |slot| engine.live[slot] = None);
    vec![best_add, best_throw, entries, register, drop, reuse, throw, host, unregister]
}

/// The time of each of a million registrations, and then of some lookups.
fn each_step(order: &str) -> Vec<f64> {
    let (mut engine, slots) = (Engine::new(MILLION, 256), in_order(order, MILLION));
    let mut times: Vec<_> = slots.iter().map(|&slot| mean([slot], |it| engine.add(it))).collect();
    let find = |slot| assert_eq!(symbolize(engine.code(slot)).len(), 1);
    times.extend(slots.iter().step_by(100).map(|&slot| mean([slot], find)));
    std::mem::forget(engine);
    times
}

fn in_order(order: &str, count: usize) -> Vec<usize> {
    let (mut slots, mut random) = (Vec::from_iter(0..count), Random(1));
    match order {
        "ascending" => {}
        "descending" => slots.reverse(),
        _ => (1..count).for_each(|at| slots.swap(at, random.below(at + 1))),
    }
    slots
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

/// The mean microseconds of `action`.
fn mean<T>(items: impl IntoIterator<Item = T>, action: impl FnMut(T)) -> f64 {
    let now = || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is writable.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    };
    let began = now();
    let count = items.into_iter().map(action).count();
    (now() - began).as_secs_f64() * 1e6 / count as f64
}

extern "C-unwind" fn throw_up() {
    panic::resume_unwind(Box::new(()));
}

struct Engine {
    arena: *mut u8,
    slot_size: usize,
    live: Vec<Option<Registration>>,
}

impl Engine {
    fn new(slots: usize, slot_size: usize) -> Self {
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel picks a free address.
        let arena = unsafe { libc::mmap(ptr::null_mut(), slots * slot_size, access, flags, -1, 0) };
        assert_ne!(arena, libc::MAP_FAILED);
        Self { arena: arena.cast(), slot_size, live: (0..slots).map(|_| None).collect() }
    }

    fn code(&self, slot: usize) -> *mut u8 {
        self.arena.wrapping_add(slot * self.slot_size)
    }

    /// Only the slots that will run get code, which spares a page for each of the others.
    fn emit(&self, slots: &[usize]) {
        // SAFETY: each slot is in the arena.
        slots.iter().for_each(|&slot| unsafe { self.code(slot).cast::<[u8; 8]>().write(CODE) });
    }

    fn add(&mut self, slot: usize) {
        let mut function = Function::new(format!("f{slot}"), self.code(slot), CODE.len());
        function.unwind(Unwind::FramePointer);
        // SAFETY: the code keeps a frame pointer, and has returned before it is unregistered.
        self.live[slot] = Some(unsafe { register_function(&function, On) }.unwrap());
    }

    fn throw_through(&self, slot: usize) {
        type Caller = extern "C-unwind" fn(extern "C-unwind" fn());
        // SAFETY: the slot has been emitted, and its code calls its argument.
        let caller = unsafe { std::mem::transmute::<*mut u8, Caller>(black_box(self.code(slot))) };
        assert!(panic::catch_unwind(|| caller(throw_up)).is_err());
    }
}
