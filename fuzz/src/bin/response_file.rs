//! The words of a response file. The command is no library, so its module is built again here.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

#[path = "../../../jitscope/src/bin/jitscope/run/words.rs"]
mod words;

fn quoted(word: &OsString) -> Vec<u8> {
    let escaped = word.as_bytes().iter().flat_map(|&byte| [b'\\', byte]);
    [b'"'].into_iter().chain(escaped).chain(*b"\" ").collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(found) = words::decode(bytes.to_vec()).and_then(|text| words::split(&text)) {
        let again = words::split(&Vec::from_iter(found.iter().flat_map(quoted)));
        assert_eq!(again.ok(), Some(found));
    }
});
