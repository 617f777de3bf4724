//! Deleting recordings: by age, or on an administrator's word.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::Timestamp;
use deskgate_store::Deletion;

use crate::manager::Manager;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const MAX_AGE_SECONDS: u64 = 100 * 366 * 86_400;

/// How long a recording is kept after its session has ended.
#[derive(Clone)]
pub struct Retention {
    age: Duration,
    text: String,
}

impl std::str::FromStr for Retention {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.replace(' ', "").to_lowercase();
        let in_unit = |(unit, seconds)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
        let seconds = [('s', 1), ('h', 3600), ('d', 86_400)].into_iter().find_map(in_unit);
        let seconds = seconds.filter(|seconds| (1..=MAX_AGE_SECONDS).contains(seconds));
        let seconds =
            seconds.ok_or("give days, hours or seconds, such as 400d: above 0, and at most 100 years")?;
        Ok(Self { age: Duration::from_secs(seconds), text })
    }
}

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
        self.store.finish_deletion(&session).await?;
        self.changes.send_replace(());
        Ok(())
    }

    pub async fn keep_to(self: Arc<Self>, retention: Retention) {
        while !self.stopping.is_cancelled() {
            if let Err(error) = self.sweep(&retention).await {
                tracing::error!("cannot delete old recordings: {error:#}");
            }
            tokio::time::sleep(retention.age.min(SWEEP_EVERY)).await;
        }
    }

    async fn sweep(&self, Retention { age, text }: &Retention) -> Result<()> {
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
