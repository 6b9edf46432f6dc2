//! Describing the code of cubins, as if it were for the debugger's own CPU.

use std::ops::Range;

use gimli::constants as dw;
use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::{Address, DebugObject, FrameRegisters, Machine, RegionKind};

use super::dwarf::copy_dwarf;
use super::expression::Translator;
use super::map::RETURN_ADDRESS_SIZE;
use crate::code_object;
use crate::cuda::cubin::{Base, Cubin, Site};
use crate::input::{Budget, ReadError};

/// `Owner` tells the cubins apart, as far as its user needs.
pub(super) struct Symbols<Owner> {
    /// The registers of the host by which the descriptions find everything.
    pub(super) cpu: FrameRegisters,
    translator: Translator,
    /// The functions that have been described.
    pub(super) code: RangeMap<Owner>,
}

impl<Owner: Copy + PartialEq> Symbols<Owner> {
    pub(super) fn new() -> Result<Self, ReadError> {
        let cpu = FrameRegisters::of(Machine::HOST).ok_or(ReadError::Unsupported {
            what: "machine",
            value: Machine::HOST.to_elf().into(),
        })?;
        Ok(Self { cpu, translator: Translator::new(cpu.stack_pointer), code: RangeMap::new() })
    }

    /// What each cell of a frame holds.
    pub(super) fn cells(&self) -> &[Base] {
        &self.translator.cells
    }

    /// Describes the functions that have been given addresses since `owner` was last added. What
    /// cannot be described is left out.
    pub(super) fn add(
        &mut self,
        owner: Owner,
        cubin: &Cubin,
        budget: &mut Budget,
        problem: &mut dyn FnMut(ReadError),
    ) -> Vec<DebugObject> {
        let mut functions = separate(cubin.functions());
        functions.retain(|(_, range)| self.code.get(range.start) != Some(&owner));
        if let Some((_, taken)) = functions.iter().find(|(_, range)| !self.code.is_vacant(range)) {
            problem(ReadError::Overlap(taken.start));
            return Vec::new();
        }
        functions.iter().for_each(|(_, range)| self.code.insert(range.clone(), owner));
        let described = if cubin.has_info() && !functions.is_empty() {
            vec![with_variables(cubin, &functions, self.cpu, &mut self.translator, budget)]
        } else {
            functions.iter().map(|(it, range)| with_lines(cubin, it, range, self.cpu)).collect()
        };
        described.into_iter().filter_map(|object| object.map_err(&mut *problem).ok()).collect()
    }
}

type Placed<'a> = (&'a code_object::Function, Range<Address>);

/// A kernel's symbol also covers the functions that ptxas has copied into it.
fn separate(functions: &[code_object::Function]) -> Vec<Placed<'_>> {
    let next_starts = functions.iter().skip(1).map(|next| next.address).chain([None]);
    let placed = functions.iter().zip(next_starts).filter_map(|(function, next)| {
        let (start, end) = (function.address?, function.address? + function.size);
        Some((function, start..next.map_or(end, |next| next.min(end))))
    });
    placed.filter(|(_, range)| !range.is_empty()).collect()
}

fn outline(
    name: &str,
    function: &code_object::Function,
    code: &Range<Address>,
    cpu: FrameRegisters,
) -> Function {
    let sp = cpu.stack_pointer as u8;
    let mut rules = vec![dw::DW_CFA_def_cfa.0, sp, RETURN_ADDRESS_SIZE as u8];
    let column = cpu.return_address as u8;
    if function.kernel {
        rules.extend([dw::DW_CFA_undefined.0, column]);
    } else {
        // Given the usual way of saying this, lldb would rather work it out from the instructions.
        rules.extend([dw::DW_CFA_expression.0, column, 2, dw::DW_OP_breg0.0 + sp, 0]);
    }
    let mut outline = Function::new(name, code.start, (code.end.0 - code.start.0) as usize);
    outline.unwind(Unwind::Instructions(rules));
    outline
}

fn with_variables(
    cubin: &Cubin,
    functions: &[Placed],
    cpu: FrameRegisters,
    translator: &mut Translator,
    budget: &mut Budget,
) -> Result<DebugObject, ReadError> {
    let mut builder = Builder::new();
    for (function, code) in functions {
        let (start, end) = (code.start, code.end);
        let rules =
            outline(&function.symbol, function, code, cpu).to_eh_frame().unwrap_or_default();
        builder.region(RegionKind::Code, start..end).eh_frame(Address::NULL, &rules);
        let name = function.symbol.as_bytes();
        builder.symbol(name, start, end.0 - start.0, SymbolKind::Function, Binding::Global);
    }
    let is_wanted = |address| {
        let below = functions.partition_point(|(_, code)| code.start <= address);
        functions[..below].last().is_some_and(|(_, code)| address < code.end)
    };
    copy_dwarf(cubin, &is_wanted, translator, budget, &mut builder)?;
    Ok(builder.finish()?)
}

/// Offsets in a function, and their sites from the outermost in.
type LineSpan = (Range<usize>, Vec<Site>);

fn with_lines(
    cubin: &Cubin,
    function: &code_object::Function,
    code: &Range<Address>,
    cpu: FrameRegisters,
) -> Result<DebugObject, ReadError> {
    let name = cubin.sites(code.start).pop().and_then(|site| site.function).unwrap_or_default();
    let mut described = outline(&name, function, code, cpu);
    let (starts, offset) =
        (cubin.row_starts(code.clone()), |at: &Address| (at.0 - code.start.0) as usize);
    let spans = starts.iter().zip(starts.iter().skip(1).chain([&code.end])).map(|(start, end)| {
        (offset(start)..offset(end), cubin.sites(*start).into_iter().rev().collect::<Vec<_>>())
    });
    let is_known = |site: &Site| site.file.is_some() && site.line.is_some();
    let spans: Vec<_> = spans.filter(|(_, sites)| sites.iter().all(is_known)).collect();
    add_lines(&mut described, spans.iter().collect(), 0);
    Ok(described.to_debug_object()?)
}

/// The `spans` are all in one call that is inlined `depth` deep.
fn add_lines(function: &mut Function, spans: Vec<&LineSpan>, depth: usize) {
    let mut calls = std::collections::BTreeMap::<_, Vec<_>>::new();
    for span @ (offsets, sites) in spans {
        let Site { file: Some(file), line: Some(line), .. } = &sites[depth] else { continue };
        match sites.get(depth + 1) {
            Some(callee) => calls.entry((file, *line, &callee.function)).or_default().push(span),
            None => _ = function.file(file).line(offsets.start, *line),
        }
    }
    for ((file, line, callee), inside) in calls {
        let ranges = inside.iter().map(|(offsets, _)| offsets.clone());
        function.file(file).begin_inlined(callee.as_deref().unwrap_or("??"), ranges, line, 0);
        add_lines(function, inside, depth + 1);
        function.end_scope();
    }
}
