//! Writing `target.xml`, from which a client learns the registers.

/// A register. Its number is its place among the rows.
pub(super) struct Row<'a> {
    pub(super) feature: &'a str,
    pub(super) name: &'a str,
    /// In bytes.
    pub(super) size: usize,
    pub(super) type_name: &'a str,
    /// Any more, each after a space.
    pub(super) attributes: &'a str,
}

/// `family` is what the names of features start with, and `types` defines those that a feature's
/// registers use.
pub(super) fn target<'a>(
    architecture: &str,
    family: &str,
    rows: impl Iterator<Item = Row<'a>>,
    types: fn(&str) -> String,
) -> String {
    let mut xml = format!(
        "<?xml version=\"1.0\"?><target version=\"1.0\">\
         <architecture>{architecture}</architecture><osabi>GNU/Linux</osabi>",
    );
    let rows: Vec<_> = rows.enumerate().collect();
    for group in rows.chunk_by(|(_, one), (_, next)| one.feature == next.feature) {
        let feature = group[0].1.feature;
        xml += &format!("<feature name=\"{family}.{feature}\">{}", types(feature));
        for (number, Row { name, size, type_name, attributes, .. }) in group {
            xml += &format!(
                "<reg name=\"{name}\" bitsize=\"{}\" type=\"{type_name}\" regnum=\"{number}\"{attributes}/>",
                size * 8
            );
        }
        xml += "</feature>";
    }
    xml + "</target>"
}

/// `bits` names each bit from the lowest, with a dot for one that has no name.
pub(super) fn flags(id: &str, bits: &str) -> String {
    let fields: String = (bits.split(' ').enumerate())
        .filter(|(_, name)| *name != ".")
        .map(|(bit, name)| format!("<field name=\"{name}\" start=\"{bit}\" end=\"{bit}\"/>"))
        .collect();
    format!("<flags id=\"{id}\" size=\"4\">{fields}</flags>")
}

pub(super) fn vector(id: &str, element: &str, count: usize) -> String {
    format!("<vector id=\"{id}\" type=\"{element}\" count=\"{count}\"/>")
}

pub(super) fn field(name: &str, type_name: &str) -> String {
    format!("<field name=\"{name}\" type=\"{type_name}\"/>")
}
