//! What an image holds: its code and its functions.

use std::collections::HashSet;
use std::ops::Range;

use jitscope_debug_object::image::Image as Elf;
use jitscope_debug_object::{Address, demangle};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian as LE, elf};
use serde::Serialize;

use crate::input::{Budget, ReadError};

/// In `st_other`: a cubin's function is a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;

#[derive(Debug, Serialize)]
pub struct Function {
    /// Demangled.
    pub name: String,
    pub symbol: String,
    /// PTX has none, nor has what a CUDA driver did not load.
    pub address: Option<Address>,
    pub size: u64,
    pub kernel: bool,
}

/// What an image holds. Addresses include its bias.
#[derive(Debug, Default, Serialize)]
pub struct Contents {
    pub gpu: Option<String>,
    /// The GPU, with the features that the code depends on.
    pub target: Option<String>,
    pub dwarf: bool,
    pub code: Vec<Range<Address>>,
    pub functions: Vec<Function>,
}

impl Contents {
    pub fn of_elf(elf: &Elf, bias: Address, budget: &mut Budget) -> Result<Self, ReadError> {
        let code = elf.code().into_iter().map(|it| bias + it.start.0..bias + it.end.0).collect();
        Ok(Self {
            gpu: None,
            target: None,
            dwarf: elf.has_dwarf(),
            code,
            functions: functions(elf, bias, budget)?,
        })
    }

    /// For a cubin in a core. The driver loads a kernel at its first launch, and until then
    /// leaves its section at address 0.
    pub fn forget_unloaded(&mut self) {
        let unloaded = self.code.extract_if(.., |range| range.start == Address::NULL);
        let end = unloaded.map(|range| range.end).max();
        let functions = self.functions.iter_mut().take_while(|function| function.address < end);
        functions.for_each(|function| function.address = None);
    }

    pub fn function_at(&self, address: Address) -> Option<&Function> {
        let below = self.functions.partition_point(|function| function.address <= Some(address));
        self.functions[..below].iter().rfind(|function| {
            function.address.is_some_and(|start| address.0 - start.0 < function.size.max(1))
        })
    }
}

fn functions(elf: &Elf, bias: Address, budget: &mut Budget) -> Result<Vec<Function>, ReadError> {
    let is_cubin = elf.header.e_machine(LE) == elf::EM_CUDA;
    let mut functions = Vec::new();
    // An AMDGPU kernel is a function `NAME` that has a descriptor `NAME.kd`.
    let mut described = HashSet::new();
    for (index, symbol) in elf.symbols.enumerate().filter(|(_, it)| !it.is_undefined(LE)) {
        let name = elf.symbols.symbol_name(LE, symbol)?;
        // Any number of symbols can share one long name.
        budget.spend(name.len() as u64)?;
        if symbol.st_type() == elf::STT_FUNC {
            functions.push(Function {
                name: demangle(name),
                symbol: String::from_utf8_lossy(name).into_owned(),
                address: Some(bias + elf.symbol_address(index, symbol)),
                size: symbol.st_size(LE),
                kernel: is_cubin && symbol.st_other().0 & STO_CUDA_ENTRY != 0,
            });
        } else if elf.header.e_machine(LE) == elf::EM_AMDGPU {
            described.extend(name.strip_suffix(b".kd"));
        }
    }
    for function in &mut functions {
        function.kernel |= described.contains(function.symbol.as_bytes());
    }
    functions.sort_by_key(|function| function.address);
    Ok(functions)
}
