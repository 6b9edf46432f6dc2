//! Symbol versions in archives. Those in objects are checked with the native cases.

use jitscope_tests::Scratch;

use crate::run;

#[test]
fn a_reference_by_version_pulls_the_member_whose_default_that_is() {
    let scratch = Scratch::new();
    scratch.object(
        "answer.c",
        r#"int new(void) { return 2; } __asm__(".symver new, answer@@V2");"#,
        &[],
    );
    for (name, version) in [("right", "V2"), ("wrong", "V3")] {
        let text = format!(
            r#"int f(void); __asm__(".symver f, answer@{version}"); int main(void) {{ return f(); }}"#
        );
        scratch.object(&format!("{name}.c"), &text, &[]);
    }
    for (options, archive) in [("rc", "indexed.a"), ("rcS", "bare.a")] {
        scratch.archive(options, archive, &["answer.o"]);
        run(&scratch, &format!("right.o {archive}")).status(2);
        assert!(
            run(&scratch, &format!("wrong.o {archive}")).status(125).stderr.contains("`answer@V3`")
        );
    }
}
