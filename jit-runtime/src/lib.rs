//! Makes JIT-compiled code visible to gdb, lldb, unwinders and perf.
