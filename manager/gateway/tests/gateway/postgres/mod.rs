//! The database gate, between real clients and a real PostgreSQL. It is judged by what the database then holds.

mod approvals;
mod clients;
mod colleagues;
mod logins;
mod protocol;
mod reads;
mod second_runs;
mod server;
mod ways;
