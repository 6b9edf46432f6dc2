//! The names that links are about to define while they wait for the executor.
//!
//! Links that define different names can overlap, since either order would give a result that is
//! right. One that meets another's name waits for it, and starts again.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;
use jitscope_linker::resolve::Resolution;
use jitscope_rpc_schema::ModuleId;

use super::symbol::NamespaceId;

#[derive(Default)]
pub(super) struct Claims(Vec<Claim>);

struct Claim {
    module: ModuleId,
    namespace: NamespaceId,
    /// Most links meet no other, so their names are only hashed. A collision costs a wait.
    hashes: Vec<u64>,
}

/// The names that a link defines.
pub(super) fn defined<'a>(resolution: &Resolution<'a>) -> impl Iterator<Item = &'a [u8]> {
    resolution.globals.iter().filter(|it| resolution.definer(it).is_some()).map(|it| it.name)
}

fn hash(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

impl Claims {
    pub(super) fn add<'n>(
        &mut self,
        module: ModuleId,
        namespace: NamespaceId,
        names: impl Iterator<Item = &'n [u8]>,
    ) {
        self.0.push(Claim { module, namespace, hashes: names.map(hash).collect() });
    }

    pub(super) fn release(&mut self, module: ModuleId) {
        self.0.retain(|claim| claim.module != module);
    }

    /// The modules that are being linked.
    pub(super) fn holders(&self) -> impl Iterator<Item = ModuleId> {
        self.0.iter().map(|claim| claim.module)
    }

    pub(super) fn holder_in(&self, namespace: NamespaceId) -> Option<ModuleId> {
        self.0.iter().find(|claim| claim.namespace == namespace).map(|claim| claim.module)
    }

    /// The module that is about to define one of `names`.
    pub(super) fn holder_of<'n>(
        &self,
        namespace: NamespaceId,
        names: impl Iterator<Item = &'n [u8]>,
    ) -> Option<ModuleId> {
        let mut claims = self.0.iter().filter(|claim| claim.namespace == namespace).peekable();
        claims.peek()?;
        let wanted: HashSet<_> = names.map(hash).collect();
        claims.find(|claim| claim.hashes.iter().any(|it| wanted.contains(it))).map(|it| it.module)
    }
}
