//! The name of one registration.

/// Names a registered object or image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MemberId(pub(super) usize);
