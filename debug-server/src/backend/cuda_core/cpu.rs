//! The GPU's registers, on a CPU that the client knows.

use jitscope_gpu::cuda_core::{Register, View};

use crate::arch::{self, Cpu};
use crate::protocol::Client;

pub(super) struct Disguise {
    pub(super) cpu: &'static Cpu,
    /// By the client's numbers. `None` for one that only the CPU has.
    pub(super) registers: Vec<Option<Register>>,
}

impl Disguise {
    pub(super) fn new(view: &View, client: Client) -> Self {
        let host = arch::host();
        let (mut cpu, mut feature) = (host.clone(), String::new());
        if client == Client::Lldb {
            // It would take `R8` for the CPU's `r8`. gdb tells them apart, and insists on the CPU's.
            cpu.description = host.bare_description.to_owned();
            (cpu.register_sizes, cpu.pc, cpu.sp) = (vec![size_of::<u64>(); 2], 0, 1);
            (cpu.expedited, cpu.in_bulk_by_default) = (0..2, 0..2);
            for (name, dwarf) in [("pc", view.cpu.program_counter), ("sp", view.cpu.stack_pointer)]
            {
                feature += &format!(
                    r#"<reg name="{name}" bitsize="64" generic="{name}" dwarf_regnum="{dwarf}" ehframe_regnum="{dwarf}"/>"#
                );
            }
        } else {
            cpu.expedited = cpu.pc..cpu.pc + 1;
        }
        (cpu.frame_pointer, cpu.link_register, cpu.red_zone) = (cpu.sp, None, 0);
        cpu.in_bulk = cpu.in_bulk_by_default.clone();

        let mut registers: Vec<_> = cpu.register_sizes.iter().map(|_| None).collect();
        registers[cpu.pc] = Some(Register::program_counter());
        registers[cpu.sp] = Some(Register::stack_pointer());
        for register in view.registers() {
            let kind = match register.size() {
                _ if register.points_at_code() => "code_ptr",
                8 => "data_ptr",
                _ => "int32",
            };
            let (name, bits, number) = (&register.name, 8 * register.size(), registers.len());
            feature += &format!(
                r#"<reg name="{name}" bitsize="{bits}" type="{kind}" regnum="{number}"/>"#
            );
            cpu.register_sizes.push(register.size());
            registers.push(Some(register));
        }
        let end = format!(r#"<feature name="org.jitscope.cuda">{feature}</feature></target>"#);
        cpu.description = cpu.description.replace("</target>", &end);
        // A server has one core, and makes two of these.
        Self { cpu: Box::leak(cpu.into()), registers }
    }
}
