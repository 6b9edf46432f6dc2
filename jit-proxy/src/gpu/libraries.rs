//! Code objects as a debugger's shared libraries.
//!
//! A debugger wants a file for each library, and one that it can make sense of. So each image is
//! [rewritten for the host](to_host_library) into a private folder, which goes with the connection.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fs, io};

use jitscope_gpu::code_object::to_host_library;
use jitscope_inspect::sources::{Image, Kind};
use jitscope_inspect::{Budget, ReadError};
use tempfile::TempDir;

use super::state::{CodeObject, LoadId};
use jitscope_debug_target::symbol_file::private_folder;
use jitscope_debug_target::{Address, Library};

/// CUDA does not say where it puts a cubin, so the libraries are set this far apart instead.
const NOMINAL_SPACING: u64 = 1 << 32;

pub(super) struct Libraries {
    folder: TempDir,
    libraries: BTreeMap<LoadId, Vec<Library>>,
    last_number: u64,
}

impl Libraries {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { folder: private_folder()?, libraries: BTreeMap::new(), last_number: 0 })
    }

    /// Whether the last [`Self::list`] was of these.
    pub(super) fn are(&self, loaded: &[Arc<CodeObject>]) -> bool {
        loaded.iter().map(|object| &object.id).eq(self.libraries.keys())
    }

    pub(super) fn list(&mut self, loaded: &[Arc<CodeObject>]) -> Vec<Library> {
        let mut earlier = std::mem::take(&mut self.libraries);
        for object in loaded {
            let libraries = earlier.remove(&object.id).unwrap_or_else(|| self.write_all(object));
            self.libraries.insert(object.id, libraries);
        }
        for unloaded in earlier.into_values().flatten() {
            // If this fails, the file goes with the folder.
            let _ = fs::remove_file(unloaded.name);
        }
        self.libraries.values().flatten().cloned().collect()
    }

    fn write_all(&mut self, object: &CodeObject) -> Vec<Library> {
        let images = object.findings().images.iter().filter(|image| image.kind != Kind::Ptx);
        let written = images.filter_map(|image| {
            self.write(image).inspect_err(|fault| tracing::warn!("{}: {fault}", image.origin)).ok()
        });
        written.collect()
    }

    fn write(&mut self, image: &Image) -> Result<Library, ReadError> {
        let library = to_host_library(&image.bytes()?, &mut Budget::default())?;
        self.last_number += 1;
        let number = self.last_number;
        let gpu = image.contents.gpu.as_deref().unwrap_or("gpu");
        let path = self.folder.path().join(format!("{number}-{gpu}.{}", image.extension()));
        fs::write(&path, library.bytes)?;
        let bias = image.bias.unwrap_or(Address(number * NOMINAL_SPACING));
        Ok(Library {
            name: path,
            link_map: Address(number),
            bias: bias.0,
            dynamic: bias + library.dynamic,
            namespace: Address::NULL,
        })
    }
}
