//! The Session API, with the same code for a local and a spawned executor.

mod calls;
mod damaged;
mod debuggers;
mod demand;
mod failures;
mod freeing;
mod handlers;
mod interrupts;
mod lazy;
mod memory;
mod namespaces;
mod old_peers;
mod output;
mod overlap;
mod programs;
mod replacing;
mod replies;
mod round_trips;
mod small_modules;
mod stubs;
mod threads;
mod unloading;

use std::fs::File;

use jitscope::{Input, Remote, Session};
use jitscope_tests::{Scratch, TcpExecutor, jitscope_path, workspace};

#[expect(unsafe_code)]
fn local() -> Session {
    // SAFETY: the tests link their own objects, and call them as they expect.
    unsafe { jitscope::in_process() }
}

fn spawned() -> Session {
    Remote::spawn(jitscope_path()).connect().unwrap()
}

fn in_each_executor(test: impl Fn(&Session)) {
    test(&local());
    test(&spawned());
}

fn behind_a_command() -> Remote {
    let command = format!("exec {} executor --stdio", jitscope_path().display());
    Remote::exec(command).stdin(File::open("/dev/null").unwrap())
}

/// A spawned executor, and one behind each kind of supervisor.
fn each_remote(test: impl Fn(Remote)) {
    test(Remote::spawn(jitscope_path()));
    test(behind_a_command());
    test(TcpExecutor::start().remote().stdin(File::open("/dev/null").unwrap()));
}

/// `text`, compiled as the source file `name`.
fn object(name: &str, text: &str, flags: &[&str]) -> Input {
    let scratch = Scratch::new();
    let path = scratch.object(name, text, flags);
    let bytes = std::fs::read(&path).unwrap();
    Input::from_bytes(path.file_name().unwrap().to_str().unwrap(), bytes).unwrap()
}

fn c(name: &str, text: &str) -> Input {
    object(&format!("{name}.c"), text, &[])
}

/// C that may use what `jitscope.h` declares.
fn with_header(name: &str, text: &str) -> Input {
    let header = workspace().join("capi/include/jitscope.h");
    object(&format!("{name}.c"), text, &["-include", header.to_str().unwrap()])
}

fn cpp(name: &str, text: &str) -> Input {
    object(&format!("{name}.cpp"), text, &["-std=c++17", "-fno-exceptions"])
}

fn call(session: &Session, name: &str) -> i32 {
    session.call(name, &[]).unwrap() as i32
}

/// Links `void note(char)`, and returns a way to read what it was given.
fn notebook(session: &Session) -> impl Fn() -> String {
    let text = "char notes[64]; void note(char c) { static _Atomic int used; notes[used++] = c; }";
    session.link(c("notes", text)).unwrap();
    move || {
        let bytes = session.read(session.lookup("notes").unwrap(), 64).unwrap();
        String::from_utf8(bytes).unwrap().trim_end_matches('\0').to_owned()
    }
}
