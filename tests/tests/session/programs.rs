//! What a host that cannot be restarted gets of the loader's view, and what it is told instead.

use jitscope::{ErrorKind, Input, Link};
use jitscope_tests::{Scratch, fixture};

use crate::{c, call, in_each_executor, object, spawned};

fn library(scratch: &Scratch, text: &str) -> Input {
    scratch.write("library.c", text);
    Input::open(scratch.build("gcc", &["library.c"], &["-shared", "-fPIC"], "library.so")).unwrap()
}

#[test]
fn a_program_that_failed_to_link_leaves_no_name_and_can_be_mended() {
    let (session, scratch) = (spawned(), Scratch::new());
    let text = "int seed(void), value; __attribute__((constructor)) static void start(void) { value = seed(); }";
    let library = library(&scratch, text);
    let link =
        |text| session.link(Link::new().program().inputs([c("main", text), library.clone()]));

    let broken = link("int missing(void); int seed(void) { return missing(); }");
    assert_eq!(broken.unwrap_err().kind(), ErrorKind::Undefined);
    assert!(session.lookup("seed").is_err());
    link("extern int value; char padding[1 << 16] = {1}; int get(void) { return value; } int seed(void) { return 42; }").unwrap();
    assert_eq!(call(&session, "get"), 42);
}

#[test]
fn other_modules_stay_out_of_the_loaders_sight() {
    let session = spawned();
    let text = "void *dlsym(void *, const char *); int sees(void) { return 10 * !!dlsym(0, \"sees\") + !!dlsym(0, \"plain\"); }";
    session.link(c("plain", "int plain;")).unwrap();
    session.link(Link::from(c("asks", text)).program()).unwrap();
    assert_eq!(call(&session, "sees"), 10);
}

#[test]
fn what_needs_a_new_process_is_refused_with_the_setting() {
    let refusal = |session: &jitscope::Session, link: Link| {
        let error = session.link(link).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        error.to_string()
    };
    in_each_executor(|session| {
        let sanitizer = Link::from(Input::library("asan", &[]).unwrap());
        for link in [sanitizer.clone(), sanitizer.program()] {
            let message = refusal(session, link);
            assert!(message.contains("LD_PRELOAD") && message.contains("libasan.so"), "{message}");
        }
        let allocator = Link::from(c("own", "void free(void *block) {}")).program();
        assert!(refusal(session, allocator).contains("LD_PRELOAD"));
    });
    let large =
        Link::from(c("large", "__thread char big[1 << 16]; int get(void) { return big[9]; }"));
    assert!(refusal(&spawned(), large.program()).contains("GLIBC_TUNABLES"));
}

#[test]
fn a_plain_modules_free_is_not_given_memory_from_libc() {
    let (session, scratch) = (spawned(), Scratch::new());
    let user = c(
        "user",
        "char *strdup(const char *); void free(void *); void use(void) { free(strdup(\"\")); }",
    );
    let text = "void free(void *block) {}";
    for (allocator, file) in [(c("heap", text), "heap.o"), (library(&scratch, text), "library.so")]
    {
        let refusal =
            session.link(Link::from(user.clone()).input(allocator)).unwrap_err().to_string();
        assert!(
            refusal.contains(&format!("{file} defines `free`, but libc's `strdup`")),
            "{refusal}"
        );
    }
}

#[test]
fn a_plain_module_that_is_not_position_independent_is_put_low() {
    in_each_executor(|session| {
        let text = "int cells[4] = {1, 2, 3, 4}, at = 2; int low(void) { return cells[at]; }";
        session.link(object("low.c", text, &["-fno-pic"])).unwrap();
        assert_eq!(call(session, "low"), 3);
    });
}

#[test]
fn descriptors_of_dynamic_storage_keep_the_vector_registers() {
    let text = std::fs::read_to_string(fixture("program/descriptors.c")).unwrap();
    let input = object("descriptors.c", &text, &["-O2", "-fPIC", "-mtls-dialect=gnu2"]);
    in_each_executor(|session| {
        session.link(input.clone()).unwrap();
        assert_eq!(call(session, "main"), 46);
    });
}
