//! Sessions as they run: a wall of all, and one in full.

mod control;
mod feed;
mod session;
mod wall;

pub use session::LiveSession;
pub use wall::Wall;
