//! One process's JIT code, and when the debugger must be told of it.

use std::collections::HashMap;
use std::rc::Rc;

use jitscope_debug_target::{Address, Client, CodeChange, CodeId, Pid, Signal};
use jitscope_inspect::sources::jit::{CodeEntry, Descriptor};
use jitscope_inspect::sources::perf::{PerfFiles, RecordId};
use jitscope_inspect::{Budget, Memory};
use object::elf::ELFMAG;

use super::catalogue::Catalogue;
use super::entry::{Code, Id};
use super::side_loading::{SideLoaded, module_name};
use super::stacks::Stack;
use super::unreadable::Unreadable;
use super::usage::{HasBreakpoint, InUse, Matches, ShownFrames};
use super::withdrawn::Withdrawn;
use crate::announcer::Notice;
use crate::client::ClientConfig;
use crate::monitor::Change;
use crate::synthetic;

/// After so many entries that could not be merged for one reason, the user is told why.
const NOTICEABLY_MANY: usize = 256;

/// How the program knows a piece of code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// By the address of an entry on an engine's list.
    Listed(Address),
    /// By a record in a perf map or jitdump file.
    Recorded(RecordId),
    OnGpu(CodeId),
}

/// How much a plan may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Merged entries stay as they are, so that there is as little as possible to tell.
    Arrivals,
    /// Those that have no breakpoint may be replaced.
    Unused,
    Everything,
}

#[derive(Clone)]
pub(crate) struct Merged {
    client: Rc<ClientConfig>,
    catalogue: Catalogue,
    ids: HashMap<Key, Id>,
    next_id: Id,
    latest_entry: Address,
    matches: Matches,
    shown: ShownFrames,
    side_loaded: SideLoaded,
    unreadable: Unreadable,
    withdrawn: Withdrawn,
    /// Whether the debugger must be told before the program runs on.
    is_urgent: bool,
    /// gdb disables a breakpoint whose code has gone when it next reads an entry. So it hears of such
    /// a departure last, and of the next entry just when the engine makes one.
    parting: Vec<Id>,
    has_parted: bool,
    /// How many images have been passed on one by one for want of a filter that could judge them.
    unjudged: usize,
}

impl Merged {
    pub(crate) fn new(client: Rc<ClientConfig>) -> Self {
        Self {
            catalogue: Catalogue::default(),
            ids: HashMap::new(),
            next_id: Id(0),
            latest_entry: Address::NULL,
            matches: Matches::new(client.client),
            shown: ShownFrames::default(),
            side_loaded: SideLoaded::default(),
            unreadable: Unreadable::default(),
            withdrawn: Withdrawn::default(),
            is_urgent: false,
            parting: Vec::new(),
            has_parted: false,
            unjudged: 0,
            client,
        }
    }

    /// A debugger that follows a fork keeps what it knew, so the child has the same entries.
    pub(crate) fn fork(&self) -> Self {
        let mut child = self.clone();
        // The child has perf files of its own, which number their records anew.
        let records = child.ids.extract_if(|key, _| matches!(key, Key::Recorded(_)));
        records.for_each(|(_, id)| child.catalogue.unlist(id));
        child
    }

    /// Copies a new image while the thread that registered it is stopped, and so it is whole.
    pub(crate) fn take(
        &mut self,
        memory: &dyn Memory,
        change: Change,
        has_breakpoint: HasBreakpoint,
    ) {
        self.follow_breakpoints();
        match change {
            Change::Added(address, entry) => self.add_entry(memory, address, entry, false),
            Change::Repeated(address, entry) => self.add_entry(memory, address, entry, true),
            Change::Removed(address) => {
                self.unreadable.forget(address);
                if let Some(image) = self.image(Key::Listed(address)).cloned() {
                    self.withdrawn.keep(memory, &image, self.latest_entry == address);
                }
                self.remove(Key::Listed(address), has_breakpoint);
            }
            Change::Unlisted(address) => {
                self.ids.get(&Key::Listed(address)).inspect(|&&id| self.catalogue.unlist(id));
            }
        }
    }

    /// GPU code is never merged, since a lane's frames are on no stack that can be searched.
    pub(crate) fn take_gpu_code(&mut self, change: CodeChange, has_breakpoint: HasBreakpoint) {
        self.follow_breakpoints();
        match change {
            CodeChange::Loaded(code, image) => {
                let image: Rc<[u8]> = image.into();
                let id = self.add(Key::OnGpu(code), Code::Image(Rc::clone(&image)));
                self.catalogue.keep_apart(id);
                self.is_urgent |= self.matches.add(id, image);
            }
            CodeChange::Unloaded(code) => self.remove(Key::OnGpu(code), has_breakpoint),
        }
    }

    fn image(&self, key: Key) -> Option<&Rc<[u8]>> {
        self.matches.image(*self.ids.get(&key)?)
    }

    fn add_entry(
        &mut self,
        memory: &dyn Memory,
        address: Address,
        entry: CodeEntry,
        is_repeat: bool,
    ) {
        let image: Rc<[u8]> = match memory.copy(entry.image, entry.size, &mut Budget::default()) {
            Ok(image) => image.into(),
            Err(_) if is_repeat => return,
            Err(error) => return self.client.warn(&format!("JIT entry {address}: {error}")),
        };
        let is_known = is_repeat && self.image(Key::Listed(address)) == Some(&image);
        if !is_known && !self.unreadable.hold(&self.client, address, &image) {
            self.add_image(address, image);
        }
    }

    fn add_image(&mut self, address: Address, image: Rc<[u8]>) {
        self.latest_entry = address;
        self.withdrawn.replace_by(&image);
        let id = self.add(Key::Listed(address), Code::Image(Rc::clone(&image)));
        // Only a plug-in can read another format, and it may follow pointers that will not last.
        let is_foreign = !image.starts_with(&ELFMAG) || self.client.has_reader.get();
        let doubt = self.matches.filter().and_then(|filter| filter.doubt());
        self.unjudged += usize::from(doubt.is_some());
        if let Some(doubt) = doubt.filter(|_| self.unjudged == NOTICEABLY_MANY) {
            self.client.warn(&format!("JIT entries are not being merged, because {doubt}"));
        }
        let is_doubtful = is_foreign || doubt.is_some();
        if self.matches.add(id, image) || is_doubtful {
            self.catalogue.keep_apart(id);
            self.is_urgent = true;
        }
    }

    fn add(&mut self, key: Key, code: Code) -> Id {
        self.part();
        self.is_urgent |= std::mem::take(&mut self.has_parted);
        self.enrol(key, code)
    }

    fn enrol(&mut self, key: Key, code: Code) -> Id {
        let id = self.next_id.advance();
        if let Some(earlier) = self.ids.insert(key, id) {
            self.catalogue.unlist(earlier);
        }
        self.catalogue.add(id, code);
        id
    }

    fn remove(&mut self, key: Key, has_breakpoint: HasBreakpoint) {
        let Some(id) = self.ids.remove(&key) else { return };
        // Where an image that could not be adopted lies is not known. A record that was
        // not admitted was never shown.
        let is_opaque = matches!(key, Key::Listed(_));
        let member = self.catalogue.member(id);
        let holds_breakpoint = !self.catalogue.is_waiting(id)
            && (self.matches.contains(id)
                || member.map_or(is_opaque, |it| it.ranges().any(has_breakpoint)));
        let is_doubtful = self.matches.filter().is_some_and(|filter| filter.doubt().is_some());
        self.is_urgent |= holds_breakpoint || is_doubtful;
        if holds_breakpoint && self.client.client == Client::Gdb {
            self.catalogue.keep_apart(id);
            self.parting.push(id);
        } else {
            self.matches.remove(id);
            self.catalogue.remove(id);
        }
    }

    fn part(&mut self) {
        for id in self.parting.drain(..) {
            self.matches.remove(id);
            self.catalogue.remove(id);
            self.has_parted = true;
        }
    }

    /// Takes in what the perf files have gained.
    pub(crate) fn read_perf_files(&mut self, files: &mut PerfFiles, has_breakpoint: HasBreakpoint) {
        let changes = files.changes();
        changes.warnings.iter().for_each(|text| self.client.warn(text));
        for record in changes.removed {
            self.remove(Key::Recorded(record), has_breakpoint);
        }
        self.follow_breakpoints();
        for (record, object) in changes.added {
            let is_match = self.matches.could_match(&object);
            let id = self.add(Key::Recorded(record), Code::Record(object.into()));
            if is_match {
                self.catalogue.keep_apart(id);
                self.is_urgent = true;
            }
        }
        // Most are described already, and then the debugger hears nothing.
        for (record, object) in changes.nameless {
            self.enrol(Key::Recorded(record), Code::Nameless(object.into()));
        }
    }

    /// Shows again the unregistered code in which threads have frames, for as long as it lasts.
    pub(crate) fn show_withdrawn(
        &mut self,
        memory: &dyn Memory,
        stacks: &[Stack],
        signal: Option<Signal>,
    ) {
        self.withdrawn
            .take_overwritten(memory)
            .into_iter()
            .for_each(|id| self.catalogue.remove(id));
        // The debugger has yet to hear that they have gone.
        for stack in stacks.iter().filter(|_| self.parting.is_empty()) {
            while let Some(section) = self.withdrawn.take_running(memory, stack, signal) {
                let id = self.next_id.advance();
                self.catalogue.add(id, Code::Image(Rc::clone(&section.image)));
                self.catalogue.keep_apart(id);
                self.catalogue.unlist(id);
                self.withdrawn.show(id, section);
            }
        }
    }

    /// Has gdb read an entry before the program runs on, and so look at its breakpoints again.
    pub(crate) fn announce_nothing(&mut self) {
        self.catalogue.list.add_empty();
        self.is_urgent = true;
    }

    /// Judges the images again if the breakpoints have changed.
    fn follow_breakpoints(&mut self) {
        if !self.matches.set_filter(self.client.filter()) {
            return;
        }
        // lldb finds one nearest line in each module, so there its code must be apart before it runs.
        let is_lldb = self.client.client == Client::Lldb;
        for id in self.matches.ids() {
            if is_lldb || self.catalogue.is_waiting(id) {
                self.catalogue.keep_apart(id);
                self.is_urgent |= self.catalogue.has_news();
            }
        }
    }

    /// Whether the debugger's view is behind.
    pub(crate) fn has_news(&self) -> bool {
        self.catalogue.has_news() || !self.parting.is_empty()
    }

    pub(crate) fn has_had_code(&self) -> bool {
        self.next_id > Id(0)
    }

    pub(crate) fn has_arrivals(&self) -> bool {
        self.catalogue.has_arrivals()
    }

    /// Whether it matters where threads have frames.
    pub(crate) fn wants_stacks(&self) -> bool {
        self.catalogue.is_merging() || !self.withdrawn.is_empty()
    }

    /// Whether the debugger must be told what is new before the program runs on. `can_wait` says
    /// whether there will be a chance to tell it before the user looks.
    pub(crate) fn is_urgent(&mut self, can_wait: impl FnOnce() -> bool) -> bool {
        self.follow_breakpoints();
        let is_sure = self.matches.filter().is_some_and(|filter| filter.doubt().is_none());
        self.is_urgent &= self.has_news();
        self.has_news() && (self.is_urgent || !is_sure || !can_wait())
    }

    /// The debugger is hearing some of what is new, and so is to hear all of it.
    pub(crate) fn announcing(&mut self) {
        self.is_urgent |= self.has_news();
    }

    /// Returns how many notices the debugger is owed.
    pub(crate) fn plan(
        &mut self,
        scope: Scope,
        stacks: &[Stack],
        has_breakpoint: HasBreakpoint,
    ) -> usize {
        self.follow_breakpoints();
        // While they have no breakpoint, they can still be swapped for entries that lldb itself unloads.
        if scope == Scope::Everything {
            self.side_loaded.entries().for_each(|entry| self.catalogue.replace(entry));
        }
        self.plan_once(scope, stacks, has_breakpoint);
        if !self.parting.is_empty() {
            self.part();
            self.plan_once(scope, &[], has_breakpoint);
        }
        if let Some(script) = &self.client.script {
            self.side_loaded.unload(&mut self.catalogue.list, script);
        }
        self.owed()
    }

    fn plan_once(&mut self, scope: Scope, stacks: &[Stack], has_breakpoint: HasBreakpoint) {
        // Unloading a file by the script has lldb send packets, while the server waits for the script.
        let can_unload = &|entry| scope == Scope::Everything && !self.side_loaded.contains(entry);
        let usage = InUse {
            client: &self.client,
            matches: &self.matches,
            shown: &self.shown,
            stacks,
            has_breakpoint,
            can_unload,
        };
        let may_rearrange =
            scope != Scope::Arrivals && !self.has_parted && !self.client.state().holds_symbols;
        if let Some(address) = self.catalogue.plan(&usage, may_rearrange) {
            self.client.warn(&format!(
                "the JIT code at {address} may be shown under the names of the code that it has replaced, \
                 until the debugger has finished with their neighbours"
            ));
        }
        if let (Some(script), Client::Lldb) = (&self.client.script, self.client.client) {
            self.catalogue
                .list
                .replaced()
                .iter()
                .for_each(|&entry| script.retain(&module_name(entry)));
        }
        self.catalogue.list.commit(self.client.client);
    }

    pub(crate) fn owed(&self) -> usize {
        self.catalogue.list.notices.len()
    }

    /// Has lldb's script carry out a plan, if it can.
    pub(crate) fn side_load(&mut self, pid: Pid, stacks: &[Stack], has_breakpoint: HasBreakpoint) {
        stacks.iter().for_each(|stack| _ = self.catalogue.keep_frames_apart(stack));
        if let Some(script) = self.client.script.clone()
            && self.has_news()
            && script.can_load()
        {
            self.plan(Scope::Unused, stacks, has_breakpoint);
            self.side_loaded.load(&mut self.catalogue.list, &script, pid);
        }
    }

    /// The user is being shown a thread's frames.
    pub(crate) fn show_frames(&mut self, stack: Stack) {
        let entries = self.catalogue.keep_frames_apart(&stack);
        self.shown.set(stack, entries);
    }

    /// A descriptor that heads the whole list, for a debugger that is about to walk it.
    pub(crate) fn whole_list(
        &mut self,
        stacks: &[Stack],
        has_breakpoint: HasBreakpoint,
    ) -> Vec<u8> {
        for (address, image) in self.unreadable.release(&self.client) {
            self.add_image(address, image);
        }
        self.plan(Scope::Arrivals, stacks, has_breakpoint);
        let list = &mut self.catalogue.list;
        list.notices.retain(
            |notice| !matches!(notice, Notice::Register(it) if list.entries.contains_key(it)),
        );
        Descriptor::at_rest(list.first()).encode()
    }

    /// The descriptor for a debugger that is at a rendezvous. It has read the last entry by now.
    pub(crate) fn next_notice(&mut self) -> Descriptor {
        let list = &mut self.catalogue.list;
        let (action, relevant) = Notice::fields(list.notices.pop_front());
        Descriptor { action, relevant, first: list.first() }
    }

    /// Reads [synthetic] memory, and returns how many bytes that was.
    pub(crate) fn read(&self, address: Address, into: &mut [u8]) -> usize {
        if address < synthetic::ENTRIES {
            synthetic::read(address, into)
        } else {
            self.catalogue.list.read(address, into)
        }
    }

    /// How many bytes there are from `address` to the end of its entry.
    pub(crate) fn rest_of_entry(&self, address: Address) -> usize {
        self.catalogue.list.rest_of_entry(address)
    }

    /// Whether code that the debugger has yet to hear of may lie where it believes other code to be.
    pub(crate) fn is_stale(&self, address: Address) -> bool {
        self.catalogue.has_arrivals() && self.catalogue.is_stale(address)
    }

    pub(crate) fn is_live(&self, address: Address) -> bool {
        self.catalogue.is_live(address)
    }

    /// The debugger has read all that it was told of.
    pub(crate) fn settle(&mut self) {
        self.is_urgent &= self.has_news();
        self.catalogue.list.sweep();
    }
}
