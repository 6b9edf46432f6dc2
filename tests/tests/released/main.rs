//! Files and output that release d9c1bd9 wrote. If a test here fails, mend the product: the files in
//! `tests/fixtures/released` never change. The `bench` tests read that release's results, and the
//! `embedding` tests run its C client.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, TIME_LIMIT, fixture, jitscope};
use serde_json::Value;

fn released(name: &str) -> PathBuf {
    fixture("released").join(name)
}

/// `greeting.bin` is how that release's controller opened a connection under `key`, which was made
/// for this test and guards nothing.
#[test]
fn a_stored_key_is_the_same_secret() {
    let scratch = Scratch::new();
    let key = scratch.write("key", fs::read(released("key")).unwrap());
    fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
    let mut listener = jitscope();
    listener.args(["executor", "--listen=tcp://127.0.0.1:0", "--key-file"]).arg(key);
    let mut listener = listener.background();
    let address = listener.await_stderr("Listening on tcp://");
    let is_answered = |greeting: &[u8]| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        stream.write_all(greeting).unwrap();
        stream.read_exact(&mut [0; 48]).is_ok()
    };
    let mut greeting = fs::read(released("greeting.bin")).unwrap();
    assert!(is_answered(&greeting));
    *greeting.last_mut().unwrap() ^= 1;
    assert!(!is_answered(&greeting));
}

/// Whether `now` has all of `then`. Fields may be added, and `"*"` stands for any string.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| keeps(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        (Value::String(_), then) if then == "*" => true,
        _ => now == then,
    }
}

#[track_caller]
fn assert_keeps(output: &str, stored: &str) {
    let lines = |text: &str| text.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    let stored = fs::read_to_string(released(stored)).unwrap();
    assert!(keeps(&lines(output), &lines(&stored)), "now:\n{output}then:\n{stored}");
}

fn inspect(arguments: &[&str]) -> Command {
    let mut command = jitscope();
    command.current_dir(released("")).args(["inspect", "--json"]).args(arguments);
    command
}

#[test]
fn inspect_describes_files_as_it_did() {
    assert_keeps(&inspect(&["kernel.ptx"]).run().success().stdout, "ptx.json");
    assert_keeps(&inspect(&["kernel.hsaco"]).run().success().stdout, "amdgpu.json");
}

#[test]
fn inspect_describes_processes_as_it_did() {
    let scratch = Scratch::new();
    let host = scratch.build("gcc", &[released("host.c")], &[], "host");
    let mut host = Command::new(host).arg(released("image.elf")).background();
    host.await_stdout("registered");
    let pid = format!("--pid={}", host.id());
    assert_keeps(&inspect(&[&pid]).run().success().stdout, "listing.json");
    assert_keeps(&inspect(&[&pid, "--lookup=0x20000084"]).run().success().stdout, "lookup.json");

    let mut watch = inspect(&[&pid, "--watch"]).background();
    watch.await_stdout("ready");
    host.send("\n");
    assert_keeps(&watch.finish().success().stdout, "watch.json");
}
