//! The manager: it admits sessions, serves them over HTTP and MCP, and keeps their recordings.
//!
//! It prints nothing. Whatever it has to say goes through `tracing`.

mod admission;
pub mod age;
pub mod archive;
pub mod backup;
pub mod bucket;
mod bundle;
pub mod capacity;
pub mod catalog;
pub mod catch_up;
pub mod cluster;
pub mod config;
pub mod home;
pub mod host_access;
pub mod http;
pub mod images;
mod indexing;
pub mod launch;
pub mod manager;
mod metrics;
pub mod pdf;
mod pool;
mod procedures;
pub mod profiles;
mod queue;
mod recorder;
mod replica;
mod report;
pub mod restore;
pub mod retention;
mod secrets;
pub mod services;
pub mod session;
pub mod sign_in;
mod stamping;
mod standby;
mod standby_upkeep;
pub mod stock;
pub mod timestamp_authority;
pub mod tokens;
pub mod webhooks;
