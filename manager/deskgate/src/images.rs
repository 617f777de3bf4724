//! The commands for golden images.

mod check;
pub mod command;
mod edit;
mod scaffold;
mod upgrade;
