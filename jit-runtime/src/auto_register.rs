//! The choice that each request makes.

/// When a debugger hears of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AutoRegister {
    /// Before the call returns.
    #[default]
    On,
    /// At the next [`flush`](crate::flush), together with everything else that is pending.
    Off,
}
