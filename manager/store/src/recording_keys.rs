//! The keys to recordings, which hosts hand each other so that a recording outlives its host.

use crate::{Result, Store};

impl Store {
    /// Then it has one host.
    pub fn is_sqlite(&self) -> bool {
        self.is_sqlite
    }

    pub async fn recording_keys(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT identity FROM recording_keys").fetch_all(&self.pool).await?)
    }

    pub async fn add_recording_key(&self, identity: &str) -> Result<()> {
        let add = sqlx::query("INSERT INTO recording_keys (identity) VALUES ($1) ON CONFLICT DO NOTHING");
        Ok(add.bind(identity).execute(&self.pool).await.map(drop)?)
    }
}
