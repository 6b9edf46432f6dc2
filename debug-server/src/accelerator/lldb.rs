//! LLDB's three accelerator packets.
//!
//! LLDB asks each plug-in for *actions*: breakpoints to set in the native program, and a URL on
//! which to open a second target. It can be given more only in answer to a hit of one of those
//! breakpoints. The server's own probes do the plug-ins' work whatever the client, so LLDB is given
//! copies of them for one purpose: to have it stopped and listening once a code object is loaded.

use std::collections::BTreeMap;

use jitscope_inspect::origin::Origin;
use jitscope_inspect::rocm::Uri;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::plugin::{Plugins, Slot};
use super::state::{Accelerator, CodeObject, LoadId};
use super::targets::Targets;
use crate::ids::{Address, Pid};
use crate::protocol::{Reply, unescape};
use crate::x86_64::TRIPLE;

const INITIALIZE: &[u8] = b"jAcceleratorPluginInitialize";
const BREAKPOINT_HIT: &[u8] = b"jAcceleratorPluginBreakpointHit:";
pub(super) const LIBRARY_INFO: &[u8] = b"jAcceleratorPluginGetDynamicLoaderLibraryInfo:";

/// What LLDB has been told about one inferior.
#[derive(Default)]
pub(super) struct Conversation {
    /// Its breakpoints by address, by their identifiers.
    addresses: BTreeMap<i64, Address>,
    connected: bool,
    told: Told,
}

#[derive(Deserialize)]
struct Hit {
    plugin_name: String,
    breakpoint: Breakpoint,
}

#[derive(Deserialize)]
struct Breakpoint {
    identifier: i64,
}

#[derive(Deserialize)]
struct LibraryQuery {
    #[serde(default)]
    plugin_name: String,
    full: bool,
}

/// The reply to a packet, or `None` if it is not one of the three.
pub(crate) fn answer(
    payload: &[u8],
    plugins: Option<&mut Plugins>,
    targets: &mut Targets,
) -> Option<Reply> {
    if !payload.starts_with(b"jAcceleratorPlugin") {
        return None;
    }
    // LLDB may ask before it has launched anything.
    let mut unused = Plugins::new(Pid(0));
    let Plugins { accelerator, slots, lldb } = plugins.unwrap_or(&mut unused);
    let outcome = if payload == INITIALIZE {
        Ok(slots.iter().map(|slot| lldb.first_actions(slot, accelerator, targets)).collect())
    } else if let Some(text) = payload.strip_prefix(BREAKPOINT_HIT) {
        parse(text).and_then(|hit: Hit| {
            let slot = slots.iter().find(|slot| slot.plugin.name() == hit.plugin_name);
            let slot = slot.ok_or_else(|| no_plugin(&hit.plugin_name))?;
            Ok(lldb.hit(hit.breakpoint.identifier, slot, accelerator, targets))
        })
    } else {
        lldb.told.answer(payload.strip_prefix(LIBRARY_INFO)?, accelerator)
    };
    Some(reply(outcome))
}

pub(super) fn reply(outcome: Result<Value, String>) -> Reply {
    match outcome {
        Ok(value) => Reply::default().binary(value.to_string()),
        Err(message) => Reply::error().text(';').hex(message),
    }
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let text = unescape(text).ok_or("malformed request: it ends in an escape")?;
    serde_json::from_slice(&text).map_err(|error| format!("malformed request: {error}"))
}

fn no_plugin(name: &str) -> String {
    format!("there is no accelerator plug-in called {name:?}")
}

impl Conversation {
    fn first_actions(
        &mut self,
        slot: &Slot,
        accelerator: &Accelerator,
        targets: &mut Targets,
    ) -> Value {
        let by_name = slot.plugin.functions().iter().map(|name| {
            let by_name = json!({"function_name": name});
            json!({"identifier": targets.fresh_identifier(), "by_name": by_name, "symbol_names": []})
        });
        let by_name = by_name.collect();
        self.actions(by_name, slot, accelerator, targets)
    }

    /// Adds to `breakpoints` those by address that LLDB lacks, or has it connect.
    fn actions(
        &mut self,
        mut breakpoints: Vec<Value>,
        slot: &Slot,
        accelerator: &Accelerator,
        targets: &mut Targets,
    ) -> Value {
        let name = slot.plugin.name();
        let is_due = !self.connected && accelerator.loaded().iter().any(|it| it.plugin == name);
        let connect_info = is_due.then(|| targets.invite(accelerator)).flatten().map(|url| {
            json!({"connect_url": url, "platform_name": "host", "triple": TRIPLE, "synchronous": true})
        });
        self.connected |= is_due;
        for address in slot.addresses().into_iter().filter(|_| !self.connected) {
            if self.addresses.values().all(|&known| known != address) {
                let identifier = targets.fresh_identifier();
                self.addresses.insert(identifier, address);
                let by_address = json!({"load_address": address.0});
                breakpoints.push(
                    json!({"identifier": identifier, "by_address": by_address, "symbol_names": []}),
                );
            }
        }
        let mut actions = json!({
            "plugin_name": name,
            "session_name": format!("{name} code objects of process {}", accelerator.pid),
            "identifier": targets.fresh_identifier(),
            "breakpoints": breakpoints,
        });
        if let Some(connect_info) = connect_info {
            actions["connect_info"] = connect_info;
        }
        actions
    }

    fn hit(
        &mut self,
        id: i64,
        slot: &Slot,
        accelerator: &Accelerator,
        targets: &mut Targets,
    ) -> Value {
        let actions = self.actions(Vec::new(), slot, accelerator, targets);
        let is_spent = self.addresses.get(&id).is_some_and(|it| !slot.addresses().contains(it));
        if is_spent {
            self.addresses.remove(&id);
        }
        json!({"disable_bp": is_spent || self.connected, "auto_resume_native": true, "actions": actions})
    }
}

/// The code objects that one connection has been told of.
#[derive(Default)]
pub(super) struct Told(BTreeMap<LoadId, (&'static str, Value)>);

impl Told {
    /// Every code object, or the loads and unloads since the last answer.
    pub(super) fn answer(
        &mut self,
        text: &[u8],
        accelerator: &Accelerator,
    ) -> Result<Value, String> {
        let LibraryQuery { plugin_name, full } = parse(text)?;
        let is_meant = |name: &str| plugin_name.is_empty() || plugin_name == name;
        if !super::all_plugins().iter().any(|plugin| is_meant(plugin.name())) {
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
    let size = source.bytes.as_ref().map_or(0, Vec::len);
    let place = match &source.origin {
        Origin::Rocm { uri } => Uri::parse(uri.as_bytes()).ok(),
        &Origin::Cuda { address, .. } => Some(Uri::Memory { address, size: size as u64 }),
        Origin::Jit { .. } | Origin::File { .. } => None,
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
