//! Symbol versions. `name@@VERSION` defines the default version: both what plain `name` means, and
//! what `name@VERSION` does.

fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    // Few names have any, and this search is the quicker.
    let at = name.contains(&b'@').then(|| name.windows(2).position(|pair| pair == b"@@"))??;
    Some((&name[..at], &name[at + 1..]))
}

pub(super) fn unversioned(name: &[u8]) -> &[u8] {
    split(name).map_or(name, |(plain, _)| plain)
}

/// The other name of a default version.
pub(super) fn alias(name: &[u8]) -> Option<Box<[u8]>> {
    split(name).map(|(plain, version)| [plain, version].concat().into())
}
