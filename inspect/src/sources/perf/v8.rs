//! Making up for what V8's records leave out. They have names such as `JS:^add /src/a.js:4:16`.
//!
//! node 20 writes bad paths in its jitdump. Unoptimised code has stray bytes in place of its
//! script's path, which the name makes up for. Optimised code has its own script's path on every
//! line, even those inlined from another, and nothing makes up for that.

use std::ops::Range;

use jitscope_debug_object::Address;

use crate::process::FileMapping;

/// Where else a builtin's `code` is. To have them within reach of short calls, V8 maps that part of
/// its file again beside the code that it compiles, and lists only the originals.
pub(super) fn copies(code: &Range<Address>, mappings: &[FileMapping]) -> Vec<Address> {
    let Some(home) = FileMapping::at(mappings, code.start) else { return Vec::new() };
    let offset = home.offset.wrapping_add(code.start.0 - home.range.start.0);
    // A mapping of the whole file is one that the program made to read it.
    let others = mappings.iter().filter(|it| it.path == home.path && it.offset > 0 && *it != home);
    let copy = |other: &FileMapping| {
        let start = other.range.start + offset.checked_sub(other.offset)?;
        other.range.contains(&start).then_some(start)
    };
    others.filter_map(copy).collect()
}

/// Whether other functions may have been inlined into it.
pub(super) fn is_optimised(name: &str) -> bool {
    name.split_once(':').is_some_and(|(_, rest)| rest.starts_with(['*', '+']))
}

/// The script in `name`, if `count` lines that each have its path take `size` bytes. That tells
/// where it starts, since both a function's name and a path can have spaces.
pub(super) fn script(name: &str, count: u64, size: u64) -> Option<&str> {
    /// An address, a line, a column, and the zero after the path.
    const FIXED_SIZE: u64 = 17;
    const ALIGNMENT: u64 = 8;
    let named = name.rsplitn(3, ':').nth(2)?;
    let mut paths = named.rmatch_indices(' ').map(|(space, _)| &named[space + 1..]);
    paths.find(|path| {
        let unpadded = count.saturating_mul(FIXED_SIZE + path.len() as u64);
        size.checked_sub(unpadded).is_some_and(|padding| padding < ALIGNMENT)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_size_of_the_lines_tells_a_name_with_spaces_from_a_path_with_them() {
        let script = |size| super::script("JS:^get x /my files/a.js:4:16", 3, size);
        assert_eq!(script(96), Some("/my files/a.js"));
        assert_eq!(script(200), None);
    }
}
