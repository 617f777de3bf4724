//! The database gate, for any kind of database: changed rows, their verdicts, and how a reviewer sees them.

mod evidence;
mod keys;
mod messages;
mod rows;

pub use self::keys::{Keys, random_ids};
pub use evidence::{Names, Shown, show, wanted_names};
pub use messages::{Backlog, News, Order, Sealed};
pub use rows::{JudgedRow, Row, RowChange, judge};
