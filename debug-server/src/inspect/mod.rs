//! Reads JIT entries and GPU code objects from a process, a core file or a file on disk.
