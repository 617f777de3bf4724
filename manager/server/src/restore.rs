//! Putting a backup into an empty home.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use deskgate_api::LedgerFact;
use deskgate_recordings::ledger;
use deskgate_store::{Deletion, Gap, Store};
use deskgate_vm::Image;

use crate::archive::Archive;
use crate::backup::{INDEX, LEDGER, POSTGRESQL, SQLITE, copy, hash_of, run_on_postgresql};
use crate::home::{Home, local_user};

/// The backup's files, once each has been checked against its hash.
fn checked_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let index = fs::read(folder.join(INDEX))
        .with_context(|| format!("{} is no finished backup", folder.display()))?;
    let index: BTreeMap<PathBuf, String> = serde_json::from_slice(&index)
        .with_context(|| format!("{} is damaged", folder.join(INDEX).display()))?;
    for (name, hash) in &index {
        let is_inside = name.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        ensure!(
            is_inside && hash_of(&folder.join(name))? == *hash,
            "{} is damaged",
            folder.join(name).display()
        );
    }
    Ok(index.into_keys().collect())
}

/// Marks a database as restored. The backup's ledger was copied after it, and so can know of later
/// holds and deletions.
async fn prepare(store: &Store, folder: &Path) -> Result<Gap> {
    let gap = store.mark_restored().await?;
    let entries = ["hold_", "recording_deleted"].map(|kind| ledger::entries(&folder.join(LEDGER), kind));
    for entry in entries.into_iter().collect::<Result<Vec<_>, _>>()?.concat() {
        match entry.fact {
            _ if entry.time < gap.known_until => {}
            LedgerFact::HoldPlaced { session, reason, .. } => {
                store.set_legal_hold(&session, Some(&reason)).await?;
            }
            LedgerFact::HoldReleased { session, .. } => _ = store.set_legal_hold(&session, None).await?,
            LedgerFact::RecordingDeleted { session, by, reason } => {
                store.note_deletion(&Deletion { session, by, reason }).await?
            }
            _ => {}
        }
    }
    Ok(gap)
}

/// The database is prepared aside, so that a restore which is cut short leaves no database with the old tokens.
async fn restore_sqlite(home: &Home, folder: &Path) -> Result<Gap> {
    let aside = tempfile::tempdir_in(home.private_folder("state")?)?;
    let path = aside.path().join("database");
    std::io::copy(&mut fs::File::open(folder.join(SQLITE))?, &mut fs::File::create(&path)?)?;
    let store = Store::open(&Store::sqlite_url(&path)).await?;
    let gap = prepare(&store, folder).await?;
    store.copy_to(&home.usual_database()?.to_string_lossy()).await?;
    fs::File::open(home.usual_database()?)?.sync_all()?;
    Ok(gap)
}

async fn restore_files(home: &Home, folder: &Path, names: &[PathBuf]) -> Result<()> {
    for part in ["keys", "recordings/open"] {
        home.private_folder(part)?;
    }
    for name in names.iter().filter(|name| *name != POSTGRESQL && *name != SQLITE) {
        let Ok(image) = name.strip_prefix("images") else {
            copy(&folder.join(name), &home.path().join(name))?;
            continue;
        };
        if let Some(image) = image.to_str().and_then(|path| path.strip_suffix("/image.json")) {
            let source = &folder.join("images").join(image);
            let fetch = |_, to: PathBuf| async move {
                let from = source.join(to.file_name().unwrap_or_default());
                if from.exists() { copy(&from, &to) } else { Ok(()) }
            };
            Image::receive(home.path(), image, &fs::read(folder.join(name))?, fetch).await?;
        }
    }
    Ok(())
}

/// Gives the time that the restored database knows nothing of, or `None` if PostgreSQL was left as it is.
pub async fn restore(home: &Home, folder: &Path, database: Option<String>) -> Result<Option<Gap>> {
    let names = checked_files(folder)?;
    let is_used = ["keys/signing.key", LEDGER, SQLITE].iter().any(|name| home.path().join(name).exists());
    ensure!(!is_used, "{} is in use; move it aside, or set DESKGATE_HOME", home.path().display());
    let gap = match (database, names.contains(&POSTGRESQL.into())) {
        (Some(url), true) => {
            let flags = ["--single-transaction", "--no-owner"];
            run_on_postgresql("pg_restore", &url, &flags, &folder.join(POSTGRESQL))
                .context("the database must be empty")?;
            let prepared = async { prepare(&Store::open(&url).await?, folder).await }.await;
            Some(prepared.context("the database is not safe to use; empty it, and restore again")?)
        }
        (None, true) => None,
        (given, false) => {
            ensure!(given.is_none(), "SQLite is restored into the home; give no database");
            Some(restore_sqlite(home, folder).await?)
        }
    };
    restore_files(home, folder, &names).await?;
    home.ledger()?.append(LedgerFact::Restored { by: local_user(), tokens_revoked: gap.is_some() })?;
    Archive::open(home)?.recover_abandoned("it was open when the backup was made")?;
    Ok(gap)
}
