//! AArch64.

/// Calls `execve` with the three words that follow it, and exits with 127 if that fails.
pub(crate) const EXECVE: [&[u8]; 8] = [
    &0x5800_0100_u32.to_le_bytes(), // ldr x0, . + 32
    &0x5800_0121_u32.to_le_bytes(), // ldr x1, . + 36
    &0x5800_0142_u32.to_le_bytes(), // ldr x2, . + 40
    &0xd280_1ba8_u32.to_le_bytes(), // mov x8, SYS_execve
    &0xd400_0001_u32.to_le_bytes(), // svc 0
    &0xd280_0fe0_u32.to_le_bytes(), // mov x0, 127
    &0xd280_0bc8_u32.to_le_bytes(), // mov x8, SYS_exit_group
    &0xd400_0001_u32.to_le_bytes(), // svc 0
];
