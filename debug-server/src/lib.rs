//! A debug server for gdb and lldb that understands JIT code and GPU code objects.
