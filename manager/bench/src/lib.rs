//! What the benchmarks share: their figures, and a desktop with no deskgate around it to compare with.

mod bare_desktop;
mod figures;
mod plain_vm;

pub use bare_desktop::BareDesktop;
pub use figures::{Figures, Target, ms_since, numbers, timed};
pub use plain_vm::{PLAIN_VM, PlainVm};
