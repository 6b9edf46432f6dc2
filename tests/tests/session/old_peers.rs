//! A peer that speaks only version 1 of the protocol.

use std::sync::{Arc, Weak};

use jitscope::{ErrorKind, Link, Remote};
use jitscope_rpc_schema::{Callback, Error, Executor, Reply, Request, Service};
use jitscope_tests::{fixture, jitscope_path};

use crate::c;

struct Version1(Arc<jitscope_executor::Executor>);

impl Service<Request> for Version1 {
    fn request(&self, request: Request) -> Result<Reply, Error> {
        use Request::{Invoke, Retire, Route};
        assert!(!matches!(request, Invoke { .. } | Route { .. } | Retire { .. }));
        assert!(
            !format!("{request:?}")
                .contains(&format!("{:?}", jitscope_rpc_schema::LAZY_RESOLVER.as_bytes()))
        );
        self.0.request(request)
    }
}

impl Executor for Version1 {
    fn set_controller(&self, controller: Weak<dyn Service<Callback>>) {
        self.0.set_controller(controller);
    }

    fn version(&self) -> u32 {
        1
    }
}

#[test]
fn it_does_what_it_can_and_is_told_by_name_what_it_lacks() {
    // SAFETY: the test links its own objects, and calls them as they expect.
    #[expect(unsafe_code)]
    let executor = unsafe { jitscope_executor::Executor::new() };
    let session = jitscope_controller::open(Arc::new(Version1(executor)));
    let length = c("length", "int length(const char *text) { return __builtin_strlen(text); }");
    session.link(Link::from(length.clone()).lazy(|error| panic!("{error}"))).unwrap();
    let (function, text) =
        (session.lookup("length").unwrap(), session.allocate_copy(b"four").unwrap());
    assert_eq!(session.call_at(function, &[text.0]).unwrap() as i32, 4);

    for (outcome, feature) in [
        (session.link(Link::from(length).replace()).map(drop), "replaceable code"),
        (session.invoke(function, &[text.into()]).map(drop), "a call with typed arguments"),
        (session.call_at(function, &[text.0; 7]).map(drop), "a call with more than six arguments"),
    ] {
        let error = outcome.unwrap_err();
        let why = "needs protocol version 2, and the executor speaks only version 1; upgrade the executor";
        assert_eq!(
            (error.kind(), error.to_string()),
            (ErrorKind::Refused, format!("{feature} {why}"))
        );
    }
}

#[test]
fn either_side_of_a_connection_may_say_that_it_has_only_version_1() {
    let older = format!("python3 {}", fixture("session/older.py").display());
    let executor = format!("{} executor --stdio", jitscope_path().display());
    let connect = |command: String| {
        let session = Remote::exec(command).connect().unwrap();
        let abs = session.lookup("abs").unwrap();
        assert_eq!(session.call_at(abs, &[-3i64 as u64]).unwrap() as i32, 3);
        (session, abs)
    };
    connect(format!("{older} | {executor}"));
    let (session, abs) = connect(format!("{executor} | {older}"));
    let error = session.invoke(abs, &[1.into()]).unwrap_err().to_string();
    assert!(error.contains("the executor speaks only version 1"), "{error}");
}
