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

    /// Also for those that a crash or a failure cut short.
    pub async fn finish_deletions(&self) -> Result<()> {
        static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        for deletion in self.store.claimed_deletions(&self.host).await? {
            self.carry_out(deletion).await?;
        }
        Ok(())
    }

    async fn carry_out(&self, deletion: Deletion) -> Result<()> {
        let session = deletion.session.clone();
        self.archive.with(|archive| archive.delete(deletion)).await?;
        self.delete_shared(&session).await?;
        self.store.finish_deletion(&session).await?;
        self.changed();
        Ok(())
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
        self.finish_deletions().await?;
        for session in self.store.ended_before(&self.host, Timestamp::now() - *age).await? {
            self.delete_recording(Deletion {
                session,
                by: "retention".into(),
                reason: format!("older than {text}"),
            })
            .await?;
        }
        Ok(())
    }
}
