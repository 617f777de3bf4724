//! The routes under `/v1/approvals`.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use deskgate_api::{Approval, ApprovalState, Ask, Decision, Format, Moment, Question};
use deskgate_store::MAX_LISTED;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::access::{Caller, Right, is_id};
use super::bodies::{AgentBody, Created, Download, IdempotencyKey, Image, JsonBody, check_text};
use super::recordings::{play, readable_recording};
use super::{Problem, Shared};
use crate::manager::Manager;
use crate::session::Command;

type Result<T> = std::result::Result<T, Problem>;

const MAX_WAIT_SECONDS: u64 = 60;
const EVIDENCE_WAIT_SECONDS: u64 = 10;

pub async fn find(manager: &Manager, caller: &Caller, right: Right, id: &str) -> Result<Approval> {
    let identity = caller.with(right)?;
    let approval = if is_id(id) { manager.store.approval(id, identity).await? } else { None };
    approval
        .map(|approval| caller.shown(approval))
        .ok_or_else(|| Problem::not_found("there is no such approval"))
}

#[derive(Deserialize, JsonSchema)]
pub struct ApprovalsQuery {
    state: Option<ApprovalState>,
    /// Only the newest ones.
    #[schemars(range(min = 1, max = MAX_LISTED))]
    limit: Option<i64>,
    /// Leaves out most of the evidence.
    brief: Option<bool>,
    /// `false` leaves out those that wait parked.
    parked: Option<bool>,
}

pub async fn list(
    manager: Shared,
    caller: Caller,
    Query(filter): Query<ApprovalsQuery>,
) -> Result<Json<Vec<Approval>>> {
    let limit = Some(filter.limit.unwrap_or(MAX_LISTED)).filter(|limit| (1..=MAX_LISTED).contains(limit));
    let limit = limit.ok_or_else(|| Problem::invalid(format!("`limit` is from 1 to {MAX_LISTED}")))?;
    let (viewer, is_brief) = (caller.with(Right::See)?, filter.brief == Some(true));
    let approvals = manager
        .store
        .latest_approvals(viewer, filter.state, limit, is_brief, filter.parked != Some(false))
        .await?;
    Ok(Json(approvals.into_iter().map(|approval| caller.shown(approval)).collect()))
}

pub async fn ask(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    question: Result<AgentBody<Question>>,
) -> Result<Created<Approval>> {
    let (session, question) = (caller.live_session(&manager, Right::Drive, &id).await?, question?.0);
    check_text("text", &question.text, 2000)?;
    if question.text.trim().is_empty() {
        return Err(Problem::invalid("`text` is empty"));
    }
    Ok(Created(caller.shown(session.ask(|reply| Command::Ask { question, reply }).await?)))
}

#[derive(Deserialize, JsonSchema)]
pub struct ApprovalQuery {
    /// Seconds to wait until it is settled. Without this, only its evidence is waited for.
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    wait: Option<u64>,
}

pub async fn one(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    Query(ApprovalQuery { wait }): Query<ApprovalQuery>,
) -> Result<Json<Approval>> {
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Problem::invalid(format!("`wait` is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let deadline = Instant::now() + Duration::from_secs(wait.unwrap_or(EVIDENCE_WAIT_SECONDS));
    let has_evidence = |approval: &Approval| approval.state != ApprovalState::Preparing;
    wait_until(
        &manager,
        &caller,
        &id,
        deadline,
        if wait.is_some() { Approval::is_settled } else { has_evidence },
    )
    .await
    .map(Json)
}

/// Gives the approval once it is ready, or as it is at the deadline.
pub async fn wait_until(
    manager: &Manager,
    caller: &Caller,
    id: &str,
    deadline: Instant,
    is_ready: fn(&Approval) -> bool,
) -> Result<Approval> {
    let mut changes = manager.changes.subscribe();
    loop {
        let approval = find(manager, caller, Right::See, id).await?;
        if is_ready(&approval) || timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(approval);
        }
    }
}

/// Only whoever may decide gets the file: anyone else would have it without an approval.
pub async fn file(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Download> {
    let approval = find(&manager, &caller, Right::Decide, &id).await?;
    let session = caller.live_session(&manager, Right::Decide, &approval.session).await?;
    Ok(Download(session.ask(|reply| Command::HeldFile { approval: id, reply }).await?.into()))
}

/// The picture is taken from the recording, so the reviewer and the auditor see the same pixels.
pub async fn screenshot(
    manager: Shared,
    caller: Caller,
    Path((id, moment)): Path<(String, Moment)>,
) -> Result<Image> {
    let approval = find(&manager, &caller, Right::See, &id).await?;
    let shot = if moment == Moment::Before { approval.evidence.before } else { approval.evidence.now };
    let shot = shot.ok_or_else(|| Problem::not_found(format!("the approval has no screenshot {moment}")))?;
    manager.archive.enter_reading(&approval.session, &caller.principal(), "evidence").await?;
    let png = play(readable_recording(&manager, &approval.session).await?, move |mut player| {
        match player.frame(shot.frame)? {
            frame if frame.digest() == shot.blake3 => Ok(frame.to_png()),
            _ => Err(deskgate_recordings::Error::Damaged("its frame is not the one in the evidence".into())),
        }
    });
    Ok(Image(Format::Png, png.await?))
}

pub async fn decide(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    IdempotencyKey(key): IdempotencyKey,
    decision: Result<JsonBody<Decision>>,
) -> Result<Json<Approval>> {
    let approval = find(&manager, &caller, Right::Decide, &id).await?;
    let (reviewer, mut decision) = (caller.principal(), decision?.0);
    decision.reason.take_if(|reason| reason.trim().is_empty());
    check_text("reason", decision.reason.as_deref().unwrap_or_default(), 2000)?;
    if approval.evidence.asks == Some(Ask::Question) && decision.reason.is_none() {
        return Err(Problem::invalid("this is a question; give the answer as `reason`"));
    }

    let is_open = matches!(approval.state, ApprovalState::Preparing | ApprovalState::Pending);
    let answer = match manager.live_session(&approval.session).filter(|_| is_open) {
        _ if is_open && approval.parked => {
            crate::queue::decide(&manager, caller.with(Right::Decide)?, &id, decision.clone())
                .await
                .map_err(Problem::from)
        }
        Some(session) => {
            let (approval, reviewer, decision) = (id.clone(), reviewer.clone(), decision.clone());
            session
                .ask(|reply| Command::Decide { approval, reviewer, decision, reply })
                .await
                .map_err(Problem::from)
        }
        None => Err(Problem::conflict(format!("the approval is already {}", approval.state))),
    };
    // A resent decision learns how the first one came out.
    let mut decided = match answer {
        Err(refusal) if key.is_some() => {
            let now = find(&manager, &caller, Right::Decide, &id).await?;
            let was_sent_before = now.evidence_digest == decision.evidence_digest
                && now
                    .decisions
                    .iter()
                    .any(|one| one.reviewer == reviewer && one.approve == decision.approve);
            was_sent_before.then_some(now).ok_or(refusal)?
        }
        answer => answer?,
    };
    // The caller waits for what the session does not: the ERP's answer, or the step that the first sending began.
    if decided.decisions.len() >= decided.evidence.reviewers as usize
        && !decided.is_settled()
        && !decided.parked
    {
        let deadline =
            Instant::now() + deskgate_gateway::ANSWER_LIMIT + Duration::from_secs(EVIDENCE_WAIT_SECONDS);
        decided = wait_until(&manager, &caller, &id, deadline, Approval::is_settled).await?;
    }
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
    Ok(Json(decided.stamped(deskgate_api::Timestamp::now())))
}
