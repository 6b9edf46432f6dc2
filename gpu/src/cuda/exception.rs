//! The exceptions that a GPU raises.

use std::fmt;

/// `CUDBGException_t`, by the names that cuda-gdb gives. Its header retires 2, but drivers raise it.
#[rustfmt::skip]
const NAMES: &[(u32, &str)] = &[
    (2, "Lane User Stack Overflow"),
    (4, "Warp Illegal Instruction"), (5, "Warp Out of range Address"), (6, "Warp Misaligned Address"),
    (7, "Warp Invalid Address Space"), (8, "Warp Invalid PC"), (9, "Warp Hardware Stack Overflow"),
    (10, "Device Illegal Address"), (12, "Warp Assert"), (14, "Warp Illegal Address"),
    (17, "Cluster Out of Range Address"), (18, "Cluster Target Block Not Present"),
    (19, "Warp Stack Canary"), (20, "Warp Tensor Memory Access Check"), (21, "Warp Tensor Memory Leak"),
    (22, "Warp Call Requires Newer Driver"), (23, "Warp Misaligned PC"), (24, "Warp PC Overflow"),
    (25, "Warp Misaligned Register"), (26, "Warp Illegal Instruction Encoding"),
    (27, "Warp Illegal Instruction Parameter"), (28, "Warp Out of Range Register"),
    (29, "Warp Illegal Constant Address Access"), (30, "Warp MMU Fault"),
    (31, "Warp Barrier Arrival Mismatch"), (32, "Warp Shared Memory Issue"),
    (33, "Warp API Stack Error"), (34, "Warp Block Not Present"), (35, "Warp User Stack Overflow"),
];

#[derive(Clone, Copy)]
pub struct ExceptionCode(pub u32);

impl ExceptionCode {
    pub(super) fn name(self) -> Option<&'static str> {
        NAMES.iter().find(|&&(known, _)| known == self.0).map(|&(_, name)| name)
    }

    /// The signal that is most like it.
    pub fn signal(self) -> i32 {
        let likes = [
            ("Assert", libc::SIGABRT),
            ("Misaligned", libc::SIGBUS),
            ("Instruction", libc::SIGILL),
        ];
        let like = likes.iter().find(|(word, _)| self.name().is_some_and(|it| it.contains(word)));
        like.map_or(libc::SIGSEGV, |&(_, signal)| signal)
    }

    /// Whether the kernel cannot go on. After a failed `assert`, the driver ends it in good order.
    pub fn is_fatal(self) -> bool {
        self.signal() != libc::SIGABRT
    }
}

impl fmt::Display for ExceptionCode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => out.write_str(name),
            None => write!(out, "unknown exception {}", self.0),
        }
    }
}
