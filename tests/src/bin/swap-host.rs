//! Replaces `version.o` a thousand times while the threads of `callers.o` call it, in a process of
//! its own so that memory can be measured. Prints the torn results, lost counts and pages gained.

use jitscope::{AutoRegister, Input, Link, Remote};

const MARK: [u8; 4] = 0x5eed_5eed_u32.to_le_bytes();

fn main() {
    let session = match std::env::args().nth(1).unwrap().as_str() {
        // SAFETY: the test links its own objects, and calls them as they expect.
        #[expect(unsafe_code)]
        "local" => unsafe { jitscope::in_process() },
        binary => Remote::spawn(binary).connect().unwrap(),
    };
    let template = std::fs::read("version.o").unwrap();
    let version = |number: u32| {
        let mut bytes = template.clone();
        for at in (0..template.len()).filter(|&at| template[at..].starts_with(&MARK)) {
            bytes[at..][..4].copy_from_slice(&number.to_le_bytes());
        }
        Link::from(Input::from_bytes("version.o", bytes).unwrap())
    };
    let call = |name, arguments: &[u64]| session.call(name, arguments).unwrap() as i64;

    let mut old = session.link(version(0).replaceable()).unwrap();
    session.link(Input::open("callers.o").unwrap()).unwrap();
    call("start", &[]);
    let mut warm = 0;
    for number in 1..=1000 {
        let new = session.link(version(number).replace()).unwrap();
        call("await", &[number.into()]);
        session.unload(std::mem::replace(&mut old, new), AutoRegister::On).unwrap();
        if number == 100 {
            warm = call("resident_pages", &[]);
        }
    }
    let gained = call("resident_pages", &[]) - warm;
    println!("{} {} {gained}", call("stop", &[]), call("lost", &[]));
}
