//! The copies in the bucket: this host sends its recordings and its ledger, and
//! fetches images and the other hosts' recordings.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use deskgate_recordings::keyring::Keyring;
use deskgate_recordings::timestamps;
use deskgate_store::Store;

use crate::archive::Archive;
use crate::backup::hash_of;
use crate::bucket::Bucket;
use crate::home::{Home, create_private_folder};
use crate::profiles::Profiles;

/// A session's end waits this long for its upload. After that, the next `send` makes it.
const FIRST_ATTEMPT_LIMIT: Duration = Duration::from_secs(30);
const STOP_LIMIT: Duration = Duration::from_secs(15);
const COPY_LASTS: Duration = Duration::from_secs(600);

fn key_of(session: &str) -> String {
    format!("recordings/{session}.dgrec")
}

fn stamp_key_of(session: &str) -> String {
    format!("recordings/{session}.tsr")
}

/// Where a recording or its stamp stays once another has taken its name.
fn aside(key: &str) -> String {
    key.replacen('/', "/replaced/", 1)
}

fn ledger_key_of(host: &str) -> String {
    format!("ledgers/{host}.txt")
}

pub struct Replica {
    pub(crate) bucket: Bucket,
    pub(crate) home: Home,
    pub(crate) host: String,
    pub(crate) archive: Archive,
    pub(crate) store: Store,
    pub(crate) run_folder: PathBuf,
    /// The length of the ledger when it was last sent, or 0.
    pub(crate) ledger_bytes: tokio::sync::Mutex<u64>,
}

impl Replica {
    /// This file exists once the bucket has the recording.
    fn sent_marker(&self, session: &str) -> Result<PathBuf> {
        Ok(create_private_folder(self.archive.folder().join("sent"))?.join(session))
    }

    fn fetched_copy(&self, session: &str) -> Result<PathBuf> {
        Ok(create_private_folder(self.run_folder.join("fetched"))?.join(format!("{session}.dgrec")))
    }

    /// After a restore, the bucket's copy of the ledger is the only one with the entries since the backup.
    async fn save_diverged_ledger(&self, key: &str) -> Result<()> {
        let folder = tempfile::tempdir_in(&self.run_folder)?;
        let (own, stored) = (self.home.ledger_path(), folder.path().join("ledger"));
        self.bucket.get(key, &stored).await?;
        let Ok(bytes) = stored.metadata().map(|file| file.len()) else { return Ok(()) };
        let paths = [own, stored.clone()];
        let hash_of_start = move |path| {
            anyhow::Ok(
                blake3::Hasher::new().update_reader(std::fs::File::open(path)?.take(bytes))?.finalize(),
            )
        };
        let [own_hash, stored_hash] = tokio::task::spawn_blocking(move || paths.map(hash_of_start)).await?;
        let stored_hash = stored_hash?;
        if own_hash? != stored_hash {
            self.bucket
                .put(&format!("ledgers/replaced/{}-{:.16}.txt", self.host, stored_hash.to_string()), &stored)
                .await?;
        }
        Ok(())
    }

    /// A backup has only the start of a recording that was open, and the bucket may have all of it.
    async fn put_without_loss(&self, key: &str, file: &Path) -> Result<()> {
        let folder = tempfile::tempdir_in(&self.run_folder)?;
        let stored = folder.path().join("stored");
        self.bucket.get(key, &stored).await?;
        if stored.exists() {
            let paths = [file.to_owned(), stored.clone()];
            let [own, other] = tokio::task::spawn_blocking(|| paths.map(|path| hash_of(&path))).await?;
            if own? == other? {
                return Ok(());
            } else if !self.bucket.has(&aside(key)).await? {
                self.bucket.put(&aside(key), &stored).await?;
            }
        }
        self.bucket.put(key, file).await
    }

    /// Hosts hand each other the keys to their recordings through the database, since the bucket is not trusted.
    async fn exchange_keys(&self) -> Result<()> {
        if self.store.is_sqlite() {
            return Ok(());
        }
        let (shared, mut others) = (self.store.recording_keys().await?, Keyring::default());
        others.add(shared.join("\n").as_bytes(), "the database's keys")?;
        let own =
            self.archive.with(move |archive| Ok(archive.ledger.merge_recording_keys(&others)?.identities()));
        for identity in own.await?.into_values().filter(|identity| !shared.contains(identity)) {
            self.store.add_recording_key(&identity).await?;
        }
        Ok(())
    }

    async fn upload_stamp(&self, session: &str) -> Result<()> {
        let (stamp, sent) = (
            timestamps::file_of(&self.archive.path(session)),
            self.sent_marker(session)?.with_extension("tsr"),
        );
        if !sent.exists() && stamp.exists() {
            self.put_without_loss(&stamp_key_of(session), &stamp).await?;
            std::fs::write(sent, "")?;
        }
        Ok(())
    }

    async fn upload(&self, session: &str) -> Result<()> {
        self.exchange_keys().await?;
        let path = self.archive.path(session);
        self.put_without_loss(&key_of(session), &path).await?;
        // It may have been deleted meanwhile.
        if path.exists() {
            Ok(std::fs::write(self.sent_marker(session)?, "")?)
        } else {
            self.bucket.delete(&key_of(session)).await
        }
    }

    pub async fn upload_promptly(&self, session: &str) {
        let sent = tokio::time::timeout(FIRST_ATTEMPT_LIMIT, self.upload(session)).await;
        if let Err(error) = sent.context("it takes too long").flatten() {
            tracing::warn!(session, "the recording is not in the store yet: {error:#}");
        }
    }

    pub async fn delete(&self, session: &str) -> Result<()> {
        for copy in [self.sent_marker(session)?, self.fetched_copy(session)?] {
            let _ = (std::fs::remove_file(timestamps::file_of(&copy)), std::fs::remove_file(copy));
        }
        for key in [stamp_key_of(session), key_of(session)] {
            self.bucket.delete(&aside(&key)).await?;
            self.bucket.delete(&key).await?;
        }
        Ok(())
    }

    /// Gives the path of a short-lived copy, which does not exist if the bucket lacks the recording.
    pub async fn fetch(&self, session: &str) -> Result<PathBuf> {
        let copy = self.fetched_copy(session)?;
        if !copy.exists() {
            self.exchange_keys().await?;
            self.bucket.get(&key_of(session), &copy).await?;
            let copy = copy.clone();
            tokio::spawn(async {
                tokio::time::sleep(COPY_LASTS).await;
                let _ = tokio::fs::remove_file(timestamps::file_of(&copy)).await;
                tokio::fs::remove_file(copy).await
            });
        }
        Ok(copy)
    }

    pub async fn fetch_with_stamp(&self, session: &str) -> Result<PathBuf> {
        let copy = self.fetch(session).await?;
        self.bucket.get(&stamp_key_of(session), &timestamps::file_of(&copy)).await.map(|()| copy)
    }

    /// The `copy` does not exist afterwards if that host has sent none.
    pub async fn fetch_ledger(&self, host: &str, copy: &Path) -> Result<()> {
        self.bucket.get(&ledger_key_of(host), copy).await
    }

    pub async fn send_ledger(&self) -> Result<()> {
        let mut sent = self.ledger_bytes.lock().await;
        let (ledger, bytes) = (self.home.ledger_path(), self.home.ledger_path().metadata()?.len());
        if bytes != *sent {
            let key = ledger_key_of(&self.host);
            if *sent == 0 {
                self.save_diverged_ledger(&key).await?;
            }
            self.bucket.put(&key, &ledger).await?;
            *sent = bytes;
        }
        Ok(())
    }

    /// Sends each closed recording, stamp and entry that the bucket lacks.
    pub async fn send(&self) -> Result<()> {
        self.exchange_keys().await?;
        for session in self.archive.with(|archive| archive.sessions()).await? {
            if !self.archive.marker(&session).exists() && !self.sent_marker(&session)?.exists() {
                self.upload(&session).await?;
            }
            self.upload_stamp(&session).await?;
        }
        self.send_ledger().await
    }

    /// The other hosts need it all for their reports, and this one may never start again.
    pub async fn send_before_stopping(&self) {
        let sent = tokio::time::timeout(STOP_LIMIT, self.send()).await;
        if let Err(error) = sent.context("it takes too long").flatten() {
            tracing::warn!("the store is brought up to date at the next start: {error:#}");
        }
    }

    pub async fn pull_images(&self, profiles: &Profiles) -> Result<()> {
        for name in profiles.values().map(|profile| profile.image.clone()).collect::<BTreeSet<_>>() {
            if let Some(image) = self.bucket.pull_image(self.home.path(), &name).await? {
                self.archive.with(|archive| archive.enter_images(&[image])).await?;
            }
        }
        Ok(())
    }
}
