//! Links object files into a running process and makes them debuggable in gdb and lldb.
