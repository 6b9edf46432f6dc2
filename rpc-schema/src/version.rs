//! What each version of the protocol has added, so that an older peer is told what it lacks.

use crate::handshake::Role;

/// Something that not every supported version has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feature {
    /// What it is, as the subject of a sentence.
    pub name: &'static str,
    /// The first version that has it.
    pub since: u32,
}

#[expect(missing_docs, reason = "each has its name")]
impl Feature {
    pub const ANY_MEMORY: Self = Self::of_3("access to memory outside the session's own");
    pub const BATCHES: Self = Self::of_3("sending several requests as one");
    pub const CONTROLLER_CALLS: Self = Self::of_3("calling the controller from linked code");
    pub const INTERRUPTS: Self = Self::of_3("interrupting a call");
    pub const OUTPUT: Self = Self::of_3("having a call's output when it returns");
    pub const PROCESS_ID: Self = Self::of_3("asking for the process id");
    pub const STRINGS: Self = Self::of_3("reading a string");
    pub const SYMBOLIZING: Self = Self::of_3("symbolizing an address");

    const fn of_3(name: &'static str) -> Self {
        Self { name, since: 3 }
    }

    /// Fails unless a `peer` that speaks `version` has this.
    pub fn require(self, peer: Role, version: u32) -> Result<(), Unsupported> {
        if version >= self.since {
            Ok(())
        } else {
            Err(Unsupported { feature: self, peer, version })
        }
    }
}

/// The other side is too old for a request. Nothing was sent, and the session stays usable.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "{} needs protocol version {}, and the {peer} speaks version {version}; upgrade the {peer}",
    .feature.name,
    .feature.since
)]
pub struct Unsupported {
    feature: Feature,
    peer: Role,
    version: u32,
}

/// The requests of one side.
pub trait Versioned {
    /// Who answers them.
    const ANSWERER: Role;

    /// What this one needs beyond the oldest supported version.
    fn feature(&self) -> Option<Feature>;
}
