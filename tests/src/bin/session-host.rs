//! Drives an in-process session from its arguments, so that tests can put one under a debugger.

use std::fs;
use std::sync::{Arc, Mutex};

use jitscope::{AutoRegister, ExecutorAddr, Input, Link, Module, Session};

/// For debuggers to stop at.
#[unsafe(no_mangle)]
#[inline(never)]
#[expect(unsafe_code)]
extern "C" fn checkpoint() {
    println!("checkpoint");
}

/// What [`swap`] does.
static SWAP: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

/// For linked code to have itself replaced.
extern "C" fn swap() {
    SWAP.lock().unwrap().take().unwrap()();
}

/// `how` is a list of options with commas between them.
fn link(session: &Session, when: AutoRegister, how: &str, path: &str) -> Module {
    let link = Link::from(Input::open(path).unwrap()).auto_register(when);
    let link = how.split(',').fold(link, |link, option| match option {
        "lazy" => link.lazy(|error| panic!("{error}")),
        "replaceable" => link.replaceable(),
        "replace" => link.replace(),
        _ => link,
    });
    session.link(link).unwrap()
}

/// Loads, calls and unloads `count` times, and prints the resident pages and the mappings.
fn cycle(session: &Session, count: u64, path: &str) {
    let input = Input::open(path).unwrap();
    for round in 0..count {
        let module = session.link(input.clone()).unwrap();
        assert_eq!(session.call("next", &[round]).unwrap(), round + 1);
        session.unload(module, AutoRegister::On).unwrap();
    }
    let sizes = fs::read_to_string("/proc/self/statm").unwrap();
    let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    println!("{} {mappings}", sizes.split(' ').nth(1).unwrap());
}

fn main() {
    // SAFETY: the tests link their own objects, and call them as they expect.
    #[expect(unsafe_code)]
    let session = Arc::new(unsafe { jitscope::in_process() });
    let mut modules = Vec::new();
    let mut when = AutoRegister::On;
    for step in std::env::args().skip(1) {
        match step.split('=').collect::<Vec<_>>()[..] {
            ["on"] => when = AutoRegister::On,
            ["off"] => when = AutoRegister::Off,
            ["link", path] => modules.push(link(&session, when, "", path)),
            ["link", how, path] => modules.push(link(&session, when, how, path)),
            ["unload", index] => {
                session.unload(modules[index.parse::<usize>().unwrap()], when).unwrap()
            }
            ["swap", path] => {
                session.define("swap", ExecutorAddr(swap as *const () as u64)).unwrap();
                let (session, path) = (Arc::clone(&session), path.to_owned());
                *SWAP.lock().unwrap() =
                    Some(Box::new(move || _ = link(&session, when, "replace", &path)));
            }
            ["flush"] => session.flush().unwrap(),
            ["call", name] => println!("{name} gave {}", session.call(name, &[]).unwrap() as i32),
            ["cycle", count, path] => cycle(&session, count.parse().unwrap(), path),
            ["checkpoint"] => checkpoint(),
            _ => panic!("no step is called {step}"),
        }
    }
}
