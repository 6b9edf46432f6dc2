//! The plug-in for NVIDIA's CUDA.
//!
//! The driver keeps no list that a debugger can read, so images are caught as the program hands them
//! over, and are dropped when it gives back their handle. Where they lie on the GPU stays unknown.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use jitscope_gpu::container::{self, Store};
use jitscope_inspect::process::{FileMapping, Program};
use jitscope_inspect::sources::{Origin, Source, Stored};
use jitscope_inspect::{Budget, Memory, ReadError, read_whole};

use super::plugin::{Call, NativeProgram, Plugin};
use super::state::{Accelerator, LoadId};
use jitscope_debug_target::Address;

const NAME: &str = "cuda";

/// `handle = register(wrapper)`, which nvcc's start-up code calls in the runtime.
const REGISTER: &str = "__cudaRegisterFatBinary";
const UNREGISTER: &str = "__cudaUnregisterFatBinary";
/// The driver's functions are `status = load(&handle, image or path, ...)` and `unload(handle)`.
const FUNCTIONS: [&str; 10] = [
    REGISTER,
    UNREGISTER,
    "cuLibraryLoadData",
    "cuLibraryLoadFromFile",
    "cuLibraryUnload",
    "cuModuleLoad",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary",
    "cuModuleUnload",
];

/// The start of `{u32 magic, u32 version, fatbin pointer}`.
const WRAPPER_MAGIC: u32 = 0x4662_43b1;

#[derive(Clone)]
struct Module {
    handle: u64,
    /// Where the fatbin is, if the runtime has it.
    registered: Option<Address>,
    id: LoadId,
}

#[derive(Clone, Default)]
pub(super) struct Cuda {
    modules: Vec<Module>,
    /// A library registers its many fatbins one after the other.
    last_file: Option<(FileMapping, Arc<Store<File>>)>,
}

impl Cuda {
    /// Finds a fatbin that a compiler has put in one of the program's files. Those can be gigabytes.
    fn in_file(&mut self, native: &NativeProgram, address: Address) -> Option<Stored> {
        native.files.at(address)?;
        if self.last_file.as_ref().is_none_or(|(mapping, _)| !mapping.range.contains(&address)) {
            let mappings = native.program.mappings_through(address).ok()?;
            let mapping = mappings.into_iter().find(|it| it.range.contains(&address))?;
            let file = native.program.open_mapped(&mapping).ok()?;
            self.last_file = Some((mapping, Arc::new(Store::new(file))));
        }
        let (mapping, file) = self.last_file.as_ref()?;
        let span = container::fatbin_at(file, mapping.offset_of(address)?)?;
        Some(Stored::InFile(Arc::clone(file), span))
    }

    fn unload(&mut self, accelerator: &Accelerator, which: impl Fn(&Module) -> bool) {
        for module in self.modules.extract_if(.., |module| which(module)) {
            accelerator.unload(module.id);
        }
    }

    fn load(&mut self, native: &NativeProgram, accelerator: &Accelerator, call: Call, handle: u64) {
        let (memory, budget) = (native.program as &dyn Memory, &mut Budget::default());
        let is_registration = call.function == REGISTER;
        let argument = Address(call.arguments[usize::from(!is_registration)]);
        let address = match memory.words(argument) {
            Ok([head, fatbin]) if head as u32 == WRAPPER_MAGIC => Address(fatbin),
            _ => argument,
        };
        // The runtime passes its fatbins on to the driver.
        if self.modules.iter().any(|module| module.registered == Some(address)) {
            return;
        }
        let (origin, bytes) = match call.function {
            "cuModuleLoad" | "cuLibraryLoadFromFile" => read_file(native.program, argument, budget),
            function => {
                let in_file =
                    (address != argument).then(|| self.in_file(native, address)).flatten();
                let copy = || container::copy(memory, address, budget).map(Stored::Copied);
                (Origin::Cuda { function, address }, in_file.map_or_else(copy, Ok))
            }
        };
        // A handle is known already if one of these functions called another, or if its earlier
        // module went with its context, unseen.
        let earlier = self.modules.iter().find(|module| module.handle == handle);
        let earlier = earlier.and_then(|module| accelerator.object(module.id));
        if earlier.is_some_and(|it| it.source.bytes.as_ref().ok() == bytes.as_ref().ok()) {
            return;
        }
        self.unload(accelerator, |module| module.handle == handle);
        let id = accelerator.load(NAME, Source { origin, bias: None, bytes });
        self.modules.push(Module { handle, registered: is_registration.then_some(address), id });
    }
}

fn read_file(
    program: &dyn Program,
    path: Address,
    budget: &mut Budget,
) -> (Origin, Result<Stored, ReadError>) {
    let path = (program as &dyn Memory).c_string(path, budget).unwrap_or_default();
    let path = Path::new(OsStr::from_bytes(&path));
    let bytes = program.open(path).map_err(ReadError::from).and_then(|it| read_whole(&it, budget));
    (Origin::File { file: path.display().to_string(), section: None }, bytes.map(Stored::Copied))
}

impl Plugin for Cuda {
    fn name(&self) -> &'static str {
        NAME
    }

    fn functions(&self) -> &'static [&'static str] {
        &FUNCTIONS
    }

    fn files_changed(&mut self, native: &NativeProgram, accelerator: &Accelerator) {
        self.last_file = None;
        if FUNCTIONS.iter().all(|name| native.files.symbols(name).next().is_none()) {
            self.unload(accelerator, |_| true);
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
        let first = call.arguments[0];
        match call.function {
            REGISTER => self.load(native, accelerator, call, result),
            UNREGISTER => self.unload(accelerator, |module| module.handle == first),
            _ if result as u32 != 0 => {}
            "cuModuleUnload" | "cuLibraryUnload" => {
                self.unload(accelerator, |module| module.handle == first);
            }
            _ => {
                if let Ok([handle]) = (native.program as &dyn Memory).words(Address(first)) {
                    self.load(native, accelerator, call, handle);
                }
            }
        }
    }

    fn fork(&self) -> Box<dyn Plugin> {
        Box::new(self.clone())
    }
}
