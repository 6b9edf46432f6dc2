//! Every message of the protocol against its bytes in `tests/golden`. A message lies in the
//! folder of the version that introduced it, and a released file never changes.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use jitscope_rpc_schema::control::{Channel, Control, Flow, Notice, Open, Output};
use jitscope_rpc_schema::handshake::{Hello, Versions};
use jitscope_rpc_schema::*;
use jitscope_transport::frame;
use serde::Serialize;
use serde::de::DeserializeOwned;

struct Golden {
    folder: PathBuf,
    checked: BTreeSet<String>,
}

impl Golden {
    fn in_folder(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name);
        Self { folder, checked: BTreeSet::new() }
    }

    fn assert_all_checked(self) {
        let files = fs::read_dir(self.folder).expect("the folder exists").flatten();
        let files = files.map(|file| file.file_name().to_string_lossy().into_owned());
        assert_eq!(BTreeSet::from_iter(files), self.checked);
    }

    fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(&mut self, name: &str, value: T) {
        let path = self.folder.join(name).with_extension("bin");
        let encoded = frame::encode(&value).expect("it encodes");
        let Ok(golden) = fs::read(&path) else {
            fs::write(&path, encoded).expect("the folder is writable");
            panic!("{name} had no golden file; review and commit the new one");
        };
        assert_eq!(encoded, golden, "{name}");
        assert_eq!(frame::read::<T>(&mut &golden[..], frame::LIMIT).expect("it decodes"), value);
        self.checked.insert(format!("{name}.bin"));
    }

    fn request(&mut self, name: &str, request: Request) {
        self.check(&format!("request-{name}"), Message::Request(RequestId(300), request));
    }

    fn reply(&mut self, name: &str, outcome: Result<Reply, Fault>) {
        self.check(&format!("reply-{name}"), Message::<Request>::Reply(RequestId(300), outcome));
    }
}

fn bytes(text: &str) -> ByteBuf {
    ByteBuf::from(text)
}

fn at(offset: u64) -> ExecutorAddr {
    ExecutorAddr(0x7f00_0000_0000 + offset)
}

fn prepare() -> Prepare {
    let place = |segment| Place { segment, offset: 24 };
    let pointer = |offset, base| Pointer { offset, base };
    let query = |block, access| TlsQuery { block, offset: 4, access };
    Prepare {
        libraries: vec![SharedLibrary { path: bytes("/lib/libz.so"), soname: Some(bytes("z.1")) }],
        symbols: vec![
            SymbolQuery { name: bytes("stdout"), near: true, fallback: None },
            SymbolQuery { name: bytes("one"), near: false, fallback: Some(place(Segment::Data)) },
        ],
        segments: Segments::from_fn(|segment| Extent { size: 200 + segment as u64, align: 16 }),
        near: vec![at(1)],
        tls_image: Some(TlsImage {
            extent: Extent { size: 32, align: 8 },
            bytes: bytes("initial"),
            pointers: vec![
                pointer(0, PointerBase::Place(place(Segment::Code))),
                pointer(8, PointerBase::Place(place(Segment::ReadOnly))),
                pointer(16, PointerBase::Symbol(1)),
            ],
        }),
        tls_queries: vec![
            query(TlsBlock::Own, TlsAccess::Static),
            query(TlsBlock::Earlier(AllocationId(6)), TlsAccess::Descriptor),
            query(TlsBlock::Host(bytes("errno")), TlsAccess::Dynamic),
        ],
    }
}

fn commit() -> Commit {
    Commit {
        allocation: AllocationId(7),
        module: ModuleId(3),
        uses: vec![ModuleId(1), ModuleId(2)],
        contents: Segments::from_fn(|segment| bytes(&format!("{segment:?}"))),
        actions: vec![
            Action::DebugObject { bytes: bytes("debug"), auto_register: AutoRegister::Off },
            Action::UnwindTable(at(2)..at(3)),
            Action::ExitHandlers(at(4)),
            Action::Interpose(vec![(bytes("_Znwm"), at(5))]),
        ],
    }
}

fn requests(golden: &mut Golden) {
    golden.request("prepare", Request::Prepare(prepare()));
    golden.request("commit", Request::Commit(commit()));
    golden.request("abandon", Request::Abandon(AllocationId(7)));
    let auto_register = AutoRegister::On;
    golden.request("unload", Request::Unload { module: ModuleId(3), auto_register });
    golden.request("flush", Request::Flush);
    golden.request("lookup", Request::Lookup(bytes("puts")));
    golden.request("call", Request::Call { function: at(5), arguments: vec![1, u64::MAX] });
    let startup = Startup {
        arguments: vec![bytes("program"), bytes("-v")],
        indirect_slots: vec![at(6)],
        finalizers: vec![Finalizer { function: at(7), dso_handle: at(8) }],
        initializers: vec![at(9)],
        main: Some(Main { function: at(10), then_exit: true }),
    };
    golden.request("start", Request::Start(startup));
    golden.request("read", Request::Read { address: at(11), length: 12 });
    golden.request("write", Request::Write { address: at(13), bytes: bytes("new") });
    golden.request("compaction", Request::Configure(Setting::Compaction(false)));
    golden.request("perf-map", Request::Configure(Setting::Perf(PerfFormat::Map)));
    golden.request("perf-jitdump", Request::Configure(Setting::Perf(PerfFormat::Jitdump)));
}

fn replies(golden: &mut Golden) {
    let prepared = Prepared {
        allocation: AllocationId(7),
        segments: Segments::from_fn(|segment| at(segment as u64)..at(4096)),
        symbols: vec![Some(at(14)), None],
        tls_answers: vec![Some([1, 2]), None],
        tls_offset: Some(-160),
    };
    golden.reply("done", Ok(Reply::Done));
    golden.reply("prepared", Ok(Reply::Prepared(prepared)));
    golden.reply("registry", Ok(Reply::Registry(Registry { rendezvous: 1, entries: 2, bytes: 3 })));
    golden.reply("address", Ok(Reply::Address(Some(at(15)))));
    golden.reply("value", Ok(Reply::Value(42)));
    golden.reply("bytes", Ok(Reply::Bytes(bytes("read"))));
    golden.reply("fault", Err(Fault("no".into())));
}

fn control(golden: &mut Golden) {
    let flows = [
        ("data", Channel::Stdout, Flow::Data(bytes("out"))),
        ("end", Channel::Stdin, Flow::End),
        ("delivered", Channel::Stderr, Flow::Delivered(300)),
        ("unwanted", Channel::Debug, Flow::Unwanted),
        ("second-debug", Channel::SecondDebug, Flow::End),
        ("requests", Channel::Requests, Flow::Data(bytes("frame"))),
    ];
    for (name, channel, flow) in flows {
        golden.check(&format!("flow-{name}"), Control::Flow(channel, flow));
    }
    let open = Open {
        directory: Some(bytes("/srv")),
        environment: vec![(bytes("TZ"), bytes("UTC"))],
        stdout: Output::Terminal { rows: 24, columns: 132 },
        stderr: Some(Output::Pipe),
    };
    let notices = [
        ("open", Notice::Open(open)),
        ("opened", Notice::Opened),
        ("signal", Notice::Signal(2)),
        ("debug", Notice::Debug),
        ("debugging", Notice::Debugging(Err(Fault("no".into())))),
        ("exited", Notice::Ended(Termination::Exited(7))),
        ("signalled", Notice::Ended(Termination::Signalled(11))),
        ("failed", Notice::Failed(Fault("full".into()))),
    ];
    for (name, notice) in notices {
        golden.check(&format!("notice-{name}"), Control::Notice(notice));
    }
}

#[test]
fn the_messages_that_version_1_introduced_are_pinned() {
    let mut golden = Golden::in_folder("v1");
    let versions = Versions { oldest: 1, newest: 2 };
    golden.check("hello", Hello { versions, triple: "x86_64-linux".into(), page_size: 4096 });
    requests(&mut golden);
    replies(&mut golden);
    control(&mut golden);
    let callback = Callback::LinkLazily { module: ModuleId(3), slot: at(16) };
    golden.check("callback-link-lazily", Message::Request(RequestId(300), callback));
    golden.assert_all_checked();
}

#[test]
fn the_messages_that_version_2_introduced_are_pinned() {
    let mut golden = Golden::in_folder("v2");
    let (module, auto_register) = (ModuleId(3), AutoRegister::Off);
    let arguments = vec![(-1).into(), 1.5f64.into(), 1.5f32.into(), at(2).into()];
    golden.request("invoke", Request::Invoke { function: at(1), arguments });
    golden.reply("returned", Ok(Reply::Returned(returned(42, 0.5f64.to_bits()))));
    let routes = vec![Route { stub: at(3), slot: at(4), function: at(5) }];
    golden.request("route", Request::Route { module, routes });
    golden.request("retire", Request::Retire { module, auto_register });

    let export =
        |site| Export { name: bytes("f"), site, size: 9, is_function: true, is_inline: false };
    let place = Place { segment: Segment::Data, offset: 7 };
    let exports =
        [Site::Place(place), Site::ThreadLocal(8), Site::Address(at(6))].map(export).to_vec();
    golden.request("export", Request::Export(exports.clone()));
    let library_folders = vec![bytes("/opt")];
    let program = Program { exports, library_folders, executable_stack: true, is_compact: false };
    golden.request("prepare-program", Request::PrepareProgram(Prepare::default(), program.into()));
    let preload = vec![bytes("libasan.so.8")];
    let missing = Requirements { preload, static_tls: 4096, tls_align: 128, own_allocator: true };
    golden.reply("unprovided", Ok(Reply::NeedsRestart { reason: "why".into(), missing }));
    let actions =
        vec![Action::Preinitializers(vec![at(7)]), Action::DebugAddresses(vec![(4, 300)])];
    let (allocation, uses, contents) = (AllocationId(2), Vec::new(), Segments::default());
    let commit = Commit { allocation, module, uses, contents, actions };
    golden.request("commit-program", Request::Commit(commit));
    golden.assert_all_checked();
}

#[test]
fn the_messages_that_version_3_introduced_are_pinned() {
    let mut golden = Golden::in_folder("v3");
    let prepare = Prepare { near: vec![Batch::PREVIOUS_MEMORY], ..Prepare::default() };
    let commit = Commit { allocation: Batch::PREVIOUS_ALLOCATION, ..commit() };
    let steps = vec![Request::Prepare(prepare), Request::Commit(commit)];
    golden.request("batch", Request::Batch(Batch { steps, cleanup: vec![Request::Flush] }));
    let steps = vec![Ok(Reply::Value(1)), Err(Fault("no".into()))];
    golden.reply("batch", Ok(Reply::Batch(Replies { steps, cleanup: vec![Ok(Reply::Done)] })));

    golden.request("read-string", Request::ReadString { address: at(1), limit: 300 });
    golden.request("check-writable", Request::CheckWritable { address: at(2), length: 400 });
    golden.request("flush-output", Request::FlushOutput);
    golden.reply("output", Ok(Reply::Output([500, 6])));
    golden.request("interrupt", Request::Interrupt);
    golden.reply("interrupted", Ok(Reply::Interrupted));
    golden.request("symbolize", Request::Symbolize(at(3)));
    let (function, file) = (Some("f".into()), Some("f.c".into()));
    let frame = SourceFrame { function, file, line: Some(7), column: None };
    golden.reply("frames", Ok(Reply::Frames(vec![frame])));
    golden.request("process-id", Request::ProcessId);
    let callback = Callback::Call { name: bytes("show"), bytes: bytes("this") };
    golden.check("callback-call", Message::Request(RequestId(300), callback));
    golden.assert_all_checked();
}

#[test]
fn a_batch_within_a_batch_does_not_decode() {
    let wrap = |request| Request::Batch(Batch::of(vec![request]));
    let decode = |request: &Request| {
        frame::read::<Request>(&mut &frame::encode(request).unwrap()[..], frame::LIMIT)
    };
    assert!(matches!(decode(&wrap(wrap(Request::Flush))), Err(Error::Malformed(_))));
    assert_eq!(decode(&wrap(Request::Flush)).unwrap(), wrap(Request::Flush));
}
