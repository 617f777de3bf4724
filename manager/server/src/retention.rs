//! Deleting recordings: by age, or on an administrator's word.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::Timestamp;
use deskgate_store::Deletion;

use crate::age::Age;
use crate::services::Services;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

/// Does nothing if the recording may not be deleted.
pub async fn delete_recording(services: &Services, deletion: Deletion) -> Result<()> {
    services.store.claim_deletion(&services.host, &deletion).await?;
    finish_deletions(services).await
}

/// Carries out every claimed deletion, also those that a crash cut short. One that fails does not hold up
/// the others.
async fn finish_deletions(services: &Services) -> Result<()> {
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let (deletions, mut result) = (services.store.claimed_deletions(&services.host).await?, Ok(()));
    if deletions.is_empty() {
        return result;
    }
    for deletion in deletions {
        result = result.and(carry_out(services, deletion).await);
    }
    // The other hosts' reports now need the approvals that the ledger has kept.
    if let Some(replica) = &services.replica {
        result = result.and(replica.send_ledger().await);
    }
    // A backup or a search may be reading. The next deletion, or the manager's stop, tries again.
    if let Err(error) = services.store.scrub().await {
        tracing::warn!("{error}");
    }
    result
}

async fn carry_out(services: &Services, deletion: Deletion) -> Result<()> {
    let session = deletion.session.clone();
    // Another host's recording has approvals to keep as well.
    let copy = services.recording_path(&session).await?;
    services.archive.with(move |archive| archive.delete(deletion, &copy)).await?;
    if let Some(replica) = &services.replica {
        replica.delete(&session).await?;
    }
    services.store.finish_deletion(&session).await?;
    services.changed();
    Ok(())
}

/// A host that was lost or restored can still have recordings that were deleted without it.
pub async fn delete_stale_copies(services: &Services) -> Result<()> {
    for deletion in services.store.deletions().await? {
        if services.archive.path(&deletion.session).exists() {
            carry_out(services, deletion).await?;
        }
    }
    Ok(())
}

/// Leaves nothing of what was deleted on the disk. Call it while no session runs.
pub async fn purge(services: &Services) {
    let results = [
        finish_deletions(services).await,
        delete_stale_copies(services).await,
        services.store.compact().await.map_err(Into::into),
    ];
    for error in results.into_iter().filter_map(Result::err) {
        tracing::error!("cannot finish deleting recordings: {error:#}");
    }
}

/// Deletes each recording once its session has been over for `retention`, until the manager stops.
pub async fn enforce(services: Arc<Services>, retention: Age) {
    while !services.stopping.is_cancelled() {
        if let Err(error) = sweep(&services, &retention).await {
            tracing::error!("cannot delete old recordings: {error:#}");
        }
        tokio::time::sleep(retention.duration.min(SWEEP_EVERY)).await;
    }
}

async fn sweep(services: &Services, Age { duration, text }: &Age) -> Result<()> {
    services.store.forget_jobs_before(Timestamp::now() - *duration).await?;
    for session in services.store.ended_before(&services.host, Timestamp::now() - *duration).await? {
        let deletion = Deletion { session, by: "retention".into(), reason: format!("older than {text}") };
        services.store.claim_deletion(&services.host, &deletion).await?;
    }
    finish_deletions(services).await
}
