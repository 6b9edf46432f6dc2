use jitscope_debug_target::bytecode::Bytecode;
use jitscope_debug_target::{Actions, Address, Breakpoint, Motion, Pid, Signal, Threads, Tid};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::frame::encode;
use super::signals::Numbering;
use super::*;

/// One packet of each shape, for mutation.
const SAMPLES: &[&str] = &[
    "qSupported:multiprocess+;xmlRegisters=i386",
    "vCont;r1000,1010:p1.2;C0f:p1.-1;t:3;c",
    "Z0,401000,1;X2,2227X1,27;cmds:1,X1,27",
    "z2,601040,8",
    "X1000,2:}\x03}]",
    "M1000,2:abcd",
    "P10=0011223344556677;thread:1f;",
    "qXfer:libraries-svr4:read:start=1;prev=0:0,1000",
    "qXfer:siginfo:write::0:abc",
    "qSearch:memory:1000;20;abc",
    "vFile:open:2f746d70,601,1ed",
    "vFile:pwrite:3,0,abc",
    "vRun;2f62696e;;61",
    "A4,0,2f61,2,1,62",
    "qGetTLSAddr:p1.2,10,7f00",
    "qfProcessInfo:name_match:equals;name:61;all_users:1;",
    "qPlatform_shell:6c73,0000000a,2f",
    "QCatchSyscalls:1;3c;e7",
    "_M1000,rwx",
    "QThreadOptions;0;3:p1.2",
    "qSaveCore;path-hint:2f61",
    "vAttachWait;61",
];

fn frames(pieces: &[&[u8]]) -> Vec<Frame> {
    let mut decoder = Decoder::default();
    let mut found = Vec::new();
    for piece in pieces {
        decoder.push(piece);
        found.extend(std::iter::from_fn(|| decoder.next()));
    }
    found
}

fn framed(payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(b'$', payload, &mut bytes);
    bytes
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn packets_survive_any_division_of_the_stream(
        data in vec(vec(any::<u8>(), 0..60), 0..6),
        piece in 1..40usize,
    ) {
        let payloads: Vec<_> = data.iter().map(|bytes| Reply::default().binary(bytes)).collect();
        let stream: Vec<_> =
            payloads.iter().flat_map(|it| [framed(it.bytes()), b"+\x03".to_vec()].concat()).collect();
        let expected: Vec<_> =
            payloads.iter().flat_map(|it| [Frame::Packet(it.bytes().into()), Frame::Interrupt]).collect();
        prop_assert_eq!(frames(&stream.chunks(piece).collect::<Vec<_>>()), expected);
    }

    #[test]
    fn a_changed_byte_fails_the_checksum(payload in "[a-z]{1,40}", at in 0..40usize, new in b'A'..=b'Z') {
        let mut bytes = framed(payload.as_bytes());
        bytes[1 + at % payload.len()] = new;
        prop_assert_eq!(frames(&[&bytes]), [Frame::BadChecksum]);
    }

    #[test]
    fn memory_writes_parse_to_what_was_encoded(address: u64, bytes in vec(any::<u8>(), 0..100)) {
        let start = |letter| Reply::new(format_args!("{letter}{address:x},{:x}:", bytes.len()));
        for packet in [start('M').hex(&bytes), start('X').binary(&bytes)] {
            let expected = Request::Memory(Memory::Write(Address(address), bytes.clone()));
            prop_assert_eq!(Request::parse(packet.bytes()), Some(expected));
            let longer = packet.text("00");
            prop_assert_eq!(Request::parse(longer.bytes()), None);
        }
    }

    #[test]
    fn runs_expand_to_what_was_compressed(runs in vec((any::<u8>(), 1..210usize), 0..8)) {
        let plain = runs.iter().fold(Reply::default(), |it, &(byte, n)| it.binary(vec![byte; n]));
        let short = plain.compressed();
        let (mut rest, mut expanded) = (short.bytes().iter(), Vec::new());
        while let Some(&byte) = rest.next() {
            match byte {
                b'*' => expanded.extend(vec![expanded[expanded.len() - 1]; usize::from(rest.next().unwrap() - 29)]),
                _ => expanded.push(byte),
            }
        }
        prop_assert_eq!(expanded, plain.bytes());
        prop_assert!(!short.bytes().iter().any(|byte| b"#$".contains(byte)));
    }

    #[test]
    fn chunks_add_up_to_the_document(document in vec(any::<u8>(), 0..200), size in 1..50u64) {
        let mut whole = Vec::new();
        loop {
            let chunk = Reply::chunk(&document, whole.len() as u64, size);
            whole.extend(unescape(&chunk.bytes()[1..]).unwrap());
            if chunk.bytes()[0] == b'l' {
                break;
            }
        }
        prop_assert_eq!(whole, document);
    }

    #[test]
    fn a_damaged_packet_parses_the_same_inside_a_frame(
        sample in proptest::sample::select(SAMPLES),
        edits in vec((any::<usize>(), any::<u8>().prop_filter("ends the frame", |it| *it != b'#')), 0..4),
        length: usize,
    ) {
        let mut packet = sample.as_bytes().to_vec();
        for (at, byte) in edits {
            packet[at % sample.len()] = byte;
        }
        packet.truncate(length % (2 * sample.len()));
        let received = frames(&[&framed(&packet)]);
        let [Frame::Packet(received)] = &received[..] else { panic!("{received:?}") };
        prop_assert_eq!(Request::parse(received), Request::parse(&packet));
    }
}

#[test]
fn every_sample_is_understood() {
    for sample in SAMPLES {
        let request = Request::parse(sample.as_bytes());
        assert!(request.is_some_and(|request| request != Request::Unknown), "{sample}");
    }
}

#[test]
fn resume_actions_keep_their_order_and_wildcards() {
    let threads =
        |pid: Option<i32>, tid: Option<i32>| Threads { pid: pid.map(Pid), tid: tid.map(Tid) };
    let actions = vec![
        (threads(Some(1), Some(2)), Resume::Run(Motion::Step(Address(0x1000)..Address(0x1010)), 0)),
        (threads(Some(1), None), Resume::Run(Motion::Continue, 15)),
        (threads(None, Some(3)), Resume::Pause),
        (threads(None, None), Resume::Run(Motion::Continue, 0)),
    ];
    assert_eq!(
        Request::parse(SAMPLES[1].as_bytes()),
        Some(Request::Control(Control::Resume(actions)))
    );
}

#[test]
fn a_breakpoint_carries_its_conditions_and_commands() {
    let actions = Actions {
        conditions: [Bytecode(vec![0x22, 0x27]), Bytecode(vec![0x27])].into(),
        commands: [Bytecode(vec![0x27])].into(),
    };
    let expected = Memory::Insert(Breakpoint::Software(Address(0x401000)), actions);
    assert_eq!(Request::parse(SAMPLES[2].as_bytes()), Some(Request::Memory(expected)));
}

#[test]
fn malformed_arguments_are_refused() {
    let packets = [
        "m",
        "m10",
        "m10,",
        "m10000000000000000,1",
        "m10,1x",
        "M10,1:a",
        "X10,1:}",
        "Hgp",
        "Hg-2",
        "vCont;",
        "vCont;q",
        "vCont;C",
        "vCont;C100",
        "vKill;ffffffff",
        "Z0,10",
        "Z0,10,1;X2,27",
        "P1",
        "qXfer:auxv:read::0",
        "vFile:pread:1,2",
        "qRcmd,ff",
        "QEnvironment:A",
    ];
    for packet in packets {
        assert_eq!(Request::parse(packet.as_bytes()), None, "{packet}");
    }
}

#[test]
fn an_endless_packet_is_cut_off() {
    let block = vec![b'a'; PACKET_SIZE];
    assert_eq!(frames(&[b"$", &block, &block]), []);
    assert_eq!(frames(&[b"$", &block, &block, &block]), [Frame::Unusable]);
}

#[test]
fn every_signal_has_its_own_number_for_gdb() {
    for signal in (1..=64).map(Signal) {
        assert_eq!(Numbering::Gdb.decode(Numbering::Gdb.encode(signal)), Some(signal));
    }
    let numbers = [libc::SIGBUS, libc::SIGUSR1, libc::SIGCHLD, 32, 33, 34, 64];
    assert_eq!(numbers.map(|it| Numbering::Gdb.encode(Signal(it))), [10, 30, 20, 77, 45, 46, 78]);
}
