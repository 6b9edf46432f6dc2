//! x86-64.

/// Calls `execve` with the three words that follow it, and exits with 127 if that fails.
pub(crate) const EXECVE: [&[u8]; 8] = [
    &[0x48, 0x8b, 0x3d, 33, 0, 0, 0], // mov rdi, [rip + 33]
    &[0x48, 0x8b, 0x35, 34, 0, 0, 0], // mov rsi, [rip + 34]
    &[0x48, 0x8b, 0x15, 35, 0, 0, 0], // mov rdx, [rip + 35]
    &[0xb8, 59, 0, 0, 0],             // mov eax, SYS_execve
    &[0x0f, 0x05],                    // syscall
    &[0xbf, 127, 0, 0, 0],            // mov edi, 127
    &[0xb8, 231, 0, 0, 0],            // mov eax, SYS_exit_group
    &[0x0f, 0x05],                    // syscall
];
