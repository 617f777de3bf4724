//! The commands for golden images.

mod check;
mod check_sight;
mod check_windows;
pub mod command;
mod edit;
mod scaffold;
mod trial;
mod upgrade;
