//! What a manager sends to the store, and fetches from it.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Bucket;
use crate::home::create_private_folder;
use crate::manager::Manager;

const SHARE_EVERY: Duration = Duration::from_secs(60);
/// A session's end waits no longer. The next round tries again.
const FIRST_ATTEMPT_LIMIT: Duration = Duration::from_secs(30);
const COPY_LASTS: Duration = Duration::from_secs(600);

fn key_of(session: &str) -> String {
    format!("recordings/{session}.dgrec")
}

impl Manager {
    /// This file exists once the store has the recording.
    fn sent_marker(&self, session: &str) -> Result<PathBuf> {
        Ok(create_private_folder(self.archive.folder().join("sent"))?.join(session))
    }

    fn fetched_copy(&self, session: &str) -> Result<PathBuf> {
        Ok(create_private_folder(self.hypervisor.run_folder().join("fetched"))?
            .join(format!("{session}.dgrec")))
    }

    /// After a restore, the store's copy of the ledger is the only one with the entries since the backup.
    async fn save_diverged_ledger(&self, bucket: &Bucket, key: &str) -> Result<()> {
        let folder = tempfile::tempdir_in(self.hypervisor.run_folder())?;
        let (own, stored) = (self.home.ledger_path(), folder.path().join("ledger"));
        bucket.get(key, &stored).await?;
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
            bucket
                .put(&format!("ledgers/replaced/{}-{:.16}.txt", self.host, stored_hash.to_string()), &stored)
                .await?;
        }
        Ok(())
    }

    async fn send_recording(&self, session: &str) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        let path = self.archive.path(session);
        bucket.put(&key_of(session), &path).await?;
        // It may have been deleted meanwhile.
        if path.exists() {
            Ok(std::fs::write(self.sent_marker(session)?, "")?)
        } else {
            bucket.delete(&key_of(session)).await
        }
    }

    pub async fn share_recording(&self, session: &str) {
        let sent = tokio::time::timeout(FIRST_ATTEMPT_LIMIT, self.send_recording(session)).await;
        if let Err(error) = sent.context("it takes too long").flatten() {
            tracing::warn!(session, "the recording is not in the store yet: {error:#}");
        }
    }

    pub async fn delete_shared(&self, session: &str) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        for copy in [self.sent_marker(session)?, self.fetched_copy(session)?] {
            let _ = std::fs::remove_file(copy);
        }
        bucket.delete(&key_of(session)).await
    }

    /// This host's own file, or else a copy from the store.
    pub async fn recording_path(&self, session: &str) -> Result<PathBuf> {
        let own = self.archive.path(session);
        let Some(bucket) = self.bucket.as_ref().filter(|_| !own.exists()) else { return Ok(own) };
        let copy = self.fetched_copy(session)?;
        if !copy.exists() {
            bucket.get(&key_of(session), &copy).await?;
            let copy = copy.clone();
            tokio::spawn(async {
                tokio::time::sleep(COPY_LASTS).await;
                tokio::fs::remove_file(copy).await
            });
        }
        Ok(copy)
    }

    async fn share_all(&self, ledger_bytes: &mut u64) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        for session in self.archive.with(|archive| archive.sessions()).await? {
            if !self.archive.marker(&session).exists() && !self.sent_marker(&session)?.exists() {
                self.send_recording(&session).await?;
            }
        }
        let (ledger, bytes) = (self.home.ledger_path(), self.home.ledger_path().metadata()?.len());
        if bytes != *ledger_bytes {
            let key = format!("ledgers/{}.txt", self.host);
            if *ledger_bytes == 0 {
                self.save_diverged_ledger(bucket, &key).await?;
            }
            bucket.put(&key, &ledger).await?;
            *ledger_bytes = bytes;
        }
        self.pull_images(&self.profiles()).await
    }

    pub async fn pull_images(&self, profiles: &crate::profiles::Profiles) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        for name in
            profiles.values().map(|profile| profile.image.clone()).collect::<std::collections::BTreeSet<_>>()
        {
            if let Some(image) = bucket.pull_image(self.home.path(), &name).await? {
                self.archive.with(|archive| archive.enter_images(&[image])).await?;
            }
        }
        Ok(())
    }

    pub async fn keep_sharing(self: Arc<Self>) {
        let mut ledger_bytes = 0;
        loop {
            if let Err(error) = self.share_all(&mut ledger_bytes).await {
                self.metrics.count("store", "failed");
                tracing::error!("cannot bring the store up to date: {error:#}");
            }
            tokio::time::sleep(SHARE_EVERY).await;
        }
    }
}
