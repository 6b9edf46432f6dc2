//! The GPU's registers, on a CPU that the client knows.

use jitscope_gpu::cuda::{Register, View};

use crate::arch::{self, Cpu};
use crate::client::Client;

pub(super) struct HostView {
    pub(super) cpu: &'static Cpu,
    /// By the client's numbers. `None` for one that only the CPU has.
    pub(super) registers: Vec<Option<Register>>,
}

impl HostView {
    pub(super) fn new(view: &View, client: Client) -> Self {
        let host = arch::host();
        let mut cpu = match client {
            Client::Lldb => host.bare([view.cpu.program_counter, view.cpu.stack_pointer]),
            Client::Gdb => Cpu {
                in_bulk: host.in_bulk_by_default.clone(),
                expedited: host.pc..host.pc + 1,
                frame_pointer: host.sp,
                link_register: None,
                red_zone: 0,
                ..host.clone()
            },
        };
        let mut feature = String::new();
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
        cpu.add_feature("org.jitscope.cuda", &feature);
        // A server has one core, and makes two of these.
        Self { cpu: Box::leak(cpu.into()), registers }
    }
}
