//! Lazy modules among others.

use jitscope::{AutoRegister, Input, Link};

use crate::{c, call, cpp, in_each_executor, notebook};

fn lazily(inputs: &[Input]) -> Link {
    Link::new().inputs(inputs.iter().cloned()).lazy(|error| panic!("{error}"))
}

#[test]
fn only_what_is_used_gets_linked() {
    let objects = [
        c("f", "int f(void) { return 1; } void *own_view(void) { return f; }"),
        c("g", "int g(void) { return 2; }"),
        c("variable", "int variable = 30;"),
        c("looked_up", "int looked_up = 4;"),
    ];
    let user = c(
        "user",
        "extern int variable; int f(void), g(void); int user(int x) { return variable + (x ? g() : f()); }",
    );
    in_each_executor(|session| {
        let linked = || session.statistics().objects;
        session.link(lazily(&objects)).unwrap();
        let stub = session.lookup("f").unwrap();
        assert_eq!(linked(), 0);
        session.link(user.clone()).unwrap();
        assert_eq!(linked(), 2);
        assert_eq!((session.call("user", &[0]).unwrap() as i32, linked()), (31, 3));
        assert_eq!(
            (session.call("own_view", &[]).unwrap(), session.lookup("f").unwrap()),
            (stub.0, stub)
        );
        assert_eq!(session.read(session.lookup("looked_up").unwrap(), 1).unwrap(), [4]);
        assert_eq!(linked(), 4);
    });
}

#[test]
fn a_destructor_may_be_the_first_to_call_a_function() {
    let objects = [
        cpp("user", "struct Noisy { ~Noisy(); } noisy; extern \"C\" int ready() { return 1; }"),
        cpp(
            "noisy",
            "extern \"C\" void note(char); struct Noisy { ~Noisy(); }; Noisy::~Noisy() { note('d'); }",
        ),
    ];
    in_each_executor(|session| {
        let notes = notebook(session);
        let module = session.link(lazily(&objects)).unwrap();
        assert_eq!((call(session, "ready"), session.statistics().objects), (1, 2));
        session.unload(module, AutoRegister::On).unwrap();
        assert_eq!(notes(), "d");
        // And again when the session is dropped.
        session.link(lazily(&objects)).unwrap();
    });
}
