//! The database gate, for any kind of database: changed rows, their verdicts, and how a reviewer sees them.

mod evidence;
mod messages;
mod rows;

pub use evidence::{Names, Shown, show, wanted_names};
pub use messages::{Backlog, News, Order, Sealed};
pub use rows::{JudgedRow, Row, RowChange, judge};
