//! What an engine's name for a record says: whose it is, and what a person would call the function.
//!
//! | Engine | Record | To type |
//! |---|---|---|
//! | V8 | `JS:*add /a.js:1:2` | `add` |
//! | JavaScriptCore | `JSC-DFG: add#CEgLyA` | `add` |
//! | CPython | `py::Parser.feed:/a.py` | `Parser.feed` |
//! | JVM | `long app.Hot.spin(long)` | `app.Hot.spin`, `Hot.spin` |
//! | .NET | `instance int64 [a] App.Hot::Spin(int64)[Tier1]` | `App.Hot.Spin`, `Hot.Spin` |
//! | Ruby | `[JIT] fib@a.rb:2` | `fib` |
//! | Erlang | `$lists:map/2` | `lists:map/2`, `lists:map`, `lists.map` |
//! | PHP | `JIT$Parser::feed` | `Parser::feed` |

/// The names by which a breakpoint finds the function that a perf file calls `record`, apart from
/// that name itself.
pub fn typeable_names(record: &str) -> Vec<String> {
    let mut names = Name::parse(record).map(Name::spellings).unwrap_or_default();
    names.retain(|name| is_typeable(name) && name != record);
    names.dedup();
    names
}

/// Engines call code that has no name `<lambda>`, `block in f` or the like, or give its file.
fn is_typeable(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && !name.contains([' ', '<', '\''])
}

/// Whether an engine's two files mean the same function. Erlang's map has a `$` in front.
pub(super) fn are_alike(one: &str, other: &str) -> bool {
    one.trim_start_matches('$') == other.trim_start_matches('$')
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Name<'a> {
    V8Builtin,
    V8Compiled(&'a str),
    /// Either a copy of the interpreter's entry or the bytecode, which both have the same name.
    V8Interpreted(&'a str),
    JavaScriptCore(&'a str),
    Python(&'a str),
    Java(&'a str),
    DotNet {
        class: &'a str,
        method: &'a str,
    },
    /// One basic block of a method.
    RubyBlock(&'a str),
    Erlang {
        module: &'a str,
        function: &'a str,
        arity: u8,
    },
    Php(&'a str),
}

impl<'a> Name<'a> {
    pub(super) fn parse(record: &'a str) -> Option<Self> {
        let parsers = [v8, java_script_core, python, ruby, php, dotnet, java, erlang];
        parsers.iter().find_map(|parse| parse(record))
    }

    fn spellings(self) -> Vec<String> {
        match self {
            Self::V8Builtin => Vec::new(),
            Self::V8Compiled(name)
            | Self::V8Interpreted(name)
            | Self::JavaScriptCore(name)
            | Self::RubyBlock(name)
            | Self::Php(name) => vec![name.into()],
            Self::Python(name) => {
                vec![name.rsplit_once("<locals>.").map_or(name, |(_, inner)| inner).into()]
            }
            Self::Java(name) => {
                let (class, method) = name.rsplit_once('.').unwrap_or_default();
                methods(&class.replace('$', "."), method)
            }
            Self::DotNet { class, method } => {
                // ``Outer`1+Inner[System.Int32]`` is `Outer.Inner`.
                let nested = before(class, '[').split('+').map(|class| before(class, '`'));
                methods(&Vec::from_iter(nested).join("."), method)
            }
            Self::Erlang { module, function, arity } => {
                let module = module.trim_matches('\'').trim_start_matches("Elixir.");
                // gdb takes what is before a colon for a file, unless `-function` comes first.
                let (erlang, dotted) =
                    (format!("{module}:{function}"), format!("{module}.{function}"));
                vec![format!("{erlang}/{arity}"), erlang, dotted]
            }
        }
    }
}

/// With the package and without. The method alone would too often be a C function's name as well.
fn methods(class: &str, method: &str) -> Vec<String> {
    let simple = class.rsplit_once('.').map_or(class, |(_, simple)| simple);
    vec![format!("{class}.{method}"), format!("{simple}.{method}")]
}

fn before(text: &str, end: char) -> &str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

fn v8(record: &str) -> Option<Name<'_>> {
    let (kind, rest) = record.split_once(':')?;
    match kind {
        "Builtin" | "BytecodeHandler" => Some(Name::V8Builtin),
        "JS" | "LazyCompile" | "Function" | "InterpretedFunction" | "Script" | "Eval" => {
            let named = rest.trim_start_matches(['~', '^', '+', '*', '\'', '?']);
            let accessor = named.strip_prefix("get ").or(named.strip_prefix("set "));
            let name = before(accessor.filter(|rest| rest.contains(' ')).unwrap_or(named), ' ');
            let is_compiled = rest.starts_with(['^', '+', '*']);
            Some(if is_compiled { Name::V8Compiled(name) } else { Name::V8Interpreted(name) })
        }
        _ => None,
    }
}

fn java_script_core(record: &str) -> Option<Name<'_>> {
    let (tier, rest) = record.strip_prefix("JSC-")?.split_once(": ")?;
    ["Baseline", "DFG", "FTL"].contains(&tier).then(|| Name::JavaScriptCore(before(rest, '#')))
}

fn python(record: &str) -> Option<Name<'_>> {
    Some(Name::Python(before(record.strip_prefix("py::")?, ':')))
}

fn ruby(record: &str) -> Option<Name<'_>> {
    Some(Name::RubyBlock(before(record.strip_prefix("[JIT] ")?, '@')))
}

fn php(record: &str) -> Option<Name<'_>> {
    record.strip_prefix("JIT$").map(Name::Php)
}

fn dotnet(record: &str) -> Option<Name<'_>> {
    let (owner, rest) = record.split_once("::")?;
    let (_result_and_assembly, class) = owner.rsplit_once("] ")?;
    Some(Name::DotNet { class, method: rest.split_once('(')?.0 })
}

fn java(record: &str) -> Option<Name<'_>> {
    let (_result, name) = record.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
    (name.contains('.') && !name.contains([' ', ':'])).then_some(Name::Java(name))
}

fn erlang(record: &str) -> Option<Name<'_>> {
    let (name, arity) = record.trim_start_matches('$').rsplit_once('/')?;
    let (module, function) = name.split_once(':')?;
    Some(Name::Erlang { module, function, arity: arity.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::typeable_names;

    #[test]
    fn each_engines_records_have_the_names_that_its_users_know() {
        let cases = [
            ("JS:*add /my files/a.js:1:2", "add"),
            ("JS:*'o.prop file:///a.mjs:3:28", "o.prop"),
            ("JS:~get x /a.js:2:16", "x"),
            ("LazyCompile:^get /a.js:2:16", "get"),
            ("JSC-DFG: add#CEgLyA", "add"),
            ("py::C.m:/a.py", "C.m"),
            ("py::f.<locals>.inner:<frozen os>", "inner"),
            ("long Hot.spin(long)", "Hot.spin"),
            ("int[] a.Map$Entry.get(java.lang.String[], int)", "a.Map.Entry.get Entry.get"),
            ("instance int64 [P] App.Hot::Spin(int64)[OptimizedTier1]", "App.Hot.Spin Hot.Spin"),
            ("int32[] [P] Hot+In`1[System.__Canon]::M(!0)[QuickJitted]", "Hot.In.M In.M"),
            ("[JIT] ok?@<internal:array>:219", "ok?"),
            ("$lists:map/2", "lists:map/2 lists:map lists.map"),
            ("lists:map/2", "lists:map lists.map"),
            ("$'Elixir.Enum':map/2", "Enum:map/2 Enum:map Enum.map"),
            ("JIT$A::m", "A::m"),
        ];
        for (record, names) in cases {
            assert_eq!(typeable_names(record).join(" "), names, "{record}");
        }
    }

    #[test]
    fn stubs_and_nameless_code_have_none() {
        let records = [
            "JS:~ /a.js:4:76",
            "Builtin:ArrayMap",
            "JSC-InlineCache: PolymorphicCall",
            "py::<module>:/a.py",
            "I2C/C2I adapters(0xbb)",
            "StubRoutines (1)",
            "stub CreateHelper<DynamicHelper>",
            "[JIT] block in bar@a.rb:1",
            "$lists:map/2-CodeInfoPrologue",
            "$init:'-notify/1-fun-0-'/1",
            "JIT$/a.php",
            "int toy::add(int, int)",
            "plain",
        ];
        for record in records {
            assert_eq!(typeable_names(record), [""; 0], "{record}");
        }
    }
}
