//! One round of every operation, from Rust. `operations.c` does the same under the same names.

use std::sync::mpsc;
use std::thread;

use jitscope::{AutoRegister, Definition, ExecutorAddr, Input, Link, Process, Session};

use super::samples::Samples;

pub(super) const LARGE: usize = 16 << 20;

const NOW: AutoRegister = AutoRegister::On;

/// Times one method call of the session, which must succeed.
macro_rules! time {
    ($samples:ident, $session:ident, $name:expr, $operation:expr) => {
        $samples.time(&$name, Some($session), || $operation.unwrap())
    };
}

fn link(name: &str) -> Link {
    Input::open(format!("{name}.o")).unwrap().into()
}

pub(super) fn round(samples: &mut Samples, connect: impl Fn() -> (Session, Option<Process>)) {
    let (session, process) = samples.time("connect", None, &connect);
    session.link(link("library")).unwrap();
    calls(samples, &session);
    for size in ["small", "large"] {
        links(samples, &session, size);
    }
    names(samples, &session);
    for (size, length) in [("small", 16), ("large", LARGE)] {
        memory(samples, &session, process.as_ref(), size, length);
    }
    if process.is_some() {
        interrupt(samples, &session);
        let (last, _) = connect();
        last.link(link("library")).unwrap();
        let (last, main) = (&last, last.lookup("main").unwrap());
        time!(samples, last, "run_program", last.run_program(main, &["main"]));
    }
    samples.time("end", None, || drop(session));
}

fn calls(samples: &mut Samples, session: &Session) {
    let [empty, main] = ["empty", "main"].map(|name| session.lookup(name).unwrap());
    for _ in 0..20 {
        time!(samples, session, "call", session.call_at(empty, &[]));
        time!(samples, session, "call, 256 arguments", session.call_at(empty, &[0; 256]));
        time!(samples, session, "invoke", session.invoke(empty, &[0.5.into()]));
    }
    time!(samples, session, "run_main", session.run_main(main, &["main"]));
    time!(samples, session, "symbolize", session.symbolize(empty));
    time!(samples, session, "process_id", session.process_id());
    time!(samples, session, "set_compaction", session.set_compaction(true));
    samples.time("statistics", Some(session), || session.statistics());
}

fn links(samples: &mut Samples, session: &Session, size: &str) {
    let (input, name) = (link(size), |what| format!("{what}, {size}"));
    let module = time!(samples, session, name("link"), session.link(input.clone()));
    time!(samples, session, name("unload"), session.unload(module, NOW));
    time!(samples, session, name("evaluate"), session.evaluate(input.clone(), "f0", &[]));

    let module = session.link(input.clone().auto_register(AutoRegister::Off)).unwrap();
    time!(samples, session, name("flush"), session.flush());
    session.unload(module, NOW).unwrap();

    let space = session.namespace("versions");
    time!(samples, session, name("link replaceable"), space.link(input.clone().replaceable()));
    time!(samples, session, name("replace"), space.link(input.clone().replace()));
    space.free(NOW).unwrap();

    let module = time!(samples, session, name("link lazily"), session.link(input.lazy(|_| {})));
    let stub = session.lookup("f0").unwrap();
    time!(samples, session, name("first lazy call"), session.call_at(stub, &[]));
    session.unload(module, NOW).unwrap();
}

fn names(samples: &mut Samples, session: &Session) {
    time!(samples, session, "lookup in a module", session.lookup("empty"));
    time!(samples, session, "lookup in the host", session.lookup("getenv"));
    time!(samples, session, "lookup again", session.lookup("getenv"));
    time!(samples, session, "define", session.define("defined", ExecutorAddr(8)));
    let (main, space) = (session.namespace("main"), session.namespace("cells"));
    time!(samples, session, "module_of", main.module_of("empty"));
    time!(samples, session, "set_search_order", space.set_search_order(&[main]));

    space.on_demand(|_| Ok(Definition::Object(Input::open("small.o")?)));
    time!(samples, session, "lookup on demand", space.lookup("f0"));
    time!(samples, session, "free a namespace, small", space.free(NOW));

    let (space, filler) = (session.namespace("cells"), link("filler").defer_initializers(true));
    (0..100).for_each(|_| _ = space.link(filler.clone()).unwrap());
    time!(samples, session, "initialize", session.initialize());
    time!(samples, session, "free a namespace, large", space.free(NOW));
}

fn memory(
    samples: &mut Samples,
    session: &Session,
    process: Option<&Process>,
    size: &str,
    length: usize,
) {
    let (mut bytes, name) = (vec![b'x'; length], |what| format!("{what}, {size}"));
    session.free(time!(samples, session, name("allocate"), session.allocate(length))).unwrap();
    let block = time!(samples, session, name("allocate a copy"), session.allocate_copy(&bytes));
    time!(samples, session, name("write"), session.write(block, &bytes));
    time!(samples, session, name("read"), session.read_into(block, &mut bytes));
    time!(samples, session, name("read_string"), session.read_string(block));

    let [ask, say] = ["ask", "say"].map(|name| session.lookup(name).unwrap());
    let arguments = [block.0, length as u64];
    session.on_call("echo", |_, bytes| Ok(bytes.into())).unwrap();
    time!(samples, session, name("call that calls back"), session.call_at(ask, &arguments));
    if let Some(process) = process {
        time!(samples, session, name("call that prints"), session.call_at(say, &arguments));
        time!(samples, session, name("take_output"), process.take_output());
    }
    time!(samples, session, name("free"), session.free(block));
}

fn interrupt(samples: &mut Samples, session: &Session) {
    let (sender, begun) = mpsc::channel();
    session.on_call("begun", move |_, _| Ok(sender.send(()).map(|()| Vec::new())?)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| session.call("spin", &[]).unwrap_err());
        begun.recv().unwrap();
        time!(samples, session, "interrupt", session.interrupt());
    });
}
