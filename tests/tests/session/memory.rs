//! Reading and writing any of the executor's memory, in any size.

use jitscope::{ErrorKind, ExecutorAddr, Session};

use crate::{c, in_each_executor, spawned};

/// `size` bytes of the executor's heap that end where a page without access begins.
fn before_a_hole(session: &Session, size: u64) -> ExecutorAddr {
    let whole = size.next_multiple_of(4096);
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
    let start = session.call("mmap", &[0, whole + 4096, 3, flags, u64::MAX, 0]).unwrap();
    assert_eq!(session.call("mprotect", &[start + whole, 4096, 0]).unwrap() as i32, 0);
    ExecutorAddr(start + whole - size)
}

fn pattern(size: usize) -> Vec<u8> {
    let period: Vec<u8> = (1..=251).collect();
    period.repeat(size / period.len() + 1)[..size].to_vec()
}

#[test]
fn a_string_on_the_heap_is_read_and_changed() {
    let text = c("text", "#include <string.h>\nchar *text(void) { return strdup(\"hello\"); }");
    in_each_executor(|session| {
        session.link(text.clone()).unwrap();
        let text = ExecutorAddr(session.call("text", &[]).unwrap());
        assert_eq!(session.read(text, 6).unwrap(), b"hello\0");
        session.write(text, b"J").unwrap();
        assert_eq!(session.read_string(text).unwrap(), c"Jello");
        assert_eq!(session.read_string(text.offset(5)).unwrap(), c"");
    });
}

#[test]
fn buffers_and_strings_of_any_size_go_whole_up_to_the_last_byte_that_is_there() {
    in_each_executor(|session| {
        for size in [1, 4097, 4 << 20, (8 << 20) + 5] {
            let (address, mut bytes) = (before_a_hole(session, size as u64), pattern(size));
            session.write(address, &bytes).unwrap();
            assert!(session.read(address, size).unwrap() == bytes);
            let unended = session.read_string(address).unwrap_err().to_string();
            assert!(unended.contains("cannot read the string at"), "{unended}");

            bytes.pop();
            session.write(address.offset(size as u64 - 1), &[0]).unwrap();
            assert!(session.read_string(address).unwrap().as_bytes() == bytes);
            let copy = session.allocate_copy(&bytes).unwrap();
            assert_eq!(session.call("strcmp", &[copy.0, address.0]).unwrap() as i32, 0);
        }
    });
}

#[test]
fn a_bad_address_is_an_error_and_nothing_is_written() {
    in_each_executor(|session| {
        session.link(c("data", "const int fixed = 1;")).unwrap();
        let fixed = session.lookup("fixed").unwrap();
        let error = session.write(fixed, &[0; 4]).unwrap_err().to_string();
        let reason = "not all of that is writable memory of the executor";
        assert_eq!(error, format!("cannot write 4 bytes at {fixed}: {reason}"));
        assert_eq!(session.read(fixed, 4).unwrap(), 1i32.to_le_bytes());

        let mut refusals = vec![session.read(fixed, usize::MAX).map(drop)];
        for address in [0, 8, 1 << 62, u64::MAX - 3].map(ExecutorAddr) {
            refusals.push(session.read(address, 8).map(drop));
            refusals.push(session.read(address, 9 << 20).map(drop));
            refusals.push(session.read_string(address).map(drop));
            refusals.push(session.write(address, &[1; 8]));
        }
        for size in [4, 5000, 9 << 20] {
            let address = before_a_hole(session, size as u64);
            refusals.push(session.read(address, size + 1).map(drop));
            refusals.push(session.write(address, &vec![1; size + 1]));
            assert!(session.read(address, size).unwrap() == vec![0; size]);
        }
        for refusal in refusals {
            assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Refused);
        }
    });
}

#[test]
fn a_buffer_larger_than_a_message_goes_both_ways() {
    let size = jitscope_rpc_schema::MESSAGE_LIMIT + 4096;
    let (session, mut buffer) = (spawned(), vec![0; size]);
    let block = session.allocate(size).unwrap();
    buffer[size - 1] = 7;
    session.write(block, &buffer).unwrap();
    let found = session.call("memchr", &[block.0, 7, size as u64]).unwrap();
    assert_eq!(found, block.0 + size as u64 - 1);
    session.call("memset", &[found - 1, 9, 1]).unwrap();
    session.read_into(block, &mut buffer).unwrap();
    assert_eq!(buffer[size - 3..], [0, 9, 7]);
}

#[test]
fn an_address_is_symbolized_and_the_process_is_named() {
    let code = c("lines", "\n\nint third(void) { return 3; }");
    in_each_executor(|session| {
        session.link(code.clone()).unwrap();
        let [frame] = &session.symbolize(session.lookup("third").unwrap()).unwrap()[..] else {
            panic!("not one frame");
        };
        assert_eq!((frame.function.as_deref(), frame.line), (Some("third"), Some(3)));
        assert!(frame.file.as_ref().unwrap().ends_with("lines.c"), "{frame}");
        assert_eq!(session.symbolize(ExecutorAddr(8)).unwrap(), []);
        assert_eq!(session.process_id().unwrap(), session.call("getpid", &[]).unwrap() as u32);
    });
}
