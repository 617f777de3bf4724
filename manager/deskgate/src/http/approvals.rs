//! The routes under `/v1/approvals`.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use deskgate_api::{Approval, ApprovalState, Decision, Moment};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::access::{Caller, Right, is_id};
use super::problem::{JsonBody, check_text};
use super::sessions::{PNG, idempotency_key};
use super::{Problem, Shared, read_recording};
use crate::manager::Manager;
use crate::session::Command;

type Result<T> = std::result::Result<T, Problem>;

const MAX_WAIT_SECONDS: u64 = 60;
const EVIDENCE_WAIT_SECONDS: u64 = 10;

async fn find(manager: &Manager, caller: &Caller, right: Right, id: &str) -> Result<Approval> {
    let identity = caller.with(right)?;
    let approval = if is_id(id) { manager.store.approval(id, identity).await? } else { None };
    approval.ok_or_else(|| Problem::not_found("there is no such approval"))
}

#[derive(Deserialize)]
pub struct Filter {
    state: Option<ApprovalState>,
}

pub async fn list(
    manager: Shared,
    caller: Caller,
    Query(filter): Query<Filter>,
) -> Result<Json<Vec<Approval>>> {
    Ok(Json(manager.store.approvals(caller.with(Right::See)?, filter.state).await?))
}

#[derive(Deserialize)]
pub struct Patience {
    wait: Option<u64>,
}

/// With `wait`, a long poll until it is settled. Without, a short one until it has its evidence.
pub async fn one(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    Query(Patience { wait }): Query<Patience>,
) -> Result<Json<Approval>> {
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Problem::invalid(format!("`wait` is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let deadline = Instant::now() + Duration::from_secs(wait.unwrap_or(EVIDENCE_WAIT_SECONDS));
    let mut changes = manager.changes.subscribe();
    loop {
        let approval = find(&manager, &caller, Right::See, &id).await?;
        let is_ready =
            if wait.is_some() { approval.is_settled() } else { approval.state != ApprovalState::Preparing };
        if is_ready || timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(Json(approval));
        }
    }
}

/// Taken from the recording, so the reviewer and the auditor see the same pixels.
pub async fn screenshot(
    manager: Shared,
    caller: Caller,
    Path((id, moment)): Path<(String, Moment)>,
) -> Result<impl IntoResponse> {
    let approval = find(&manager, &caller, Right::See, &id).await?;
    let shot = if moment == Moment::Before { approval.evidence.before } else { approval.evidence.now };
    let shot = shot.ok_or_else(|| Problem::not_found(format!("the approval has no screenshot {moment}")))?;
    let png =
        read_recording(&manager, &approval.session, move |recording| match recording.frame(shot.frame)? {
            frame if frame.digest() == shot.blake3 => Ok(frame.to_png()),
            _ => Err(deskgate_recordings::Error::Damaged("its frame is not the one in the evidence".into())),
        });
    Ok((PNG, png.await?))
}

pub async fn decide(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    decision: Result<JsonBody<Decision>>,
) -> Result<Json<Approval>> {
    let approval = find(&manager, &caller, Right::Decide, &id).await?;
    let (reviewer, mut decision) = (caller.principal(), decision?.0);
    decision.reason.take_if(|reason| reason.trim().is_empty());
    check_text("reason", decision.reason.as_deref().unwrap_or_default(), 2000)?;

    let was_sent_before = approval
        .decisions
        .iter()
        .any(|earlier| earlier.reviewer == reviewer && earlier.approve == decision.approve);
    if idempotency_key(&headers)?.is_some()
        && was_sent_before
        && approval.evidence_digest == decision.evidence_digest
    {
        return Ok(Json(approval));
    }
    let is_open = matches!(approval.state, ApprovalState::Preparing | ApprovalState::Pending);
    let session = manager.live_session(&approval.session).filter(|_| is_open);
    let session =
        session.ok_or_else(|| Problem::conflict(format!("the approval is already {}", approval.state)))?;
    let decided = session
        .ask(|reply| Command::Decide { approval: id, reviewer, decision: decision.clone(), reply })
        .await?;
    // A caller that only looks at the status must not take this for an approval that ran.
    if decision.approve && !matches!(decided.state, ApprovalState::Pending | ApprovalState::Approved) {
        let next =
            decided.replaced_by.map(|next| format!("; approval {next} takes its place")).unwrap_or_default();
        return Err(Problem::conflict(format!(
            "not run: the approval is {}: {}{next}",
            decided.state,
            decided.reason.unwrap_or_default()
        )));
    }
    Ok(Json(decided))
}
