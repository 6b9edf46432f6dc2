//! LLDB's packet that lists code objects, which it may send on either connection.

use std::collections::BTreeMap;

use jitscope_inspect::sources::rocm::Uri;
use jitscope_inspect::sources::{Origin, Stored};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::state::{Accelerator, CodeObject, LoadId};
use super::vendors;

pub(super) const LIBRARY_INFO: &[u8] = b"jAcceleratorPluginGetDynamicLoaderLibraryInfo:";

#[derive(Deserialize)]
struct LibraryQuery {
    #[serde(default)]
    plugin_name: String,
    full: bool,
}

pub(super) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    serde_json::from_slice(text).map_err(|error| format!("malformed request: {error}"))
}

pub(super) fn no_plugin(name: &str) -> String {
    format!("there is no accelerator plug-in called {name:?}")
}

/// The code objects that one connection has been told of.
#[derive(Default)]
pub(super) struct KnownObjects(BTreeMap<LoadId, (&'static str, Value)>);

impl KnownObjects {
    /// Every code object, or the loads and unloads since the last answer.
    pub(super) fn answer(
        &mut self,
        text: &[u8],
        accelerator: &Accelerator,
    ) -> Result<Value, String> {
        let LibraryQuery { plugin_name, full } = parse(text)?;
        let is_meant = |name: &str| plugin_name.is_empty() || plugin_name == name;
        if !vendors::all().iter().any(|plugin| is_meant(plugin.name())) {
            return Err(no_plugin(&plugin_name));
        }
        let mut told: BTreeMap<_, _> =
            self.0.extract_if(.., |_, (name, _)| is_meant(name)).collect();
        let mut loads = Vec::new();
        for object in accelerator.loaded().iter().filter(|object| is_meant(object.plugin)) {
            let info = library_info(object);
            if told.remove(&object.id).is_none() || full {
                loads.push(info.clone());
            }
            self.0.insert(object.id, (object.plugin, info));
        }
        let unloads = told.into_values().filter(|_| !full).map(|(_, mut info)| {
            info["load"] = false.into();
            info
        });
        Ok(json!({"library_infos": unloads.chain(loads).collect::<Vec<_>>()}))
    }
}

fn library_info(object: &CodeObject) -> Value {
    let source = &object.source;
    let mut info =
        json!({"pathname": source.origin.to_string(), "load": true, "loaded_sections": []});
    if let Some(bias) = source.bias {
        info["load_address"] = bias.0.into();
    }
    let size = source.bytes.as_ref().map_or(0, Stored::size);
    let place = match &source.origin {
        Origin::Rocm { uri } => Uri::parse(uri.as_bytes()).ok(),
        &Origin::Cuda { address, .. } => Some(Uri::Memory { address, size }),
        _ => None,
    };
    match place {
        Some(Uri::File { path, offset, .. }) => {
            info["pathname"] = path.to_string_lossy().into();
            (info["file_offset"], info["file_size"]) = (offset.into(), size.into());
        }
        Some(Uri::Memory { address, size }) => {
            info["native_memory_address"] = address.0.into();
            info["native_memory_size"] = size.into();
        }
        None => {}
    }
    info
}
