//! The database's connections. Each kind of work has its own, so that a slow kind holds up no other.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::{Error, Result};

const SEARCH_QUEUE_LIMIT: Duration = Duration::from_secs(600);

/// Connections that only read. They open when they are first needed.
#[derive(Clone)]
pub struct Readers {
    /// This pool finds a row by its key, which every call needs.
    pub lookups: AnyPool,
    /// This pool reads many rows, or large ones, that an index leads to.
    pub listings: AnyPool,
    /// This pool serves whatever may read the whole history.
    pub searches: AnyPool,
}

pub fn is_sqlite(url: &str) -> bool {
    url.starts_with("sqlite:")
}

fn options(url: &str, connections: u32) -> AnyPoolOptions {
    let options = AnyPoolOptions::new().max_connections(connections);
    if !is_sqlite(url) {
        return options;
    }
    // Or deleted rows would stay readable in the file's free pages.
    options.after_connect(|connection, _| {
        Box::pin(async { sqlx::query("PRAGMA secure_delete = ON").execute(connection).await.map(drop) })
    })
}

fn sqlite_file(url: &str) -> Result<PathBuf> {
    Ok(url.parse::<SqliteConnectOptions>()?.get_filename().to_owned())
}

/// Only its owner may read it. An address with a `mode` says for itself whether its file is made.
pub fn create_sqlite_file(url: &str) -> Result<()> {
    if !is_sqlite(url) || url.contains("mode=") || url.ends_with(":memory:") {
        return Ok(());
    }
    let file = sqlite_file(url)?;
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&file) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Error::File(file, error.to_string())),
        _ => Ok(()),
    }
}

/// PostgreSQL makes programs that migrate it take turns. For SQLite, a lock on its folder does.
/// If the folder cannot be opened, connecting will say why.
pub async fn turn_to_migrate(url: &str) -> Result<Option<File>> {
    if !is_sqlite(url) {
        return Ok(None);
    }
    let folder = File::open(sqlite_file(url)?.with_file_name(".")).ok();
    Ok(tokio::task::spawn_blocking(|| folder.filter(|folder| folder.lock().is_ok())).await.ok().flatten())
}

/// The connections that write, and those that read.
pub async fn connect(url: &str) -> Result<(AnyPool, Readers)> {
    sqlx::any::install_default_drivers();
    let writers =
        if is_sqlite(url) { sqlite_writer(url).await? } else { options(url, 8).connect(url).await? };
    // A search of SQLite takes one of the manager's own cores.
    let searches = options(url, if is_sqlite(url) { 1 } else { 2 }).acquire_timeout(SEARCH_QUEUE_LIMIT);
    let readers = Readers {
        lookups: options(url, 4).connect_lazy(url)?,
        listings: options(url, 3).connect_lazy(url)?,
        searches: searches.connect_lazy(url)?,
    };
    Ok((writers, readers))
}

async fn sqlite_writer(url: &str) -> Result<AnyPool> {
    let file = sqlite_file(url)?;
    let connect = async {
        // SQLite has one writer anyway, and one connection never finds it busy.
        let pool = options(url, 1).connect(url).await?;
        // Readers and the writer do not wait for each other, and a commit takes one sync in place of three.
        let mode: String = sqlx::query_scalar("PRAGMA journal_mode = WAL").fetch_one(&pool).await?;
        Ok::<_, sqlx::Error>((pool, mode))
    };
    match connect.await {
        Ok((pool, mode)) if mode == "wal" => Ok(pool),
        Ok(_) => Err(Error::File(file, "it must be a file on a local disk".into())),
        Err(error) => {
            let cause = file.metadata().map_or_else(|missing| missing.to_string(), |_| error.to_string());
            Err(Error::File(file, cause))
        }
    }
}

#[cfg(test)]
mod tests {
    use deskgate_api::{ApprovalState, Role, Search};

    use crate::{Identity, Store};

    #[tokio::test]
    async fn sqlite_writes_and_answers_while_a_search_has_its_connection() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Store::sqlite_url(&folder.path().join("db"))).await.unwrap();
        let mut search = store.readers.searches.begin().await.unwrap();
        sqlx::query("SELECT 1 FROM sessions").fetch_all(&mut *search).await.unwrap();

        let (principal, team, profiles) = ("ann".into(), "a".into(), vec!["*".into()]);
        let ann = Identity { role: Role::Reviewer, principal, team, profiles, session: None };
        let token = store.create_token(&ann).await.unwrap();
        assert_eq!(store.identify(&token).await.unwrap().as_ref(), Some(&ann));
        assert_eq!(store.approvals(&ann, Some(ApprovalState::Pending)).await.unwrap(), []);
        assert_eq!(store.search(&ann, &Search { live: Some(true), ..Search::default() }).await.unwrap(), []);
    }
}
