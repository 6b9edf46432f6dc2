//! Freeing a namespace.

use std::sync::Arc;

use jitscope::{AutoRegister, Definition, ErrorKind, ExecutorAddr, Link};

use crate::{c, in_each_executor, local, notebook};

#[test]
fn its_modules_go_latest_first_unless_another_namespace_needs_one() {
    let leaving = |name: &str, text: &str| {
        let farewell = format!("static void farewell(void) {{ note(*\"{name}\"); }}");
        c(name, &format!("void note(char); {text} __attribute__((destructor)) {farewell}"))
    };
    let base = leaving("base", "int count; int next(void) { return ++count; }");
    let newer = leaving("newer", "int count; int next(void) { return count += 10; }");
    let top = leaving("top", "int next(void); int ask(void) { return next(); }");
    in_each_executor(|session| {
        let notes = notebook(session);
        let [main, query, outer] = ["main", "query", "outer"].map(|it| session.namespace(it));
        query.set_search_order(&[main]).unwrap();
        outer.set_search_order(&[query, main]).unwrap();
        let first = query.link(Link::from(base.clone()).replaceable()).unwrap();
        let second = query.link(Link::from(newer.clone()).replace()).unwrap();
        let third = query.link(Link::from(top.clone()).lazy(|_| ())).unwrap();
        let user = outer.link(top.clone()).unwrap();

        assert_eq!(query.free(AutoRegister::On).unwrap_err().kind(), ErrorKind::InUse);
        assert_eq!((query.call("ask", &[]).unwrap() as i32, &notes()[..]), (10, ""));
        session.unload(user, AutoRegister::On).unwrap();
        assert_eq!(query.free(AutoRegister::On).unwrap(), [third, second, first]);
        assert_eq!(notes(), "ttnb");

        assert_eq!(query.link(base.clone()).unwrap_err().kind(), ErrorKind::Refused);
        assert!(session.unload(first, AutoRegister::On).is_err());
        let again = session.namespace("query");
        again.define("next", ExecutorAddr(8)).unwrap();
        assert_eq!(query.free(AutoRegister::On).unwrap(), []);
        assert_eq!(again.lookup("next").unwrap(), ExecutorAddr(8));
        assert_eq!(outer.lookup("next").unwrap_err().kind(), ErrorKind::Undefined);

        assert_eq!(main.free(AutoRegister::On).unwrap().len(), 1);
        assert_eq!(notebook(session)(), "");
    });
}

#[test]
fn any_number_come_and_go_and_leave_nothing() {
    let (session, held) = (local(), Arc::new(()));
    let names: Vec<_> = (0..30_000).map(|number| format!("query {number}")).collect();
    for name in &names {
        let held = Arc::clone(&held);
        session.namespace(name).on_demand(move |_| Ok(Definition::Nothing).inspect(|_| _ = &held));
    }
    assert_eq!(Arc::strong_count(&held), 30_001);
    names.iter().for_each(|name| drop(session.namespace(name).free(AutoRegister::On).unwrap()));
    assert_eq!(Arc::strong_count(&held), 1);
}
