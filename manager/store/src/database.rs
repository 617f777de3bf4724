//! Opening, checking and copying the database as a whole.

use crate::{Error, Result, Store, migrations, pools};

impl Store {
    /// Takes a `sqlite://` or `postgres://` address, and migrates the database.
    pub async fn open(url: &str) -> Result<Self> {
        let _turn = pools::turn_to_migrate(url).await?;
        let (pool, readers) = pools::connect(url).await?;
        migrations::all().run(&pool).await.map_err(Error::Migration)?;
        let store = Self { pool, readers, is_sqlite: pools::is_sqlite(url), subscribers: [].into() };
        store.fill_in_terms().await.map(|()| store)
    }

    /// Makes a SQLite file that is not there yet, and opens it.
    pub async fn open_or_create(url: &str) -> Result<Self> {
        pools::create_sqlite_file(url)?;
        Self::open(url).await
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(sqlx::query("SELECT 1").execute(&self.readers.lookups).await.map(drop)?)
    }

    /// Empties SQLite's write-ahead log, which keeps old copies of deleted rows. PostgreSQL needs no call.
    pub async fn scrub(&self) -> Result<()> {
        if !self.is_sqlite {
            return Ok(());
        }
        // The checkpoint would wait for a running search, and every write for the checkpoint.
        let _no_search = self.readers.searches.acquire().await?;
        let is_busy: i64 =
            sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&self.pool).await?;
        if is_busy == 0 { Ok(()) } else { Err(Error::LogInUse) }
    }

    /// Copies a SQLite database as it is at one moment.
    pub async fn copy_to(&self, path: &str) -> Result<()> {
        Ok(sqlx::query("VACUUM INTO $1").bind(path).execute(&self.pool).await.map(drop)?)
    }

    pub fn sqlite_url(path: &std::path::Path) -> String {
        let path = percent_encoding::percent_encode(
            path.as_os_str().as_encoded_bytes(),
            percent_encoding::NON_ALPHANUMERIC,
        );
        format!("sqlite://{}?mode=rwc", path.to_string().replace("%2F", "/"))
    }
}
