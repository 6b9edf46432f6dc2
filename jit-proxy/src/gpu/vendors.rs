//! The list of GPU vendors.

use super::cuda::Cuda;
use super::plugin::Plugin;
use super::rocm::Rocm;

/// Every vendor's plug-in, as for a program that has just started.
pub(super) fn all() -> Vec<Box<dyn Plugin>> {
    vec![Box::new(Rocm::default()), Box::new(Cuda::default())]
}
