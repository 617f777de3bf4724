//! What a session and its database gate say to each other.

use deskgate_api::Posting;

use super::evidence::Names;
use super::keys::Keys;
use super::rows::JudgedRow;

/// What the application takes for committed, and is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backlog {
    #[default]
    Empty,
    Deferred,
    Held,
}

#[derive(Debug)]
pub enum News {
    /// Comes whenever it changes, and after each of the application's transactions while it is held.
    Backlog(Backlog),
    /// The answer to [`Order::Seal`] while the application is in the middle of a transaction that writes.
    Busy,
    Sealed(Box<Sealed>),
    /// The answer to [`Order::Commit`].
    Concluded(Posting),
    /// The backlog was rolled back, for this reason.
    Lost(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Read the backlog, and let the application wait until it is decided.
    Seal,
    /// Commit exactly what was sealed.
    Commit,
    /// Drop the backlog, and serve the guest no more.
    RollBack,
}

#[derive(Debug)]
pub struct Sealed {
    /// The database's number for it, by which it can be asked what became of it.
    pub transaction: String,
    /// Tells its server from any other.
    pub database: String,
    /// Without those that are discarded.
    pub rows: Vec<JudgedRow>,
    pub names: Names,
    pub keys: Keys,
}
