//! Tokens, sessions, approvals and alerts, in SQLite or PostgreSQL.

mod admission;
mod alerts;
mod approvals;
mod conditions;
mod deliveries;
mod documents;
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
mod search;
mod sessions;
mod terms;
mod tokens;
mod writes;

pub use deliveries::{Delivery, Subscriber};
pub use hosts::{Changes, Host};
pub use restores::Gap;
pub use retention::Deletion;
pub use search::period;
use serde::de::DeserializeOwned;
use sqlx::AnyPool;
pub use tokens::{ALL_PROFILES, Identity};

/// The most rows that a listing gives.
pub const MAX_LISTED: i64 = 1000;
const MAX_LISTED_MIB: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("database: {0}")]
    Database(sqlx::Error),
    #[error("cannot open the database {path}: {1}", path = .0.display())]
    File(std::path::PathBuf, String),
    #[error("cannot bring the database up to date: {0}")]
    Migration(sqlx::migrate::MigrateError),
    #[error("the database holds a damaged row: {0}")]
    Damaged(String),
    #[error("cannot empty the database's write-ahead log while another program reads it")]
    LogInUse,
    #[error("no random numbers: {0}")]
    Random(getrandom::Error),
    #[error("the key is in use, or was posted, by session {0}")]
    KeyTaken(String),
    /// Nothing was free in the list with this index.
    #[error("nothing is free to lease")]
    AllLeased(usize),
    #[error("{0}")]
    BadSearch(String),
}

// Not `#[from]`: the message holds the cause already, and a chain of sources would repeat it.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    /// For writes, and the reads of a session's own task.
    pool: AnyPool,
    readers: pools::Readers,
    is_sqlite: bool,
    subscribers: std::sync::Arc<[Subscriber]>,
}

impl Store {
    /// Takes a `sqlite://` or `postgres://` address, and migrates the database.
    pub async fn open(url: &str) -> Result<Self> {
        let (pool, readers) = pools::connect(url).await?;
        migrations::all().run(&pool).await.map_err(Error::Migration)?;
        let store = Self { pool, readers, is_sqlite: pools::is_sqlite(url), subscribers: [].into() };
        store.fill_in_terms().await.map(|()| store)
    }

    /// The same, and makes a SQLite file that is not there yet.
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

    /// Of a SQLite database, as it is at one moment.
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

fn parse_all<T: DeserializeOwned>(bodies: Vec<String>) -> Result<Vec<T>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}
