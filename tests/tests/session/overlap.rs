//! Links of several threads wait for the executor together, unless they define the same name.

use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;

use jitscope::{AutoRegister, ErrorKind, Link, Machine, Session};
use jitscope_rpc_schema::{Callback, Error, Executor, Reply, Request, Service};
use jitscope_tests::{TIME_LIMIT, rounds};

use crate::{c, call, cpp, in_each_executor};

const THREADS: usize = 8;

/// Answers a link's requests only in groups of [`THREADS`], as if each took a long way.
struct Convoy {
    executor: Arc<jitscope_executor::Executor>,
    arrivals: Mutex<usize>,
    arrived: Condvar,
}

impl Service<Request> for Convoy {
    fn request(&self, request: Request) -> Result<Reply, Error> {
        if request.any(|it| matches!(it, Request::Prepare(_) | Request::Commit(_))) {
            let mut arrivals = self.arrivals.lock().unwrap();
            *arrivals += 1;
            self.arrived.notify_all();
            let full = arrivals.next_multiple_of(THREADS);
            let waited = self.arrived.wait_timeout_while(arrivals, TIME_LIMIT, |it| *it < full);
            assert!(!waited.unwrap().1.timed_out(), "the links took turns");
        }
        self.executor.request(request)
    }
}

impl Executor for Convoy {
    fn set_controller(&self, _: Weak<dyn Service<Callback>>) {}
}

fn on_each_thread<T: Send>(work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn eight_links_into_one_namespace_share_both_round_trips() {
    #[expect(unsafe_code)]
    // SAFETY: the test links its own objects, and calls them as they expect.
    let executor = unsafe { jitscope_executor::Executor::new() };
    let convoy = Convoy { executor, arrivals: Mutex::new(0), arrived: Condvar::new() };
    let session = jitscope_controller::open(Machine::HOST, Arc::new(convoy));
    let cell = c("cell", "long cell(long value) { return value; }");
    on_each_thread(|index| {
        let link = Link::from(c("own", &format!("int f{index}(void) {{ return {index}; }}")));
        session.link(if index % 2 == 0 { link } else { link.replaceable() }).unwrap();
        assert_eq!(call(&session, &format!("f{index}")), index as i32);
        let returned = session.evaluate(cell.clone(), "cell", &[index.into()]).unwrap();
        assert_eq!(returned.integer(), index as u64);
    });
}

#[test]
fn links_that_race_for_a_name_end_as_if_they_had_taken_turns() {
    let strong = c("strong", "int only(void) { return 1; }");
    let text = "inline int shared; static int counted = ++shared; extern \"C\" inline __attribute__((used)) int total() { return shared; }";
    let inline = cpp("inline", text);
    let version =
        c("version", "int calls; int next(void) { return __sync_add_and_fetch(&calls, 1); }");
    let race = |session: &Session| {
        let space = session.namespace("race");
        let outcomes = on_each_thread(|index| {
            space.link(inline.clone()).unwrap();
            space.link(Link::from(version.clone()).replace()).unwrap();
            space.call("next", &[]).unwrap();
            match index {
                0 => space.define("only", jitscope::ExecutorAddr(8)),
                _ => space.link(strong.clone()),
            }
        });
        let refusals = outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.kind()));
        assert_eq!(Vec::from_iter(refusals), [ErrorKind::Duplicate; THREADS - 1]);
        assert_eq!(["total", "next"].map(|name| space.call(name, &[]).unwrap() as i32), [8, 9]);
        space.free(AutoRegister::On).unwrap();
    };
    in_each_executor(|session| rounds(20).for_each(|_| race(session)));
}
