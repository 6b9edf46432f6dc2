//! LLDB's accelerator packets, from a client that does with them what LLDB 23 does.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::process::Command;

use jitscope_tests::{Run, Scratch, TIME_LIMIT};
use object::{Object, ObjectSymbol};
use serde_json::{Value, json};

use crate::server::Server;
use crate::{hex, items, subjects, text};

const ESCAPE: u8 = b'}';

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    fn send(&mut self, request: &str) {
        let payload = request.replace('}', "}]");
        let sum = payload.bytes().fold(0, u8::wrapping_add);
        self.0.get_mut().write_all(format!("${payload}#{sum:02x}").as_bytes()).unwrap();
    }

    fn receive(&mut self) -> String {
        let mut framed = Vec::new();
        self.0.skip_until(b'$').unwrap();
        self.0.read_until(b'#', &mut framed).unwrap();
        self.0.read_exact(&mut [0; 2]).unwrap();
        self.0.get_mut().write_all(b"+").unwrap();
        let (mut bytes, mut reply) = (framed[..framed.len() - 1].iter(), Vec::new());
        while let Some(&byte) = bytes.next() {
            match byte {
                ESCAPE => reply.push(bytes.next().unwrap() ^ 0x20),
                b'*' => {
                    reply.extend(vec![reply[reply.len() - 1]; *bytes.next().unwrap() as usize - 29])
                }
                _ => reply.push(byte),
            }
        }
        String::from_utf8(reply).unwrap()
    }

    fn ask(&mut self, request: &str) -> String {
        self.send(request);
        self.receive()
    }

    #[track_caller]
    fn ask_json(&mut self, request: &str) -> Value {
        let reply = self.ask(request);
        serde_json::from_str(&reply).unwrap_or_else(|_| panic!("{request}: {reply}"))
    }

    fn libraries(&mut self, plugin: &str, full: bool) -> Value {
        let query = json!({"plugin_name": plugin, "full": full});
        let request = format!("jAcceleratorPluginGetDynamicLoaderLibraryInfo:{query}");
        self.ask_json(&request)["library_infos"].take()
    }

    /// Steps off any breakpoint, runs to one of `breakpoints`, and returns its address.
    fn run_to(&mut self, breakpoints: &[u64]) -> u64 {
        self.ask("s");
        breakpoints.iter().for_each(|at| assert_eq!(self.ask(&format!("Z0,{at:x},1")), "OK"));
        assert!(self.ask("c").starts_with("T05"));
        breakpoints.iter().for_each(|at| assert_eq!(self.ask(&format!("z0,{at:x},1")), "OK"));
        hex(&self.ask("p10")).swap_bytes()
    }
}

/// Where `name` is in the file of process `pid` whose path has `file` in it.
fn address_of(pid: u32, file: &str, name: &str) -> Option<u64> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let line = maps.lines().find(|line| line.contains(file)).unwrap();
    let bytes = fs::read(&line[line.find('/').unwrap()..]).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    let symbol = symbols.find(|symbol| symbol.name() == Ok(name))?;
    Some(hex(line.split('-').next().unwrap()) + symbol.address())
}

#[test]
fn the_three_packets_lead_to_a_second_target_on_the_same_port() {
    let scratch = Scratch::new();
    let code_object = subjects::code_object(&scratch, "saxpy.hsaco");
    let mut host = Command::new(subjects::rocm_host(&scratch));
    let mut host = host.arg(&code_object).arg("wait").background();
    host.await_stdout("waiting to start");
    let server = Server::start(&scratch, &["--attach"], &[host.id().to_string()]);
    host.send("\n\n\n");
    let mut native = Connection::open(&server.address);
    assert!(native.ask("qSupported:swbreak+").contains("accelerator-plugins+"));
    native.ask("?");

    let first = native.ask_json("jAcceleratorPluginInitialize");
    let names: Vec<_> = items(&first).iter().map(|it| text(&it["plugin_name"])).collect();
    assert_eq!(names, ["rocm", "cuda"]);
    assert_eq!(native.libraries("", true), json!([]));

    let (mut actions, mut breakpoints, mut identifiers) =
        (first[0].clone(), BTreeMap::new(), vec![]);
    while actions["connect_info"].is_null() {
        assert!(
            actions["session_name"].is_string() && !identifiers.contains(&actions["identifier"])
        );
        identifiers.push(actions["identifier"].clone());
        for breakpoint in items(&actions["breakpoints"]) {
            let address = breakpoint["by_address"]["load_address"].as_u64().or_else(|| {
                address_of(
                    host.id(),
                    "libhsa-runtime",
                    text(&breakpoint["by_name"]["function_name"]),
                )
            });
            assert_eq!(breakpoint["symbol_names"], json!([]));
            breakpoints.insert(address.unwrap(), breakpoint.clone());
        }
        let pc = native.run_to(&breakpoints.keys().copied().collect::<Vec<_>>());
        let hit =
            json!({"plugin_name": "rocm", "breakpoint": breakpoints[&pc], "symbol_values": []});
        let mut reply = native.ask_json(&format!("jAcceleratorPluginBreakpointHit:{hit}"));
        assert_eq!(reply["auto_resume_native"], true);
        if reply["disable_bp"].as_bool().unwrap() {
            breakpoints.remove(&pc);
        }
        actions = reply["actions"].take();
    }
    let expected = json!({
        "connect_url": format!("connect://{}", server.address),
        "platform_name": "host",
        "triple": "x86_64-pc-linux-gnu",
        "synchronous": true,
    });
    assert_eq!(actions["connect_info"], expected);

    let mut target = Connection::open(&server.address);
    assert!(target.ask("?").contains("library:;"));
    for refused in ["s", "vCont;s:1", "Z0,1000,1", "Z2,1000,4", "m1000,4", "M1000,1:00", "P0=00"] {
        assert!(target.ask(refused).starts_with('E'), "{refused}");
    }
    // A continued target stops when the code objects change.
    let list = "qXfer:libraries-svr4:read::0,fff";
    assert_eq!(target.ask(list).matches("<library ").count(), 1);
    target.send("c");
    let show = address_of(host.id(), "rocm_host", "show").unwrap();
    native.run_to(&[show]);
    assert!(target.receive().contains("library:;"));
    assert_eq!(target.ask(list).matches("<library ").count(), 2);

    let both = native.libraries("rocm", false);
    assert_eq!(target.libraries("", true), both);
    assert_eq!(native.libraries("rocm", false), json!([]));
    assert_eq!(native.libraries("cuda", true), json!([]));
    native.run_to(&[show]);
    let size = fs::metadata(&code_object).unwrap().len();
    let [from_file, from_memory] = [(); 2].map(|()| host.await_stdout("at both:"));
    let bias = |entry: &str| hex(entry.split(' ').next().unwrap());
    let mut expected = json!({
        "pathname": code_object, "load": true, "loaded_sections": [],
        "load_address": bias(&from_file), "file_offset": 0, "file_size": size,
    });
    assert_eq!((&both[0], &both[1]["load_address"]), (&expected, &json!(bias(&from_memory))));
    let buffer = both[1]["native_memory_address"].as_u64().unwrap();
    assert_eq!(both[1]["native_memory_size"], size);
    assert_eq!(native.ask(&format!("m{buffer:x},4")), "7f454c46");
    expected["load"] = false.into();
    assert_eq!(native.libraries("", false), json!([expected]));

    for malformed in [
        "jAcceleratorPluginBreakpointHit:{",
        r#"jAcceleratorPluginBreakpointHit:{"plugin_name":"x","breakpoint":{"identifier":1}}"#,
        r#"jAcceleratorPluginGetDynamicLoaderLibraryInfo:{"plugin_name":"x","full":true}"#,
    ] {
        assert!(native.ask(malformed).starts_with('E'), "{malformed}");
    }

    target.ask(list);
    target.send("c");
    target.0.get_mut().write_all(b"\x03").unwrap();
    assert!(target.receive().starts_with("T02"));
    assert_eq!(native.ask("D"), "OK");
    host.finish().success();
}

/// The files whose code differs in the process from on disk, once for each byte.
fn patched_code(pid: u32) -> Vec<String> {
    let memory = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    let mut patched = Vec::new();
    for line in fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [range, "r-xp", offset, _, _, path] = fields[..] else { continue };
        let (Some((start, end)), Ok(file)) = (range.split_once('-'), fs::read(path)) else {
            continue;
        };
        let mut code = vec![0; (hex(end) - hex(start)) as usize];
        memory.read_exact_at(&mut code, hex(start)).unwrap();
        let differences = code.iter().zip(&file[hex(offset) as usize..]).filter(|(a, b)| a != b);
        patched.extend(differences.map(|_| path.to_owned()));
    }
    patched
}

#[test]
fn an_ordinary_program_gets_one_probe_and_no_accelerator() {
    let scratch = Scratch::new();
    let mut cat = Command::new("cat").background();
    cat.send("running\n");
    cat.await_stdout("running");
    let server = Server::start(&scratch, &["--attach"], &[cat.id().to_string()]);
    let mut native = Connection::open(&server.address);
    native.ask("?");
    let actions = native.ask_json("jAcceleratorPluginInitialize");
    assert!(items(&actions).iter().all(|actions| actions["connect_info"].is_null()));
    assert_eq!(native.libraries("", true), json!([]));
    let patched = patched_code(cat.id());
    assert!(matches!(&patched[..], [only] if only.contains("/ld-")), "{patched:?}");
    assert_eq!(native.ask("D"), "OK");
    assert_eq!(patched_code(cat.id()), [""; 0]);
}
