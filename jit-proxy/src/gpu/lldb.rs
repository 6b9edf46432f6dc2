//! LLDB's three accelerator packets.
//!
//! LLDB asks each plug-in for *actions*: breakpoints to set in the native program, and a URL on
//! which to open a second target. It can be given more only in answer to a hit of one of those
//! breakpoints. The server's own breakpoints do the plug-ins' work whatever the client, so LLDB is given
//! copies of them for one purpose: to have it stopped and listening once a code object is loaded.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::invitations::Invitations;
use super::library_info::{KnownObjects, LIBRARY_INFO, no_plugin, parse};
use super::plugin::Slot;
use super::state::Accelerator;
use jitscope_debug_target::Address;
use jitscope_debug_target::{PacketReply, arch};

const INITIALIZE: &[u8] = b"jAcceleratorPluginInitialize";
const BREAKPOINT_HIT: &[u8] = b"jAcceleratorPluginBreakpointHit:";

/// What LLDB has been told about one inferior.
#[derive(Default)]
pub(super) struct Conversation {
    /// Its breakpoints by address, by their identifiers.
    addresses: BTreeMap<i64, Address>,
    connected: bool,
    told: KnownObjects,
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

impl Conversation {
    /// The reply to a packet, or `None` if it is not one of the three.
    pub(super) fn answer(
        &mut self,
        payload: &[u8],
        slots: &[Slot],
        accelerator: &Accelerator,
        invitations: &mut Invitations,
    ) -> Option<PacketReply> {
        let outcome = if payload == INITIALIZE {
            Ok(slots
                .iter()
                .map(|slot| self.first_actions(slot, accelerator, invitations))
                .collect())
        } else if let Some(text) = payload.strip_prefix(BREAKPOINT_HIT) {
            parse(text).and_then(|hit: Hit| {
                let slot = slots.iter().find(|slot| slot.plugin.name() == hit.plugin_name);
                let slot = slot.ok_or_else(|| no_plugin(&hit.plugin_name))?;
                Ok(self.hit(hit.breakpoint.identifier, slot, accelerator, invitations))
            })
        } else {
            self.told.answer(payload.strip_prefix(LIBRARY_INFO)?, accelerator)
        };
        Some(outcome.map(|value: Value| value.to_string()))
    }

    fn first_actions(
        &mut self,
        slot: &Slot,
        accelerator: &Accelerator,
        invitations: &mut Invitations,
    ) -> Value {
        let by_name = slot.plugin.functions().iter().map(|name| {
            let by_name = json!({"function_name": name});
            json!({"identifier": invitations.fresh_identifier(), "by_name": by_name, "symbol_names": []})
        });
        let by_name = by_name.collect();
        self.actions(by_name, slot, accelerator, invitations)
    }

    /// Adds to `breakpoints` those by address that LLDB lacks, or has it connect.
    fn actions(
        &mut self,
        mut breakpoints: Vec<Value>,
        slot: &Slot,
        accelerator: &Accelerator,
        invitations: &mut Invitations,
    ) -> Value {
        let name = slot.plugin.name();
        let is_due = !self.connected && accelerator.loaded().iter().any(|it| it.plugin == name);
        let connect_info = is_due.then(|| invitations.invite(accelerator)).flatten().map(|url| {
            let triple = arch::host().triple;
            json!({"connect_url": url, "platform_name": "host", "triple": triple, "synchronous": true})
        });
        self.connected |= is_due;
        for address in slot.addresses().into_iter().filter(|_| !self.connected) {
            if self.addresses.values().all(|&known| known != address) {
                let identifier = invitations.fresh_identifier();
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
            "identifier": invitations.fresh_identifier(),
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
        invitations: &mut Invitations,
    ) -> Value {
        let actions = self.actions(Vec::new(), slot, accelerator, invitations);
        let is_spent = self.addresses.get(&id).is_some_and(|it| !slot.addresses().contains(it));
        if is_spent {
            self.addresses.remove(&id);
        }
        json!({"disable_bp": is_spent || self.connected, "auto_resume_native": true, "actions": actions})
    }
}
