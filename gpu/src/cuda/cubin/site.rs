//! Places in the source.

use serde::Serialize;

/// In a function, or in a call that was inlined into one.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Site {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
}
