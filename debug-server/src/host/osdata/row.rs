//! What the tables are made of.

use crate::host::processes::Process;

/// Each column's title and text.
pub(super) type Row = Vec<(String, String)>;

pub(super) fn row<const N: usize>(columns: [(&str, String); N]) -> Row {
    columns.map(|(title, text)| (title.to_owned(), text)).into()
}

pub(super) fn short_name(process: &Process) -> String {
    process.status.text("Name").unwrap_or_default().to_owned()
}
