//! Servers, programs to debug, and a client that sends whatever it is told to.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use jitscope_tests::{Background, Outcome, Run, Scratch, TIME_LIMIT, fixture, gdb, jitscope, lldb};

/// Builds a fixture into a program of the same name. gdb can compare `sum` with its file only if
/// it is not position-independent.
pub fn program(scratch: &Scratch, name: &str) -> PathBuf {
    let source = fixture(&format!("debug_server/{name}.c"));
    scratch.build(
        "gcc",
        &[source],
        &["-g", "-pthread", if name == "sum" { "-no-pie" } else { "-pie" }],
        name,
    )
}

/// An object file for `jitscope run`, whose `main` returns 1 by way of `jitted`.
pub fn jitted_object(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[fixture("debug_server/jitted.c")], &["-g", "-c"], "jitted.o")
}

/// A server on a port of its own.
pub struct Server {
    pub process: Background,
    pub port: u16,
}

impl Server {
    pub fn start(options: &[&str], words: &[&dyn AsRef<OsStr>]) -> Self {
        let mut process =
            jitscope().arg("debug-server").args(options).arg(":0").args(words).background();
        let port = process.await_stderr("Listening on port").parse().unwrap();
        Self { process, port }
    }

    /// Runs gdb, connected to this server.
    pub fn gdb(&self, commands: &[&str]) -> Outcome {
        let connect = format!("target remote :{}", self.port);
        gdb(&[&["set sysroot /", &connect], commands].concat()).run()
    }

    /// Runs lldb, connected to this server. It goes on after a signal, as it does after any stop.
    pub fn lldb(&self, commands: &[&str]) -> Outcome {
        let connect = format!("gdb-remote 127.0.0.1:{}", self.port);
        let mut lldb = lldb(&[&[connect.as_str()], commands].concat());
        lldb.args(["-k", "continue"]).run()
    }
}

/// What gdb says of a fixture that a server has launched with `arguments`.
pub fn in_gdb(name: &str, argument: &str, commands: &[&str]) -> String {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, name), &argument]);
    let text = server.gdb(commands).success().text();
    text + &server.process.finish().success().text()
}

/// The same for lldb.
pub fn in_lldb(name: &str, argument: &str, commands: &[&str]) -> String {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, name), &argument]);
    let text = server.lldb(commands).text();
    text + &server.process.finish().success().text()
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A client that speaks in packets.
pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Connects as gdb does.
    pub fn debugger(port: u16) -> Self {
        let mut client = Self::connect(port);
        assert!(client.ask("qSupported:multiprocess+;swbreak+").contains("PacketSize"));
        assert_eq!(client.ask("QStartNoAckMode"), "OK");
        client
    }

    /// Says whether the server took them.
    pub fn send_bytes(&mut self, bytes: &[u8]) -> bool {
        self.0.get_mut().write_all(bytes).is_ok()
    }

    pub fn send(&mut self, packet: &str) {
        let sum = packet.bytes().fold(0, u8::wrapping_add);
        assert!(self.send_bytes(format!("${packet}#{sum:02x}").as_bytes()));
    }

    /// The next reply or notification. `None` if the server has closed the connection.
    pub fn receive(&mut self) -> Option<String> {
        let mut bytes = Vec::new();
        let read = self.0.read_until(b'#', &mut bytes).and_then(|_| self.0.read_exact(&mut [0; 2]));
        if let Err(error) = read {
            assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the server is silent");
            return None;
        }
        let text = String::from_utf8_lossy(&bytes);
        Some(text.split_once(['$', '%'])?.1.strip_suffix('#')?.to_owned())
    }

    #[track_caller]
    pub fn ask(&mut self, packet: &str) -> String {
        self.send(packet);
        self.receive().unwrap_or_else(|| panic!("no reply to {packet}"))
    }
}
