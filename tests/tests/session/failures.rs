//! A failure leaves nothing behind, and the session goes on.

use std::fs;

use jitscope::{ErrorKind, ExecutorAddr, Link};
use jitscope_rpc_schema::{
    Action, AutoRegister, Commit, Extent, ModuleId, Prepare, Reply, Request, Segments, Service,
};

use crate::{c, call, object, spawned};

#[test]
fn a_failed_link_leaves_nothing_mapped_registered_or_defined() {
    let good = c("good", "__thread int t; int good(void) { return 7 + t; }");
    let session = spawned();
    let pid = call(&session, "getpid");
    let state = || {
        session.flush().unwrap();
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let executable_or_ours = |line: &&str| line.contains("xp ") || line.contains("memfd");
        let maps: Vec<_> = maps.lines().filter(executable_or_ours).map(String::from).collect();
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        (maps, descriptors, session.statistics().rendezvous, session.statistics().entries)
    };
    let probe = session.link(good.clone()).unwrap();
    let first_address = session.lookup("good").unwrap();
    session.unload(probe, AutoRegister::On).unwrap();

    let before = state();
    for (bad, kind) in [
        (c("bad", "int nowhere(void); int bad(void) { return nowhere(); }"), ErrorKind::Undefined),
        (c("bad", "int good(void) { return 0; }"), ErrorKind::Duplicate),
        (
            object(
                "bad.c",
                "extern char **environ; void *bad(void) { return &environ; }",
                &["-fno-pic"],
            ),
            ErrorKind::Relocation,
        ),
        (
            c("bad", "__thread char big[1 << 16]; int bad(void) { return *big; }"),
            ErrorKind::Refused,
        ),
    ] {
        assert_eq!(session.link(Link::from(good.clone()).input(bad)).unwrap_err().kind(), kind);
        assert_eq!(session.lookup("good").unwrap_err().kind(), ErrorKind::Undefined);
        assert_eq!(state(), before);
    }
    session.link(good).unwrap();
    assert_eq!((call(&session, "good"), session.lookup("good").unwrap()), (7, first_address));
}

#[test]
fn a_commit_rolls_back_whole() {
    use jitscope_debug_object::{Address, RegionKind, linked};
    #[expect(unsafe_code)]
    // SAFETY: nothing is run.
    let executor = unsafe { jitscope_executor::Executor::new() };
    let segments = Segments::from_fn(|_| Extent { size: 16, align: 16 });
    let Ok(Reply::Prepared(prepared)) =
        executor.request(Request::Prepare(Prepare { segments, ..Prepare::default() }))
    else {
        panic!("no reservation");
    };
    let code = &prepared.segments[jitscope_rpc_schema::Segment::Code];
    let mut builder = linked::Builder::new();
    builder.region(RegionKind::Code, Address(code.start.0)..Address(code.end.0));
    builder.symbol(
        b"rolled_back",
        Address(code.start.0),
        16,
        linked::SymbolKind::Function,
        linked::Binding::Global,
    );
    let bytes = builder.finish().unwrap().to_bytes().into();
    let actions = vec![
        Action::DebugObject { bytes, auto_register: AutoRegister::On },
        Action::ExitHandlers(ExecutorAddr(0)),
    ];
    let (allocation, module) = (prepared.allocation, ModuleId(0));
    let commit =
        Commit { allocation, module, uses: Vec::new(), contents: Segments::default(), actions };
    assert!(executor.request(Request::Commit(commit)).unwrap_err().to_string().contains("outside"));

    let frames = jitscope_jit_runtime::symbolize(Address(code.start.0));
    assert!(frames.iter().all(|frame| !frame.to_string().contains("rolled_back")));
    assert!(executor.request(Request::Abandon(allocation)).is_err());
    assert!(executor.request(Request::Unload { module, auto_register: AutoRegister::On }).is_err());
}

#[test]
fn a_plain_module_that_would_run_its_stack_is_refused() {
    let text = "int apply(int (*f)(int)) { return f(2); }
                int nested(int n) { int add(int x) { return x + n; } return apply(add); }";
    let error = crate::spawned().link(c("nested", text)).unwrap_err();
    assert!(error.to_string().contains("nested.o needs an executable stack"), "{error}");
}
