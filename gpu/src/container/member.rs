//! What a container's table says of one image.

use super::store::{Place, length};
use crate::input::ReadError;

pub struct Member {
    pub place: Place,
    /// The GPU that it is filed under, such as `gfx90a:xnack+` or `sm_100f`.
    pub label: Option<String>,
}

/// The images of one container, or why they cannot be had.
pub(super) type Members = Vec<Result<Member, ReadError>>;

/// Refuses a table that names the same bytes over and over, which could take any time to read.
pub(super) fn check_fit(members: &[Result<Member, ReadError>], room: u64) -> Result<(), ReadError> {
    let mut sizes = members.iter().flatten().map(|member| length(&member.place.span));
    let left = sizes.try_fold(room, u64::checked_sub);
    left.map(drop).ok_or(ReadError::Not("a container whose images lie apart"))
}

/// From `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. `None` for the host's part.
pub(super) fn label_of_bundle_id(id: &[u8]) -> Option<String> {
    let id = String::from_utf8_lossy(id);
    let gpu = id.find("-gfx").or_else(|| id.find("-sm_")).map_or(&*id, |at| &id[at + 1..]);
    (!id.starts_with("host-")).then(|| gpu.to_owned())
}
