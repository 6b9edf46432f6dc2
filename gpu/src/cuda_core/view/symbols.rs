//! One file that describes the code of some cubins, as if it were for the debugger's own CPU.

use std::ops::Range;

use gimli::constants as dw;
use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::{Address, DebugObject, Elf, FrameRegisters, RegionKind};

use super::dwarf::copy_dwarf;
use super::expression::Translator;
use super::map::RETURN_ADDRESS_SIZE;
use crate::code_object;
use crate::cuda_core::cubin::{Base, Cubin, Site};
use crate::input::{Budget, ReadError};

pub(super) struct Symbols {
    pub(super) file: Elf,
    /// What each cell of a frame holds.
    pub(super) cells: Vec<Base>,
    /// The device of each function.
    pub(super) code: RangeMap<u32>,
}

impl Symbols {
    /// Takes each cubin with its device. One that cannot be described is left out.
    pub(super) fn new(
        cubins: &[(u32, &Cubin)],
        cpu: FrameRegisters,
        budget: &mut Budget,
        problem: &mut dyn FnMut(ReadError),
    ) -> Result<Self, ReadError> {
        let (mut translator, mut code) = (Translator::new(cpu.stack_pointer), RangeMap::new());
        let mut objects = Vec::new();
        for &(device, cubin) in cubins {
            let functions = separate(cubin.functions());
            if let Some((_, taken)) = functions.iter().find(|(_, range)| !code.is_vacant(range)) {
                problem(ReadError::Overlap(taken.start));
                continue;
            }
            functions.iter().for_each(|(_, range)| code.insert(range.clone(), device));
            if cubin.has_info() {
                objects.extend(
                    with_variables(cubin, &functions, cpu, &mut translator, budget)
                        .map_err(&mut *problem),
                );
            } else {
                let described =
                    functions.iter().map(|(it, range)| with_lines(cubin, it, range, cpu));
                objects.extend(described.filter_map(|it| it.map_err(&mut *problem).ok()));
            }
        }
        Ok(Self { file: DebugObject::merge(&objects)?.to_elf(), cells: translator.cells, code })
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
    copy_dwarf(cubin, translator, budget, &mut builder)?;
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
