//! Which debugger a target is shown to.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Gdb,
    Lldb,
}
