//! The table of registers: their names and numbers for the client, and where the kernel keeps them.
//!
//! Integer registers are in `user_regs_struct`. The rest are in the XSAVE area, a row of
//! *components* whose offsets differ between makers, so they are asked of the CPU.

use std::arch::x86_64::{__cpuid_count, _xgetbv};

use once_cell::sync::Lazy;

/// The number of `rip`.
pub(super) const PC: usize = 16;

pub(super) type Register = crate::arch::register::Register<Place>;

#[derive(Clone, Copy)]
pub(super) enum Place {
    /// An index into `user_regs_struct`.
    General(usize),
    /// Bytes of the XSAVE area, maybe fewer than the client sees.
    Extended { component: u32, offset: usize, size: usize },
    /// The x87 tag word, which XSAVE abridges.
    Tags,
}

pub(super) static REGISTERS: Lazy<Vec<Register>> = Lazy::new(|| {
    let enabled = enabled_xsave_components().unwrap_or(0);
    table(|component| {
        (enabled >> component & 1 == 1).then(|| __cpuid_count(0xd, component).ebx as usize)
    })
});

/// The state components that the kernel has enabled for XSAVE, or `None` on a CPU without it.
pub(super) fn enabled_xsave_components() -> Option<u64> {
    // SAFETY: the instruction exists and is enabled, as was just checked.
    is_x86_feature_detected!("xsave").then(|| unsafe { _xgetbv(0) })
}

/// `start_of` gives the offset of each component that the CPU has.
fn table(start_of: impl Fn(u32) -> Option<usize>) -> Vec<Register> {
    use libc::{CS, DS, EFLAGS, ES, FS, GS, RAX, RBP, RBX, RCX, RDI, RDX, RIP, RSI, RSP, SS};

    let mut table = Table { registers: Vec::new(), feature: "core" };
    let named =
        [("rax", RAX), ("rbx", RBX), ("rcx", RCX), ("rdx", RDX), ("rsi", RSI), ("rdi", RDI)];
    for (name, index) in named {
        table.general(name, "int64", 8, index);
    }
    table.general("rbp", "data_ptr", 8, RBP);
    table.general("rsp", "data_ptr", 8, RSP);
    let numbered =
        [libc::R8, libc::R9, libc::R10, libc::R11, libc::R12, libc::R13, libc::R14, libc::R15];
    for (index, number) in numbered.into_iter().zip(8..) {
        table.general(&format!("r{number}"), "int64", 8, index);
    }
    table.general("rip", "code_ptr", 8, RIP);
    table.general("eflags", "i386_eflags", 4, EFLAGS);
    for (name, index) in [("cs", CS), ("ss", SS), ("ds", DS), ("es", ES), ("fs", FS), ("gs", GS)] {
        table.general(name, "int32", 4, index);
    }
    for number in 0..8 {
        let place = Place::Extended { component: 0, offset: 32 + 16 * number, size: 10 };
        table.push(format!("st{number}"), "i387_ext", 10, place);
    }
    let x87 = |offset, size| Place::Extended { component: 0, offset, size };
    let controls = [
        ("fctrl", x87(0, 2)),
        ("fstat", x87(2, 2)),
        ("ftag", Place::Tags),
        ("fiseg", x87(12, 4)),
        ("fioff", x87(8, 4)),
        ("foseg", x87(20, 4)),
        ("fooff", x87(16, 4)),
        ("fop", x87(6, 2)),
    ];
    for (name, place) in controls {
        table.push(name.to_owned(), "int", 4, place);
    }

    table.feature = "sse";
    table.row("xmm#", 0..16, "vec128", 16, (1, 160, 16));
    table.row("mxcsr", 0..1, "i386_mxcsr", 4, (1, 24, 0));
    table.feature = "linux";
    table.general("orig_rax", "int", 8, libc::ORIG_RAX);
    table.feature = "segments";
    table.general("fs_base", "int", 8, libc::FS_BASE);
    table.general("gs_base", "int", 8, libc::GS_BASE);

    if let Some(start) = start_of(2) {
        table.feature = "avx";
        table.row("ymm#h", 0..16, "uint128", 16, (2, start, 16));
    }
    if let (Some(bounds), Some(control)) = (start_of(3), start_of(4)) {
        table.feature = "mpx";
        table.row("bnd#raw", 0..4, "br128", 16, (3, bounds, 16));
        table.row("bndcfgu", 0..1, "uint64", 8, (4, control, 0));
        table.row("bndstatus", 0..1, "uint64", 8, (4, control + 8, 0));
    }
    if let (Some(masks), Some(low), Some(high)) = (start_of(5), start_of(6), start_of(7)) {
        table.feature = "avx512";
        table.row("xmm#", 16..32, "vec128", 16, (7, high, 64));
        table.row("ymm#h", 16..32, "uint128", 16, (7, high + 16, 64));
        table.row("k#", 0..8, "uint64", 8, (5, masks, 8));
        table.row("zmm#h", 0..16, "v2ui128", 32, (6, low, 32));
        table.row("zmm#h", 16..32, "v2ui128", 32, (7, high + 32, 64));
    }
    if let Some(start) = start_of(9) {
        table.feature = "pkeys";
        table.row("pkru", 0..1, "uint32", 4, (9, start, 0));
    }
    if let Some(start) = start_of(19) {
        table.feature = "apx";
        table.row("r#", 16..32, "int64", 8, (19, start, 8));
    }
    if let (Some(control), Some(tiles)) = (start_of(17), start_of(18)) {
        table.feature = "tiles";
        table.row("tilecfg", 0..1, "tile_row", 64, (17, control, 0));
        table.row("tmm#", 0..8, "tile", 1024, (18, tiles, 1024));
    }
    table.registers
}

struct Table {
    registers: Vec<Register>,
    feature: &'static str,
}

impl Table {
    fn push(&mut self, name: String, type_name: &'static str, size: usize, place: Place) {
        self.registers.push(Register { name, feature: self.feature, type_name, size, place });
    }

    fn general(&mut self, name: &str, type_name: &'static str, size: usize, index: i32) {
        self.push(name.to_owned(), type_name, size, Place::General(index as usize));
    }

    /// Registers that lie `stride` apart in one component. `#` in the name stands for the number.
    fn row(
        &mut self,
        name: &str,
        numbers: std::ops::Range<usize>,
        type_name: &'static str,
        size: usize,
        (component, start, stride): (u32, usize, usize),
    ) {
        for (index, number) in numbers.enumerate() {
            let place = Place::Extended { component, offset: start + index * stride, size };
            self.push(name.replace('#', &number.to_string()), type_name, size, place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_registers_overlap_on_a_cpu_with_every_component() {
        let starts = [(2, 576), (3, 960), (4, 1024), (5, 1088), (6, 1152), (7, 1664), (9, 2688)];
        let starts = [&starts[..], &[(17, 2752), (18, 2816), (19, 11008)]].concat();
        let registers = table(|wanted| starts.iter().find(|(at, _)| *at == wanted).map(|at| at.1));
        let mut extents: Vec<_> = registers
            .iter()
            .filter_map(|register| match register.place {
                Place::Extended { offset, size, .. } => Some((offset, offset + size)),
                _ => None,
            })
            .collect();
        extents.sort_unstable();
        assert!(extents.windows(2).all(|pair| pair[0].1 <= pair[1].0));
        assert_eq!(registers[PC].name, "rip");
        assert_eq!(registers.last().unwrap().name, "tmm7");
    }
}
