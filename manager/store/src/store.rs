//! The handle to the database. Each other file adds its own queries to it.

use std::sync::Arc;

use sqlx::AnyPool;

use crate::pools::Readers;

#[derive(Clone)]
pub struct Store {
    /// This pool takes all writes, and the reads of a session's own task.
    pub(crate) pool: AnyPool,
    pub(crate) readers: Readers,
    pub(crate) is_sqlite: bool,
    pub(crate) subscribers: Arc<[Subscriber]>,
}

#[derive(Clone)]
pub struct Subscriber {
    pub url: String,
    pub team: String,
}
