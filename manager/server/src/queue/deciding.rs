//! A decision on a parked approval. Its recording is sealed, so the decision goes into the ledger.

use anyhow::Context;
use deskgate_api::{Approval, ApprovalState, Decision, LedgerFact, Timestamp};
use deskgate_gate::approval::{OpenApproval, Refusal};
use deskgate_store::Identity;
use tokio::sync::Mutex;

use crate::manager::Manager;

#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("not run: the profile or its procedure has changed, so the job is prepared again")]
    ProfileChanged,
    #[error(transparent)]
    Store(#[from] deskgate_store::Error),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

pub async fn decide(
    manager: &Manager,
    reviewer: &Identity,
    id: &str,
    decision: Decision,
) -> Result<Approval, DecisionError> {
    // The ledger must not get a decision that the store then refuses.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let (_turn, store, now) = (ONE_AT_A_TIME.lock().await, &manager.store, Timestamp::now());
    let approval = store.approval(id, reviewer).await?.context("the approval has gone")?;
    let session = store.session(&approval.session, reviewer).await?.context("its session has gone")?;
    let record = store
        .job(approval.job.as_deref().unwrap_or_default(), reviewer)
        .await?
        .context("its job has gone")?;
    let vote = |stored| {
        let mut open = OpenApproval::new(stored).ok_or(Refusal::Closed)?;
        open.vote(&session, reviewer.principal.clone(), decision.clone(), now).map(|_| open.count_votes())
    };
    vote(approval.clone())?;

    let profile = manager.catalog.profile(reviewer, &session.profile);
    if decision.approve && profile.is_ok_and(|profile| profile.blake3() != record.profile_blake3) {
        let reason = Some("the profile or its procedure has changed".to_owned());
        let close = |stored| {
            OpenApproval::new(stored)
                .map(|open| open.close(ApprovalState::Stale, reason))
                .ok_or(Refusal::Closed)
        };
        store.amend_parked(id, close).await??;
        manager.changed();
        return Err(DecisionError::ProfileChanged);
    }
    let fact = LedgerFact::ParkedDecision {
        session: session.id.clone(),
        job: record.job.id,
        approval: approval.id,
        evidence_digest: approval.evidence_digest,
        by: reviewer.principal.clone(),
        approve: decision.approve,
    };
    manager.archive.enter(fact).await?;
    let decided = store.amend_parked(id, vote).await??;
    if decided.state != ApprovalState::Pending {
        manager.metrics.count("approval", decided.state.as_str());
    }
    manager.changed();
    Ok(decided)
}
