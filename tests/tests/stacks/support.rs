use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use jitscope_tests::{Background, Run, Scratch, TIME_LIMIT, fixture, jitscope_path, tool};

pub fn build(scratch: &Scratch, name: &str) -> PathBuf {
    let source = fixture(&format!("stacks/{name}.c"));
    scratch.build("gcc", &[source], &["-g", "-O1", "-pthread"], name)
}

pub fn from_source(scratch: &Scratch, source: &str, flags: &[&str]) -> PathBuf {
    scratch.build("gcc", &[scratch.write("main.c", source)], &[&["-g"], flags].concat(), "program")
}

/// Returns once it has said that it is running.
pub fn start(program: &Path, arguments: &[&str]) -> Background {
    let mut program = Command::new(program).args(arguments).background();
    program.await_stdout("running");
    program
}

/// The kernel tells nobody but a parent that waits.
pub fn await_stop(process: &Background) {
    let (start, status) = (Instant::now(), format!("/proc/{}/stat", process.id()));
    while !fs::read_to_string(&status).unwrap().contains(") T ") {
        assert!(start.elapsed() < TIME_LIMIT, "it has not stopped");
        std::thread::yield_now();
    }
}

/// The command as an ordinary user runs it, in `scratch`.
pub fn unprivileged(scratch: &Scratch) -> Command {
    let copy = scratch.path("jitscope");
    fs::copy(jitscope_path(), &copy).unwrap();
    fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o777)).unwrap();
    let mut command = tool("setpriv");
    if rustix::process::geteuid().is_root() {
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    command.arg(copy).current_dir(scratch.root());
    command
}
