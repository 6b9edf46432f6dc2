//! How many round trips each operation takes, and cells, which take the fewest.

use jitscope::{AutoRegister, ErrorKind, Input, Link, Session};
use jitscope_tests::Scratch;

use crate::{c, call, in_each_executor, local, notebook, object, spawned};

fn trips<T>(session: &Session, operation: impl FnOnce() -> Result<T, jitscope::Error>) -> u64 {
    let before = session.statistics().round_trips;
    operation().unwrap();
    session.statistics().round_trips - before
}

#[test]
fn each_operation_takes_its_few() {
    let first =
        c("first", "int f(void) { return 1; } int (*own)(void); void keep(void) { own = f; }");
    let second = c("second", "int g(void) { return 2; } int f(void) { return g(); }");
    let filler = c(
        "filler",
        "static int cell(void) { return 1; } static int (*volatile keep)(void) = cell;",
    );
    in_each_executor(|session| {
        assert_eq!(trips(session, || session.link(Link::from(first.clone()).replaceable())), 2);
        session.call("keep", &[]).unwrap();
        let kept = session.read(session.lookup("own").unwrap(), 8).unwrap();
        assert_eq!(kept, session.lookup("f").unwrap().0.to_le_bytes());
        assert_eq!(trips(session, || session.link(Link::from(second.clone()).replace())), 2);
        assert_eq!(trips(session, || session.call("f", &[]).map(|it| assert_eq!(it as i32, 2))), 1);

        assert_eq!(trips(session, || session.allocate_copy(b"text")), 1);
        let cells = session.namespace("cells");
        (0..100).for_each(|_| _ = cells.link(filler.clone()).unwrap());
        assert_eq!(trips(session, || cells.free(AutoRegister::On)), 1);
    });
}

#[test]
fn a_thread_local_pointer_starts_at_a_new_functions_stub() {
    let text =
        "int f(void) { return 1; } __thread int (*p)(void) = f; int via(void) { return p(); }";
    let session = spawned();
    session.link(Link::from(object("first.c", text, &["-fPIC"])).replaceable()).unwrap();
    session.link(Link::from(c("second", "int f(void) { return 2; }")).replace()).unwrap();
    assert_eq!(call(&session, "via"), 2);
}

#[test]
fn a_remote_lookup_is_made_once() {
    let session = spawned();
    assert_eq!([(); 2].map(|()| trips(&session, || session.lookup("puts"))), [1, 0]);
}

#[test]
fn each_thread_of_this_process_finds_its_own_thread_local_variable() {
    let session = local();
    let find = || session.lookup("errno").unwrap();
    let first = find();
    assert_ne!(std::thread::scope(|scope| scope.spawn(find).join().unwrap()), first);
    assert_eq!(find(), first);
}

#[test]
fn a_lookup_is_made_again_once_a_library_may_have_the_name() {
    let scratch = Scratch::new();
    scratch.write("own.c", "long labs(long value) { return 99; }");
    let library = scratch.build("gcc", &["own.c"], &["-shared", "-fPIC", "-fno-builtin"], "own.so");
    let session = spawned();
    assert_eq!(session.call("labs", &[3]).unwrap(), 3);
    session.link(Input::open(library).unwrap()).unwrap();
    assert_eq!(session.call("labs", &[3]).unwrap(), 99);
}

#[test]
fn a_cell_is_started_called_and_unloaded_in_two() {
    let text = "void note(char);
        __attribute__((constructor)) static void start(void) { note('<'); }
        __attribute__((destructor)) static void end(void) { note('>'); }
        double cell(int letter, double number) { return note(letter), number * 2; }";
    let cell = c("cell", text);
    in_each_executor(|session| {
        let notes = notebook(session);
        for letter in *b"ab" {
            let evaluate = || session.evaluate(cell.clone(), "cell", &[letter.into(), 1.5.into()]);
            assert_eq!(trips(session, || evaluate().map(|it| assert_eq!(it.f64(), 3.0))), 2);
        }
        assert_eq!(notes(), "<a><b>");
        assert_eq!(session.lookup("cell").unwrap_err().kind(), ErrorKind::Undefined);
        assert_eq!(session.statistics().links, 3);
    });
}

#[test]
fn a_cell_that_fails_says_why_and_leaves_nothing() {
    let session = spawned();
    let base = session.link(c("base", "int base(void) { return 4; }")).unwrap();
    let cell = c("cell", "int base(void); int cell(void) { return base(); }");
    let broken = c("broken", "int nowhere(void); int cell(void) { return nowhere(); }");
    let too_many = [0.into(); 257];
    for (link, function, arguments, reason) in [
        (Link::from(broken), "cell", &[][..], "nowhere"),
        (cell.clone().into(), "base", &[], "cell.o does not define the function `base`"),
        (cell.clone().into(), "missing", &[], "`missing`"),
        (cell.clone().into(), "cell", &too_many, "at most 256 arguments"),
        (Link::from(cell.clone()).replaceable(), "cell", &[], "cannot be lazy, replaceable"),
    ] {
        let error = session.evaluate(link, function, arguments).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert_eq!(session.evaluate(cell, "cell", &[]).unwrap().integer() as i32, 4);
    session.unload(base, AutoRegister::On).unwrap();
    assert_eq!(session.statistics().entries, 0);
}

#[test]
fn links_with_thread_local_variables_hold_no_descriptor() {
    let session = spawned();
    let folder = format!("/proc/{}/fd", session.process_id().unwrap());
    let descriptors = || std::fs::read_dir(&folder).unwrap().count();
    let text = "__thread int count = 5; int next(void) { return ++count; }";
    let (module, before) = (object("tls.c", text, &["-fPIC"]), descriptors());
    let spaces: Vec<_> = (0..1100).map(|index| session.namespace(&index.to_string())).collect();
    spaces.iter().for_each(|space| _ = space.link(module.clone()).unwrap());
    assert_eq!(descriptors(), before);
    assert!(spaces.iter().all(|space| space.call("next", &[]).unwrap() as i32 == 6));
}
