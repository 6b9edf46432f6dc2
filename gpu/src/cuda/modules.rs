//! Finding the cubin that an address is in. A core can have hundreds, of which a crash needs one or two.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::ops::Range;

use jitscope_debug_object::Address;

use super::cubin::{Cubin, Site};
use super::state::{Core, Module};
use crate::container::Span;
use crate::input::{Budget, ReadError};

pub(super) struct Modules<'a> {
    pub(super) core: Core<'a>,
    candidates: Vec<Candidate>,
    budget: RefCell<Budget>,
    errors: RefCell<Vec<ReadError>>,
}

struct Candidate {
    module: Module,
    /// From its first function to its last.
    extent: OnceCell<Range<Address>>,
    cubin: OnceCell<Option<Cubin>>,
}

impl<'a> Modules<'a> {
    /// Those with a running kernel are tried first.
    pub(super) fn new(core: Core<'a>, budget: Budget) -> Self {
        let (mut modules, mut running, mut errors) = (Vec::new(), HashSet::new(), Vec::new());
        for device in &core.devices {
            modules.extend(core.modules(device).map_err(|it| errors.push(it)).unwrap_or_default());
            running.extend(core.grids(device).iter().flatten().map(|(_, grid)| grid.module));
        }
        modules.sort_by_key(|module| !running.contains(&module.handle));
        let candidate =
            |module| Candidate { module, extent: OnceCell::new(), cubin: OnceCell::new() };
        let candidates = modules.into_iter().map(candidate).collect();
        Self { core, candidates, budget: budget.into(), errors: errors.into() }
    }

    /// Where the cubins are in the file, in its order.
    pub(super) fn spans(&self) -> Vec<Span> {
        let mut spans: Vec<_> = self.candidates.iter().map(|it| it.module.span.clone()).collect();
        spans.sort_by_key(|span| span.start);
        spans
    }

    pub(super) fn at(&self, device: u32, address: Address) -> Option<&Cubin> {
        let on_device = self.candidates.iter().filter(|it| it.module.device == device);
        let near = on_device
            .filter(|it| it.extent.get_or_init(|| self.extent(&it.module)).contains(&address));
        let mut cubins = near.filter_map(|it| {
            it.cubin.get_or_init(|| self.load(&it.module, &mut self.budget.borrow_mut())).as_ref()
        });
        cubins.find(|cubin| cubin.function_at(address).is_some())
    }

    /// Innermost first, and never empty.
    pub(super) fn sites(&self, device: u32, address: Address) -> Vec<Site> {
        self.at(device, address).map_or_else(|| vec![Site::default()], |cubin| cubin.sites(address))
    }

    /// Why some cubins could not be read.
    pub(super) fn take_errors(&self) -> Vec<ReadError> {
        self.errors.take()
    }

    fn extent(&self, module: &Module) -> Range<Address> {
        let cubin = self.load(module, &mut self.budget.borrow().clone());
        let functions = cubin.iter().flat_map(Cubin::functions);
        let code = functions.filter_map(|it| Some(it.address?..it.address? + it.size));
        code.reduce(|all, it| all.start.min(it.start)..all.end.max(it.end)).unwrap_or_default()
    }

    fn load(&self, module: &Module, budget: &mut Budget) -> Option<Cubin> {
        let cubin = self.core.cubin(module, budget).and_then(|bytes| Cubin::parse(bytes, budget));
        cubin.map_err(|error| self.errors.borrow_mut().push(error)).ok()
    }
}
