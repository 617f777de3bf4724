//! Tokens, sessions, approvals and alerts, in SQLite or PostgreSQL.

mod admission;
mod alerts;
mod approvals;
mod conditions;
mod database;
mod deliveries;
mod documents;
mod error;
mod hosts;
mod keys;
mod listings;
mod migrations;
mod pools;
mod presence;
mod purge;
mod reports;
mod restores;
mod retention;
mod rows;
mod search;
mod sessions;
mod store;
mod terms;
mod tokens;
mod writes;

pub use deliveries::Delivery;
pub use error::{Error, Result};
pub use hosts::{Changes, Host};
pub use restores::Gap;
pub use retention::Deletion;
pub use rows::MAX_LISTED;
pub use search::period;
pub use store::{Store, Subscriber};
pub use tokens::{ALL_PROFILES, Identity};
