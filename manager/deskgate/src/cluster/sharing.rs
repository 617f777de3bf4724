//! What a manager sends to the store, and fetches from it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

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
        let _ = std::fs::remove_file(self.sent_marker(session)?);
        bucket.delete(&key_of(session)).await
    }

    /// This host's own file, or else a copy from the store.
    pub async fn recording_path(&self, session: &str) -> Result<PathBuf> {
        let own = self.archive.path(session);
        let Some(bucket) = self.bucket.as_ref().filter(|_| !own.exists()) else { return Ok(own) };
        let copy = create_private_folder(self.hypervisor.run_folder().join("fetched"))?
            .join(format!("{session}.dgrec"));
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
            bucket.put(&format!("ledgers/{}.txt", self.host), &ledger).await?;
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
