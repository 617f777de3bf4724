//! One session: a state machine without I/O, and the shell that runs it.
//!
//! ```text
//! Handle ── commands ──▶ ┌───────┐ ── event ──▶ ┌─────────┐
//! Gateway ◀────────────▶ │ Shell │              │ Machine │
//! Guest, Journal ◀─────▶ └───────┘ ◀─ effects ─ └─────────┘
//! ```
//! The machine takes one event at a time and says what must be done. The shell does that in order, and
//! does nothing more after a failure. So whatever the machine writes down before it acts is on disk first.
//!
//! A session runs its profile's set-up, takes commands until something ends it, and runs the tear-down.
//! `state` holds what it knows, and `errands` is the work that needs the guest, one errand at a time.

mod command;
mod decisions;
mod errands;
mod error;
mod evidence;
pub mod gateway;
pub mod guest;
mod handle;
pub mod journal;
mod machine;
mod parking;
mod requests;
mod rows;
mod shell;
mod state;

pub use command::{Acted, Batch, Command, Reply};
pub use error::{Ending, Error};
pub use handle::{Handle, Mailbox, Status, mailbox};
pub use shell::Shell;
pub use state::{Assignment, JobTerms, Terms};
