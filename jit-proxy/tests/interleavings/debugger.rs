//! A debugger in non-stop mode, which knows only what it has read through the proxy.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use jitscope_debug_object::{Elf, Symbolizer};
use jitscope_debug_target::{
    Action, Actions, Address, Breakpoint, Client, Log, Motion, NO_PROCESS, Target, ThreadId,
};
use jitscope_inspect::sources::jit;
use jitscope_jit_proxy::script::Script;
use jitscope_jit_proxy::{ClientConfig, JitMode, JitProxy};
use serde_json::json;

use crate::engine::{Function, Library};

pub struct Debugger<'a> {
    library: &'a Library,
    pub proxy: JitProxy,
    script: Rc<Script>,
    connection: UnixStream,
    entries: BTreeMap<Address, Vec<Function>>,
    /// The functions that the user has asked to stop in.
    pub pending: BTreeSet<String>,
    pub inserted: BTreeSet<Address>,
    /// The most functions that it has read at one rendezvous.
    pub largest_entry: usize,
}

impl<'a> Debugger<'a> {
    pub fn connect(library: &'a Library, target: Box<dyn Target>, mode: JitMode) -> Self {
        let (connection, other_end) = UnixStream::pair().unwrap();
        let script = Rc::new(Script::new(other_end));
        let mut proxy = JitProxy::new(target);
        let log = Rc::new(Log::new(Box::new(|line| panic!("{line}"))));
        let config = ClientConfig {
            client: Client::Gdb,
            mode,
            script: Some(Rc::clone(&script)),
            connect_url: None,
            log,
            has_reader: false.into(),
        };
        proxy.serve(config);
        let (entries, pending, inserted) = Default::default();
        Self { library, proxy, script, connection, entries, pending, inserted, largest_entry: 0 }
    }

    /// Its first look at the process, whose list is empty.
    pub fn attach(&mut self) {
        let rendezvous = Breakpoint::Software(self.library.rendezvous);
        self.proxy.insert(NO_PROCESS, rendezvous, Actions::default()).unwrap();
        assert_eq!(self.words(self.library.descriptor), [1, 0, 0]);
        self.tell_script();
    }

    pub fn toggle_breakpoint(&mut self, name: String) {
        if !self.pending.remove(&name) {
            self.pending.insert(name);
        }
        self.set_breakpoints();
        self.tell_script();
    }

    fn tell_script(&mut self) {
        writeln!(self.connection, "{}", json!({"breakpoints": {"functions": self.pending}}))
            .unwrap();
        self.script.receive();
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.entries.values().flatten()
    }

    fn set_breakpoints(&mut self) {
        let matching = self.functions().filter(|function| self.pending.contains(&function.name));
        let needed: BTreeSet<_> = matching.map(|function| function.address).collect();
        for &address in self.inserted.difference(&needed) {
            self.proxy.remove(NO_PROCESS, Breakpoint::Software(address)).unwrap();
        }
        for &address in needed.difference(&self.inserted) {
            self.proxy
                .insert(NO_PROCESS, Breakpoint::Software(address), Actions::default())
                .unwrap();
        }
        self.inserted = needed;
    }

    pub fn read_descriptor(&mut self) -> jit::Action {
        let [head, entry, _] = self.words(self.library.descriptor);
        let action = [jit::Action::None, jit::Action::Register, jit::Action::Unregister]
            [(head >> 32) as usize];
        if action == jit::Action::Register {
            let [_, _, image, size] = self.words(Address(entry));
            let (bytes, empty) = (self.bytes(Address(image), size as usize), Elf::empty());
            let image = if bytes == empty.bytes() { empty } else { Elf::parse(bytes).unwrap() };
            let functions = Symbolizer::new(&image).functions().into_iter();
            let functions: Vec<_> =
                functions.map(|it| Function { address: it.range.start, name: it.name }).collect();
            self.largest_entry = self.largest_entry.max(functions.len());
            assert!(
                self.entries.insert(Address(entry), functions).is_none(),
                "an entry came twice"
            );
        } else if action == jit::Action::Unregister {
            assert!(self.entries.remove(&Address(entry)).is_some(), "an unknown entry went");
        }
        self.set_breakpoints();
        action
    }

    pub fn pc(&mut self, thread: ThreadId) -> Address {
        let number = self.proxy.cpu(thread.into()).pc;
        <dyn Target>::pointer(&mut self.proxy, thread, number).unwrap()
    }

    pub fn resume(&mut self, thread: ThreadId, motion: Motion) {
        self.apply(thread, &Action::Run(motion, None));
    }

    pub fn apply(&mut self, thread: ThreadId, action: &Action) {
        self.proxy.resume(&mut |it| (it == thread).then(|| action.clone())).unwrap();
    }

    fn bytes(&mut self, address: Address, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        assert_eq!(self.proxy.read(ThreadId::leader_of(NO_PROCESS), address, &mut bytes), length);
        bytes
    }

    fn words<const N: usize>(&mut self, address: Address) -> [u64; N] {
        let bytes = self.bytes(address, 8 * N);
        std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
    }
}
