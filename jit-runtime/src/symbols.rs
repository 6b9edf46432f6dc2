//! The two symbols that debuggers look for, in each object format.
//!
//! They are assembly for three reasons: no optimiser can drop the empty function or its calls; they
//! can be weak, so a program that has its own still links; and they stay in one object file, so the
//! linker takes both or neither. Each has a second name that starts with `__jitscope_`, which leads
//! to this crate's definition even where the first is bound to another JIT's.

#![allow(unused_imports, unused_macros, reason = "a CPU with no file in arch/ has no assembly")]

/// Defines them. `$code` must be more than a return, which a linker that folds identical code
/// would share with other functions.
macro_rules! define {
    ($code:literal) => {
        std::arch::global_asm!(
            $crate::symbols::assembly!($code, ".long 1, 0\n .quad 0, 0, {mark}, 0\n .balign {size}, 0"),
            size = const size_of::<$crate::shared_lock::Extended>(),
            mark = const $crate::shared_lock::MARK,
        );
    };
}

#[cfg(not(any(target_vendor = "apple", windows)))]
macro_rules! assembly {
    ($code:literal, $data:literal) => {
        concat!(
            ".ifndef __jit_debug_register_code
            .pushsection .text.__jit_debug_register_code, \"ax\", @progbits
            .weak __jit_debug_register_code
            .type __jit_debug_register_code, @function
            .weak __jitscope_register_code
            .hidden __jitscope_register_code
            .balign 4
            __jit_debug_register_code:
            __jitscope_register_code:
            .cfi_startproc
            ",
            $code,
            "
            .cfi_endproc
            .size __jit_debug_register_code, . - __jit_debug_register_code
            .popsection
            .pushsection .data.__jit_debug_descriptor, \"aw\", @progbits
            .weak __jit_debug_descriptor
            .type __jit_debug_descriptor, @object
            .weak __jitscope_descriptor
            .hidden __jitscope_descriptor
            .balign {size}
            __jit_debug_descriptor:
            __jitscope_descriptor:
            ",
            $data,
            "
            .size __jit_debug_descriptor, . - __jit_debug_descriptor
            .popsection
            .endif"
        )
    };
}

/// Mach-O puts an underscore before each name, and its linker may part any two labels.
#[cfg(target_vendor = "apple")]
macro_rules! assembly {
    ($code:literal, $data:literal) => {
        concat!(
            ".ifndef ___jit_debug_register_code
            .pushsection __TEXT, __text, regular, pure_instructions
            .globl ___jit_debug_register_code
            .weak_definition ___jit_debug_register_code
            .balign 4
            ___jit_debug_register_code:
            .cfi_startproc
            ",
            $code,
            "
            .cfi_endproc
            .private_extern ___jitscope_register_code
            .weak_definition ___jitscope_register_code
            ___jitscope_register_code:
            ",
            $code,
            "
            .popsection
            .pushsection __DATA, __data
            .globl ___jit_debug_descriptor
            .weak_definition ___jit_debug_descriptor
            .balign {size}
            ___jit_debug_descriptor:
            ",
            $data,
            "
            .private_extern ___jitscope_descriptor
            .weak_definition ___jitscope_descriptor
            ___jitscope_descriptor:
            ",
            $data,
            "
            .popsection
            .endif"
        )
    };
}

/// In COFF a weak symbol is an alias that falls back on the definition beside it. GNU ld does not
/// follow it for a reference from another object, and leaves its name undefined in the symbol table
/// that debuggers read. So for MinGW the names are strong, in sections that may repeat.
#[cfg(windows)]
macro_rules! assembly {
    ($code:literal, $data:literal) => {
        concat!(
            ".ifndef __jit_debug_register_code
            ",
            cfg_select! {
                target_env = "gnu" => ".globl",
                _ => ".weak",
            },
            " __jit_debug_descriptor, __jit_debug_register_code
            .section .data$jitscope, \"dw\", discard, __jitscope_descriptor
            .globl __jitscope_descriptor
            .balign {size}
            __jitscope_descriptor:
            __jit_debug_descriptor:
            ",
            $data,
            "
            .section .text$jitscope, \"xr\", discard, __jitscope_register_code
            .globl __jitscope_register_code
            .balign 4
            __jitscope_register_code:
            __jit_debug_register_code:
            ",
            $code,
            "
            .text
            .endif"
        )
    };
}

pub(crate) use {assembly, define};
