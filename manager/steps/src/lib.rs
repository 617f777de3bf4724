//! Steps by name. `layout` says what a window shows, `find` picks a control there, and `perform` works it
//! through a [`Desk`], whose input passes the gate like any other. `learn` turns a recording into such steps.

mod desk;
mod find;
mod layout;
pub mod learn;
mod miss;
pub mod outline;
mod perform;
mod set;

pub use desk::{Desk, Failure};
pub use find::{Finder, Rules};
pub use layout::{Item, Layout, Source};
pub use perform::{Performed, perform};
