//! The few instructions that an empty function starts with, which need no step to get past.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trivial {
    /// It does nothing, and has this length.
    Nothing(u64),
    /// It must be left to a thread that has a shadow stack to pop.
    Return,
}
