//! A host and its linked code that include one header have one of each variable in it.

use std::process::Command;

use jitscope_tests::{Run, Scratch};

use crate::support::{Linkage, c_host, with_jitscope};

const HOST: &str = r#"#include <jitscope.h>
    #include <stdio.h>
    // What C++ calls `engine::depth`.
    __thread int _ZN6engine5depthE = 7;
    int main(int count, char **words) {
        jitscope_session *session;
        jitscope_link *link = jitscope_link_new();
        uint64_t deepen;
        jitscope_link_file(link, words[1]);
        if (count > 2) jitscope_link_program(link);
        if (jitscope_session_new(&session) ||
            jitscope_session_link(session, NULL, link, JITSCOPE_AUTO_REGISTER_ON, NULL) ||
            jitscope_session_lookup(session, NULL, "deepen", &deepen))
            return puts(jitscope_last_error());
        _ZN6engine5depthE = 41;
        int result = ((int (*)(void))deepen)();
        printf("plugin %d, host %d\n", result, _ZN6engine5depthE);
    }"#;

#[test]
fn an_inline_thread_local_is_the_hosts() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &scratch.write("host.c", HOST), Linkage::Shared, &["-rdynamic"]);
    let text = "namespace engine { inline thread_local int depth = 7; } extern \"C\" int deepen() { return ++engine::depth; }";
    scratch.write("plugin.cpp", text);
    for (compiler, model, way) in [("g++", "-fPIE", None), ("clang++", "-fPIC", Some("program"))] {
        let plugin =
            scratch.build(compiler, &["plugin.cpp"], &["-std=c++17", "-c", model], "plugin.o");
        let outcome = with_jitscope(Command::new(&host).arg(plugin).args(way)).run().success();
        assert_eq!(outcome.stdout, "plugin 42, host 42\n");
    }
}
