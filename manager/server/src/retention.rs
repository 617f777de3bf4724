//! Deleting recordings: by age, or on an administrator's word.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::Timestamp;
use deskgate_store::Deletion;

use crate::age::Age;
use crate::manager::Manager;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

impl Manager {
    /// Does nothing if the recording may not be deleted.
    pub async fn delete_recording(&self, deletion: Deletion) -> Result<()> {
        self.store.claim_deletion(&self.host, &deletion).await?;
        self.finish_deletions().await
    }

    /// Also for those that a crash or a failure cut short. One that fails does not hold up the others.
    pub async fn finish_deletions(&self) -> Result<()> {
        static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        let (deletions, mut result) = (self.store.claimed_deletions(&self.host).await?, Ok(()));
        if deletions.is_empty() {
            return result;
        }
        for deletion in deletions {
            result = result.and(self.carry_out(deletion).await);
        }
        // A backup or a search may be reading. The next deletion, or the manager's stop, tries again.
        if let Err(error) = self.store.scrub().await {
            tracing::warn!("{error}");
        }
        result
    }

    async fn carry_out(&self, deletion: Deletion) -> Result<()> {
        let session = deletion.session.clone();
        self.archive.with(|archive| archive.delete(deletion)).await?;
        self.delete_shared(&session).await?;
        self.store.finish_deletion(&session).await?;
        self.changed();
        Ok(())
    }

    /// For a host that was lost or restored, and so has recordings that were deleted without it.
    pub async fn delete_stale_copies(&self) -> Result<()> {
        for deletion in self.store.deletions().await? {
            if self.archive.path(&deletion.session).exists() {
                self.carry_out(deletion).await?;
            }
        }
        Ok(())
    }

    /// Leaves nothing of what was deleted on the disk. Call it while no session runs.
    pub async fn clear_remains(&self) {
        let results = [
            self.finish_deletions().await,
            self.delete_stale_copies().await,
            self.store.compact().await.map_err(Into::into),
        ];
        for error in results.into_iter().filter_map(Result::err) {
            tracing::error!("cannot finish deleting recordings: {error:#}");
        }
    }

    pub async fn keep_to(self: Arc<Self>, retention: Age) {
        while !self.stopping.is_cancelled() {
            if let Err(error) = self.sweep(&retention).await {
                tracing::error!("cannot delete old recordings: {error:#}");
            }
            tokio::time::sleep(retention.age.min(SWEEP_EVERY)).await;
        }
    }

    async fn sweep(&self, Age { age, text }: &Age) -> Result<()> {
        for session in self.store.ended_before(&self.host, Timestamp::now() - *age).await? {
            let deletion = Deletion { session, by: "retention".into(), reason: format!("older than {text}") };
            self.store.claim_deletion(&self.host, &deletion).await?;
        }
        self.finish_deletions().await
    }
}
