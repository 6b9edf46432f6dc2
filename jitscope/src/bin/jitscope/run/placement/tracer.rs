//! Whether lldb is debugging this process, which decides the DWARF for thread-local variables.
//!
//! lldb never traces a program itself. Whatever it is called or embedded in, it starts a server for
//! that with the command line `SERVER gdbserver --fd=N ...`, and so it starts ours. gdb either is
//! the tracer, or connects to a server that listens.

use std::fs;

use jitscope_inspect::process::Tid;
use jitscope_inspect::process::procfs::Status;

pub(super) fn is_lldbs_server() -> bool {
    let status = Status::read(Tid(std::process::id() as i32));
    let tracer: Option<u32> = status.ok().and_then(|status| status.number("TracerPid", 0));
    // An untraced process has 0 there, which names no folder.
    let command_line = tracer.and_then(|tracer| fs::read(format!("/proc/{tracer}/cmdline")).ok());
    command_line.is_some_and(|words| serves_lldb(&words))
}

fn serves_lldb(command_line: &[u8]) -> bool {
    let mut arguments = command_line.split(|byte| *byte == 0).skip(1);
    // lldb-server's own documentation shortens the mode to `g`.
    matches!(arguments.next(), Some(b"gdbserver" | b"g"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_decide_and_not_the_name() {
        let serves_lldb = |line: &str| super::serves_lldb(line.replace(' ', "\0").as_bytes());
        assert!(serves_lldb("lldb-server-22.1.8 gdbserver --native-regs --setsid --fd=7"));
        assert!(serves_lldb("jitscope gdbserver --native-regs --setsid --fd=7"));
        assert!(serves_lldb("lldb-server g :1234 -- jitscope run a.o"));
        assert!(!serves_lldb("gdbserver :1234 jitscope run a.o"));
        assert!(!serves_lldb("lldb-or-not --args jitscope run a.o"));
    }
}
