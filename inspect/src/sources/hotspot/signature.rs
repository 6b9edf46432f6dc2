//! A method's name as `jcmd Compiler.perfmap` writes it, from the forms that class files use.

/// `None` if `descriptor` is not a method's, such as `(J[I)V`.
pub(super) fn declaration(class: &str, name: &str, descriptor: &str) -> Option<String> {
    let mut rest = descriptor.strip_prefix('(')?;
    let mut parameters = Vec::new();
    while !rest.starts_with(')') {
        parameters.push(take_type(&mut rest)?);
    }
    let result = take_type(&mut &rest[1..])?;
    // The JVM makes a hidden class's name unique with its address, and shows that after a slash.
    let class = class.replace('/', ".").replace("+0x", "/0x");
    Some(format!("{result} {class}.{name}({})", parameters.join(", ")))
}

fn take_type(rest: &mut &str) -> Option<String> {
    let element = rest.trim_start_matches('[');
    let dimensions = rest.len() - element.len();
    let (letter, after) = element.split_at_checked(1)?;
    let (name, after) = match letter {
        "B" => ("byte", after),
        "C" => ("char", after),
        "D" => ("double", after),
        "F" => ("float", after),
        "I" => ("int", after),
        "J" => ("long", after),
        "L" => after.split_once(';')?,
        "S" => ("short", after),
        "V" => ("void", after),
        "Z" => ("boolean", after),
        _ => return None,
    };
    *rest = after;
    Some(name.replace('/', ".") + &"[]".repeat(dimensions))
}

#[cfg(test)]
mod tests {
    use super::declaration;

    #[test]
    fn a_descriptor_reads_as_java_and_a_damaged_one_as_nothing() {
        let shown = declaration("a/B$$Lambda+0x0123", "f", "(J[[ILa/C;)[Z");
        assert_eq!(shown.unwrap(), "boolean[] a.B$$Lambda/0x0123.f(long, int[][], a.C)");
        for damaged in ["", "J", "(J", "(J)", "(La/C)V", "(é)V", "([)V"] {
            assert_eq!(declaration("A", "f", damaged), None, "{damaged}");
        }
    }
}
