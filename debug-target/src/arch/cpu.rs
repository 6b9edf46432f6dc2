//! A CPU as the protocol sees it.

use std::ops::Range;

/// Registers go by the client's numbers, which are their places in `description`.
#[derive(Clone)]
pub struct Cpu {
    pub triple: &'static str,
    /// `target.xml`, from which a client learns the registers.
    pub description: String,
    /// Tells gdb the architecture and the system, and leaves the registers to its defaults.
    pub bare_description: &'static str,
    /// In bytes.
    pub register_sizes: Vec<usize>,
    /// The registers in the packet that carries them all. A client asks for the rest one by one.
    pub in_bulk: Range<usize>,
    /// The same, for a client that has not been given the description.
    pub in_bulk_by_default: Range<usize>,
    /// The registers that a stop reply carries.
    pub expedited: Range<usize>,
    pub pc: usize,
    pub sp: usize,
    pub frame_pointer: usize,
    /// Where a function finds its first two integer arguments.
    pub arguments: [usize; 2],
    pub result: usize,
    pub float_result: Option<usize>,
    /// Where a call puts the return address, if not on the stack.
    pub link_register: Option<usize>,
    /// Set to all ones, this keeps the kernel from restarting an interrupted system call.
    pub syscall_register: Option<usize>,
    /// The bytes below the stack pointer that a leaf function may use.
    pub red_zone: u64,
    /// How far past a breakpoint instruction its trap leaves the program counter.
    pub breakpoint_overshoot: u64,
    /// How many there are, which may be unknown until a thread has stopped.
    pub watchpoints: fn() -> usize,
    /// Whether a watchpoint can fire on reads alone.
    pub watches_reads: bool,
    /// Whether it fires before the instruction, which the client must then step over.
    pub watches_before_access: bool,
}

impl Cpu {
    /// Whether a register is one of those that unwinding starts from.
    pub fn starts_unwinding(&self, number: usize) -> bool {
        [self.pc, self.sp, self.frame_pointer].contains(&number)
            || self.link_register == Some(number)
    }

    /// This CPU for lldb, with no register but `pc` and `sp`, which have these DWARF numbers.
    ///
    /// Neither debugger knows a GPU, so one is shown as the host's CPU. gdb insists on that CPU's
    /// registers, while lldb would take the GPU's `R8` for the CPU's `r8`.
    pub fn bare(&self, dwarf: [usize; 2]) -> Self {
        let registers = ["pc", "sp"].into_iter().zip(dwarf).map(|(name, dwarf)| {
            format!(
                r#"<reg name="{name}" bitsize="64" generic="{name}" dwarf_regnum="{dwarf}" ehframe_regnum="{dwarf}"/>"#
            )
        });
        let mut bare = Self {
            description: self.bare_description.to_owned(),
            register_sizes: vec![size_of::<u64>(); 2],
            in_bulk: 0..2,
            in_bulk_by_default: 0..2,
            expedited: 0..2,
            pc: 0,
            sp: 1,
            frame_pointer: 1,
            link_register: None,
            red_zone: 0,
            ..self.clone()
        };
        bare.add_feature("org.jitscope.frame", &registers.collect::<String>());
        bare
    }

    /// Adds a group of `<reg>` elements to the description.
    pub fn add_feature(&mut self, name: &str, registers: &str) {
        let end = format!(r#"<feature name="{name}">{registers}</feature></target>"#);
        self.description = self.description.replace("</target>", &end);
    }
}
