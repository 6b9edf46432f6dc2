//! The plug-in for AMD's ROCm.
//!
//! The runtime keeps a list of its code objects, and calls an empty function around each change.
//! That function has no exported name, and its address may not be in `_amdgpu_r_debug` until
//! `hsa_init` has run. `hsa_shut_down` empties the list without calling it.

use std::collections::BTreeMap;

use jitscope_inspect::Budget;
use jitscope_inspect::process::list;
use jitscope_inspect::process::r_debug::RDebug;
use jitscope_inspect::sources::rocm::{LinkMap, R_DEBUG};

use super::plugin::{Call, NativeProgram, Plugin};
use super::state::{Accelerator, LoadId};
use jitscope_debug_target::Address;

const NAME: &str = "rocm";
const INIT: &str = "hsa_init";
const SHUT_DOWN: &str = "hsa_shut_down";

#[derive(Clone, Default)]
pub(super) struct Rocm {
    /// Calls of `hsa_init` that `hsa_shut_down` has yet to undo.
    users: u32,
    functions: Vec<Address>,
    /// By the address of the list's entry.
    loaded: BTreeMap<Address, LoadId>,
}

impl Rocm {
    fn read_list(&mut self, native: &NativeProgram, accelerator: &Accelerator) {
        // A program that refers to the variable has a copy of it, which is then the one in use.
        let heads =
            native.files.symbols(R_DEBUG).map(|address| RDebug::read(native.program, address));
        let heads: Vec<_> = heads.flatten().collect();
        // The pointer may not be relocated yet, and a breakpoint at a wild address would do harm.
        let in_runtime =
            |&at: &Address| native.files.at(at).is_some_and(|it| it.symbol(INIT).is_some());
        self.functions = heads.iter().map(|head| head.function).filter(in_runtime).collect();
        if heads.iter().any(|head| !head.consistent) {
            return;
        }

        let walks = heads.iter().map(|head| list::walk::<LinkMap>(native.program, head.first));
        let entries: Vec<_> = walks.flat_map(|walk| walk.entries).collect();
        let mut gone = std::mem::take(&mut self.loaded);
        self.loaded =
            entries.iter().filter_map(|(address, _)| gone.remove_entry(address)).collect();
        let mut gone: Vec<_> = gone.into_values().collect();
        gone.sort();
        gone.into_iter().for_each(|id| accelerator.unload(id));
        for (address, entry) in entries {
            // Copied now, because a program may free its buffer as soon as the load is done.
            let load =
                || accelerator.load(NAME, entry.source(native.program, &mut Budget::default()));
            self.loaded.entry(address).or_insert_with(load);
        }
    }
}

impl Plugin for Rocm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn functions(&self) -> &'static [&'static str] {
        &[INIT, SHUT_DOWN]
    }

    fn variables(&self) -> &'static [&'static str] {
        &[R_DEBUG]
    }

    fn addresses(&self) -> Vec<Address> {
        self.functions.clone()
    }

    fn files_changed(&mut self, native: &NativeProgram, accelerator: &Accelerator) {
        self.read_list(native, accelerator);
        if native.files.symbols(R_DEBUG).next().is_none() {
            self.users = 0;
            accelerator.stop(NAME);
        }
    }

    fn returned(
        &mut self,
        native: &NativeProgram,
        accelerator: &Accelerator,
        call: Call,
        result: u64,
    ) {
        if result as u32 != 0 {
            return;
        }
        if call.function == INIT {
            self.users += 1;
            accelerator.start(NAME);
        } else {
            // After attaching, some of the users are unknown.
            self.users = self.users.saturating_sub(1);
        }
        self.read_list(native, accelerator);
        if self.users == 0 && self.loaded.is_empty() {
            accelerator.stop(NAME);
        }
    }

    fn reached(&mut self, native: &NativeProgram, accelerator: &Accelerator) {
        self.read_list(native, accelerator);
    }

    fn fork(&self) -> Box<dyn Plugin> {
        Box::new(self.clone())
    }
}
