//! The queue on this host. `deskgate_queue` has its rules, and the store has all of its state.

mod deciding;
mod dispatch;
mod following;
mod settling;
mod starting;

pub use self::deciding::{DecisionError, decide};
pub use self::dispatch::{run, why_closed};
pub use self::starting::{NotStarted, claim};
