//! A thread's frames, with their variables.

use jitscope_debug_object::Address;
use serde::Serialize;

use super::cubin::{Cubin, Scope, Site, Variable, format_value, size_of_type};
use super::location::{Activation, Missing};
use super::modules::Modules;
use super::state::{Core, Dumped, Thread};

/// After this many frames, as in a runaway recursion, variables are left out.
const FRAMES_WITH_VARIABLES: usize = 64;
const MAX_VARIABLES: usize = 1000;

#[derive(Serialize)]
pub(super) struct Frame {
    /// Where execution would go on.
    pub(super) pc: Address,
    #[serde(flatten)]
    pub(super) site: Site,
    /// Whether it is a call inlined into the next frame.
    pub(super) inlined: bool,
    pub(super) arguments: Vec<Value>,
    pub(super) locals: Vec<Value>,
}

#[derive(Serialize)]
pub(super) struct Value {
    pub(super) name: String,
    pub(super) value: Option<String>,
    pub(super) missing: Option<Missing>,
}

/// Innermost first. `callers` are the thread's return addresses.
pub(super) fn backtrace(
    core: &Core,
    modules: &Modules,
    thread: &Thread,
    callers: &[Address],
) -> Vec<Frame> {
    let state = Dumped(core, thread);
    let (mut frames, mut activation) = (Vec::new(), Activation::innermost(&state));
    // After a call, the return address may be on the next line.
    let calls = callers.iter().map(|&pc| (pc, pc - 1));
    for (pc, inside) in [(thread.lane.pc, thread.lane.pc)].into_iter().chain(calls) {
        let sites = modules.sites(thread.sm.device, inside);
        let cubin =
            modules.at(thread.sm.device, inside).filter(|_| frames.len() < FRAMES_WITH_VARIABLES);
        let info = cubin.map(Cubin::info);
        let scopes = info.as_ref().map_or_else(Vec::new, |info| Scope::all_at(info, inside.0));
        for (depth, site) in (0..sites.len()).rev().zip(sites) {
            let values = |wanted: bool| {
                let variables = scopes.get(depth).into_iter().flat_map(|scope| &scope.0);
                let variables = variables.filter(|it| it.is_argument == wanted).take(MAX_VARIABLES);
                variables.filter_map(|it| value(&activation, cubin?, inside, it)).collect()
            };
            frames.push(Frame {
                pc,
                site,
                inlined: depth > 0,
                arguments: values(true),
                locals: values(false),
            });
        }
        activation = activation.caller(cubin, inside);
    }
    frames
}

fn value(frame: &Activation, code: &Cubin, address: Address, variable: &Variable) -> Option<Value> {
    let text = variable.entry.plain_type().ok_or(Missing::Unreadable).and_then(|of| {
        let size = size_of_type(&of).ok_or(Missing::Unreadable)?;
        Ok(format_value(&of, &frame.read(code, address, &variable.entry, size)?))
    });
    Some(Value {
        name: variable.entry.name()?,
        missing: text.as_ref().err().copied(),
        value: text.ok(),
    })
}
