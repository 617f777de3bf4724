//! Why a call to the store fails.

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
    #[error("the key is in use, or was posted, by job {0}")]
    KeyQueued(String),
    #[error("the job has changed meanwhile; look at it again")]
    JobChanged,
    #[error("the batch has {staged} new jobs, and not {wanted}, so none was added")]
    IncompleteBatch { staged: usize, wanted: u32 },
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
