//! What version 2 adds, against its bytes in `tests/golden/v2`. A released file never changes.

use std::fs;
use std::path::Path;

use jitscope_rpc_schema::*;
use jitscope_transport::frame;

#[test]
fn version_2_is_pinned() {
    let at = |offset: u64| ExecutorAddr(0x7f00_0000_0000 + offset);
    let request = |request| Message::Request(RequestId(300), request);
    let (module, auto_register) = (ModuleId(3), AutoRegister::Off);
    let arguments = vec![(-1).into(), 1.5f64.into(), 1.5f32.into(), at(2).into()];
    let routes = vec![Route { stub: at(3), slot: at(4), function: at(5) }];
    let returned = Reply::Returned(Returned::new(42, 0.5f64.to_bits()));
    let export = |site| Export {
        name: ByteBuf::from("f"),
        site,
        size: 9,
        is_function: true,
        is_inline: false,
    };
    let place = Place { segment: Segment::Data, offset: 7 };
    let exports =
        [Site::Place(place), Site::ThreadLocal(8), Site::Address(at(6))].map(export).to_vec();
    let library_folders = vec![ByteBuf::from("/opt")];
    let program = Program {
        exports: exports.clone(),
        library_folders,
        executable_stack: true,
        is_compact: false,
    };
    let preload = vec![ByteBuf::from("libasan.so.8")];
    let lacks = Provisions { preload, static_tls: 4096, tls_align: 128, own_allocator: true };
    let unprovided = Reply::Unprovided { reason: "why".into(), lacks };
    let actions =
        vec![Action::Preinitializers(vec![at(7)]), Action::DebugAddresses(vec![(4, 300)])];
    let (allocation, uses, contents) = (AllocationId(2), Vec::new(), Segments::default());
    let commit = Commit { allocation, module, uses, contents, actions };
    let messages = [
        (
            "request-prepare-program.bin",
            request(Request::PrepareProgram(Prepare::default(), program.into())),
        ),
        ("request-commit-program.bin", request(Request::Commit(commit))),
        ("request-export.bin", request(Request::Export(exports))),
        ("reply-unprovided.bin", Message::Reply(RequestId(300), Ok(unprovided))),
        ("request-invoke.bin", request(Request::Invoke { function: at(1), arguments })),
        ("request-route.bin", request(Request::Route { module, routes })),
        ("request-retire.bin", request(Request::Retire { module, auto_register })),
        ("reply-returned.bin", Message::Reply(RequestId(300), Ok(returned))),
    ];
    let folder = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/v2"));
    for (name, message) in &messages {
        let golden = fs::read(folder.join(name)).expect(name);
        assert_eq!(frame::encode(message).unwrap(), golden, "{name}");
        assert_eq!(&frame::read::<Message<_>>(&mut &golden[..], frame::LIMIT).unwrap(), message);
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), messages.len());
}
