//! gdb and lldb through the executor's one port.

use std::fs;
use std::process::Command;

use jitscope_tests::{Background, Run, Scratch, assert_in_order, gdb, jitscope_path, lldb, tool};

use crate::support::{Lab, compile, configured, descendants, exec_here, source, wrap};

const URL: &str = "tcp://192.0.2.2:7000";

const GDB_SESSION: [&str; 5] =
    ["break prog.c:5", "continue", "print area", "backtrace", "continue"];
const GDB_SAYS: [&str; 6] =
    ["square (side=7) at", "prog.c:5", "$1 = 49", "main () at", "prog.c:9", "exited with code 04"];

const LLDB_SESSION: [&str; 5] =
    ["b prog.c:5", "continue", "frame variable area", "bt 2", "continue"];
const LLDB_SAYS: [&str; 4] =
    ["square(side=7) at prog.c:5", "area = 49", "main at prog.c:9", "exited with status = 4"];

/// Options for `jitscope run` that start `debugger` with the arguments that the command has.
pub fn debug(name: &str, debugger: &Command) -> Vec<String> {
    let arguments = debugger.get_args().map(|it| format!("--debug-arg={}", it.display()));
    [format!("--debug={name}")].into_iter().chain(arguments).collect()
}

/// Two network namespaces joined by a cable. The far one has a listener, whose stripped binary is in a
/// mount that only it can see.
struct Machines {
    far: Background,
    near: Background,
    scratch: Scratch,
}

impl Machines {
    fn new() -> Self {
        let scratch = Scratch::new();
        let mut near = tool("unshare")
            .args(["--user", "--map-root-user", "--net", "sh", "-c", "echo ready; cat"])
            .background();
        near.await_stdout("ready");

        let script = format!(
            "ip link add far type veth peer name near netns {near}
             ip address add 192.0.2.2/24 dev far; ip link set far up
             nsenter --target {near} --net sh -ec 'ip address add 192.0.2.1/24 dev near; ip link set near up'
             mkdir private; mount -t tmpfs tmpfs private; strip -o private/jitscope \"$0\"
             exec private/jitscope executor --listen {URL}",
            near = near.id()
        );
        let mut unshare = tool("unshare");
        unshare.args(["--net", "--mount", "sh", "-ec", &script]);
        let mut far = enter(&near, &wrap(unshare, &configured(&scratch))).background();
        far.await_stderr("Listening on");
        assert!(!scratch.path("private/jitscope").exists());
        Self { far, near, scratch }
    }

    fn controller(&self) -> Command {
        let mut command = configured(&self.scratch);
        command.args(["run", "--executor", URL]);
        enter(&self.near, &command)
    }

    /// The local addresses of the far side's listening sockets, as the kernel writes them.
    fn open_ports(&self) -> Vec<String> {
        let table = |name| fs::read_to_string(format!("/proc/{}/net/{name}", self.far.id()));
        let tables: String = ["tcp", "tcp6"].into_iter().flat_map(table).collect();
        let rows = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row[3] == "0A").map(|row| row[1].to_owned()).collect()
    }
}

fn enter(holder: &Background, command: &Command) -> Command {
    let mut nsenter = tool("nsenter");
    nsenter.args([
        "--target",
        &holder.id().to_string(),
        "--user",
        "--net",
        "--preserve-credentials",
    ]);
    wrap(nsenter, command)
}

#[test]
fn gdb_across_namespaces_with_a_stop_that_outlasts_every_deadline() {
    let machines = Machines::new();
    let mut commands = GDB_SESSION.to_vec();
    // The listener's deadline is 10 seconds, and the controller's 15.
    commands.splice(2..2, ["shell echo paused; sleep 16"]);
    let options = debug("gdb", &gdb(&commands));
    let mut controller = machines.controller().args(options).arg(source("prog")).background();
    controller.await_stdout("paused");
    assert_eq!(machines.open_ports(), ["020200C0:1B58"]);
    let output = controller.finish().status(4).stdout;
    assert_in_order(&output, &GDB_SAYS);
    assert!(output.contains("area 49\n"), "{output}");
}

#[test]
fn lldb_across_namespaces() {
    let machines = Machines::new();
    let options = debug("lldb", &lldb(&LLDB_SESSION));
    let outcome = machines.controller().args(options).arg(source("prog")).run();
    assert_in_order(&outcome.status(4).stdout, &LLDB_SAYS);
}

#[test]
fn a_gdb_of_ones_own_through_a_pipe_across_namespaces() {
    let machines = Machines::new();
    compile(&machines.scratch, "prog");
    let binary = jitscope_path().display();
    let target = format!("target remote | '{binary}' run --executor {URL} --debug-listen - prog.o");
    let mut debugger = gdb(&[&["set breakpoint pending off", &target][..], &GDB_SESSION].concat());
    debugger.current_dir(machines.scratch.root()).env("XDG_CONFIG_HOME", machines.scratch.root());
    let outcome = enter(&machines.near, &debugger).run().success();
    assert_in_order(&outcome.stdout, &GDB_SAYS);
}

#[test]
fn gdb_for_a_spawned_executor_and_lldb_for_one_behind_a_command() {
    let lab = Lab::tcp();
    let mut spawned = configured(&lab.scratch);
    spawned.arg("run").args(debug("gdb", &gdb(&GDB_SESSION)));
    assert_in_order(&spawned.arg(source("prog")).run().status(4).stdout, &GDB_SAYS);

    let mut behind = lab.controller(&exec_here());
    behind.args(debug("lldb", &lldb(&LLDB_SESSION)));
    assert_in_order(&behind.arg(source("prog")).run().status(4).stdout, &LLDB_SAYS);
}

#[test]
fn a_debugger_at_a_port_sees_the_fault_and_can_leave() {
    let lab = Lab::tcp();
    let mut controller =
        lab.controller(&lab.url).args(["--debug-listen", ":0"]).arg(source("crash")).background();
    let address = controller.await_stderr("Listening on");
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let commands = ["set sysroot /", &format!("target remote {address}"), "continue", "detach"];
    assert_in_order(&gdb(&commands).run().success().stdout, &["SIGSEGV", "store (target=0x0)"]);
    assert_in_order(&controller.finish().status(139).stderr, &["crashed with SIGSEGV", "in store"]);
}

#[test]
fn an_lldb_of_ones_own_brings_both_its_connections_to_one_address() {
    let machines = Machines::new();
    let mut controller = machines.controller();
    let mut controller =
        controller.args(["--debug-listen", "unix://socket"]).arg(source("prog")).background();
    let url = controller.await_stderr("Listening on").replace("unix", "unix-connect");
    let socket = std::fs::metadata(url.split_once("://").unwrap().1).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&socket) & 0o777, 0o600);
    let connect = [
        "platform select remote-linux",
        &format!("platform connect {url}"),
        &format!("process connect {url}"),
    ];
    let outcome =
        lldb(&[&connect[..], &LLDB_SESSION].concat()).env("HOME", machines.scratch.root()).run();
    assert_in_order(&outcome.success().stdout, &LLDB_SAYS);
    assert_eq!(controller.finish().status(4).stdout, "area 49\n");
}

#[test]
fn a_debugger_that_never_connects_is_an_error_and_runs_nothing() {
    let lab = Lab::tcp();
    let mut controller = lab.controller(&lab.url);
    let outcome =
        controller.args(["--debug=gdb", "--debug-arg=--version"]).arg(source("prog")).run();
    assert!(outcome.stderr.contains("ended before they met") && !outcome.stdout.contains("area"));
    outcome.status(125);
    lab.await_no_sessions();
}

#[test]
fn a_stopped_session_goes_with_its_controller() {
    let lab = Lab::tcp();
    let commands = ["break prog.c:5", "continue", "shell echo paused; cat"];
    let options = debug("gdb", gdb(&commands).args(["-iex", "set sysroot /"]));
    let mut controller = lab.controller(&lab.url).args(options).arg(source("prog")).background();
    controller.await_stdout("paused");
    // The supervisor, the executor and the debug server.
    assert_eq!(descendants(lab.listener.id()).len(), 3);
    drop(controller);
    lab.await_no_sessions();
}
