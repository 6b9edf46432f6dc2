//! C programs that were written for release 0.1.0, whose header is in `tests/fixtures/released`.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, fixture};

use crate::support::{Linkage, c_host, with_jitscope};

fn text(name: &str) -> String {
    fs::read_to_string(fixture("released").join(name)).unwrap()
}

#[test]
fn a_client_runs_whether_built_with_its_own_header_or_todays() {
    let (header, client) = (text("jitscope.h"), text("client.c"));
    let names = header.split(|it: char| it.is_whitespace() || it == '*');
    for (name, _) in names.filter_map(|word| word.split_once('(')).filter(|it| !it.0.ends_with(')'))
    {
        assert!(!name.starts_with("jitscope_") || client.contains(&format!("{name}(")), "{name}");
    }

    let scratch = Scratch::new();
    let object =
        scratch.object("add.c", "long total; long add(long n) { return total += n; }", &[]);
    let own_header = format!("-I{}", fixture("released").display());
    for flags in [&[own_header.as_str()][..], &[]] {
        let host = c_host(&scratch, &fixture("released/client.c"), Linkage::Shared, flags);
        let mut host = Command::new(host);
        host.current_dir(scratch.root()).arg(fixture("released/image.elf")).arg(&object);
        assert_eq!(with_jitscope(&mut host).run().success().text(), "toy:2:0\n42 42\n42 42\n");
    }
}

/// C lets a macro, a typedef or a function be declared again, but only as what it was.
#[test]
fn each_released_declaration_agrees_with_todays() {
    let header = text("jitscope.h");
    let is_repeatable = |it: &&str| !it.contains("JITSCOPE_H") && !it.contains("\n} jitscope_");
    let declarations: Vec<_> = header.split("\n\n").filter(is_repeatable).collect();
    let macros = header.lines().filter_map(|line| line.strip_prefix("#define ")?.split(' ').next());
    let uses: String = macros.map(|name| format!("#ifndef {name}\n#error\n#endif\n")).collect();
    let source =
        format!("#include <jitscope.h>\n{uses}{}\nint main(void) {{}}", declarations.join("\n"));
    let scratch = Scratch::new();
    c_host(&scratch, &scratch.write("both.c", source), Linkage::Shared, &[]);
}
