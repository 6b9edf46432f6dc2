//! Waiting for memory once, where reading would wait again and again.

use std::hint::black_box;

const CACHE_LINE: usize = 64;
const SMALL: usize = 8 << 10;

/// Brings a small file into the cache in one go. Its tables would miss one after the other.
pub fn prefetch(file: &[u8]) {
    if file.len() <= SMALL {
        black_box(file.iter().step_by(CACHE_LINE).fold(0, |sum, byte| sum ^ byte));
    }
}
