//! The database gate for PostgreSQL. `docs/databases.md` says what it promises.
//!
//! All that is particular to PostgreSQL is in this folder. Rules and evidence are in `deskgate_gate::sql`.

mod backend;
pub mod capture;
mod changes;
mod connection;
mod conversation;
pub mod database;
mod greeting;
pub mod inquiry;
mod keys;
mod locks;
pub mod login;
mod messages;
mod reads;
pub mod serve;
mod statements;
mod tables;
mod transaction;
