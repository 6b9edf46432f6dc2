//! A row in a CPU's table of registers.

/// `Place` says where the kernel keeps it.
pub(super) struct Register<Place> {
    pub(super) name: String,
    /// The group of the target description that it belongs to, after the prefix that all the CPU's
    /// have, such as `org.gnu.gdb.i386.`.
    pub(super) feature: &'static str,
    pub(super) type_name: &'static str,
    /// In bytes, as the client sees it.
    pub(super) size: usize,
    pub(super) place: Place,
}
