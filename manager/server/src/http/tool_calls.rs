//! A model's turn: checked whole, then run call by call as ordinary batches of actions.

use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::extract::{Path, Query};
use deskgate_api::{
    Action, ActionBatch, ActionResult, ActionStatus, Approval, PictureOptions, Unrest, Vendor,
};
use deskgate_dialects::{Answer, Call, ScreenState, Turn, Wants, screenshots_for};
use deskgate_gate::screen::check_batch;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::access::{Caller, Right};
use super::approvals::wait_until;
use super::bodies::{IdempotencyKey, JsonBody, WithHeaders};
use super::desktop::take_screenshot;
use super::queues::{self, PARSING};
use super::{Problem, Shared, calls};
use crate::manager::Manager;
use crate::session::{Batch, Command, Handle, View};

type Result<T> = std::result::Result<T, Problem>;

const MAX_WAIT_SECONDS: u64 = 3600;
const MAX_NOTE_CHARACTERS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct ToolCallsQuery {
    /// Seconds to wait for reviewers. An approved call then goes on, and is answered like any other.
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    wait: Option<u64>,
}

pub async fn run(
    manager: Shared,
    caller: Caller,
    request: calls::Call,
    Path((id, vendor)): Path<(String, Vendor)>,
    Query(ToolCallsQuery { wait }): Query<ToolCallsQuery>,
    IdempotencyKey(key): IdempotencyKey,
    emitted: Result<JsonBody<Value>>,
) -> Result<WithHeaders<Json<Value>>> {
    let session = caller.live_session(&manager, Right::Drive, &id).await?;
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Problem::invalid(format!("`wait` is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let (mut view, emitted) = (session.view()?.clone(), emitted?.0);
    view.settings = std::sync::Arc::new(screenshots_for(vendor, view.settings(), view.screen.size()).into());
    let stage = ScreenState { scale: view.scale(), pointer: view.screen.pointer() };
    let read = move || {
        let idempotency = key.map(|key| (key, blake3::hash(emitted.to_string().as_bytes())));
        Turn::read(vendor, emitted, stage).map(|turn| (turn, idempotency))
    };
    let (turn, idempotency) = queues::compute(&PARSING, &request, read).await?.map_err(Problem::invalid)?;

    session
        .count_actions(turn.calls.iter().flat_map(|call| &call.actions).map(Vec::len).sum(), &idempotency)?;
    let deadline = Instant::now() + Duration::from_secs(wait.unwrap_or(0));
    // This is a task of its own: a caller who hangs up must not stop it between a press and its release.
    let task = tokio::spawn(async move {
        let mut run = Run {
            manager: &manager,
            caller: &caller,
            request: &request,
            session: &session,
            view: &view,
            deadline,
            idempotency,
            batches: 0,
            approval: None,
            unrest: None,
        };
        let answers = run.turn(&turn.calls).await?;
        let mut statuses = answers.iter().map(|answer| answer.status);
        let stopped = statuses.find(|status| ![ActionStatus::Done, ActionStatus::Skipped].contains(status));
        let headers = [
            ("deskgate-status", Some(stopped.unwrap_or(ActionStatus::Done).to_string())),
            ("deskgate-approval", run.approval),
            ("deskgate-unsettled", run.unrest.map(|unrest| unrest.to_string())),
        ];
        Ok(WithHeaders::new(headers, Json(turn.write(&answers))))
    });
    task.await.context("running a turn")?
}

/// What became of an action that was not simply done.
enum Ending {
    Done,
    /// A request from earlier input was in its way, and has been approved.
    NotBegun,
    Stopped(ActionStatus),
}

struct Run<'a> {
    manager: &'a Manager,
    caller: &'a Caller,
    request: &'a calls::Call,
    session: &'a Handle,
    view: &'a View,
    deadline: Instant,
    idempotency: Option<(String, blake3::Hash)>,
    batches: usize,
    /// The last approval that the turn met.
    approval: Option<String>,
    unrest: Option<Unrest>,
}

fn answer(status: ActionStatus, remark: Option<String>) -> Answer {
    Answer { status, remarks: remark.into_iter().collect(), picture: None, acknowledged: false }
}

fn batch_of(call: &Call, actions: &[Action], is_flagged: bool) -> ActionBatch {
    // A flag needs an action to be held at.
    let nothing = (is_flagged && actions.is_empty()).then_some(Action::Wait { seconds: 0.0 });
    ActionBatch {
        actions: actions.iter().cloned().chain(nothing).collect(),
        note: call.note.as_ref().map(|note| note.chars().take(MAX_NOTE_CHARACTERS).collect()),
        pending_safety_checks: is_flagged.then(|| call.flags.clone()),
        ..ActionBatch::default()
    }
}

fn picture_options(call: &Call) -> PictureOptions {
    PictureOptions {
        zoom: if let Wants::Zoom(area) = call.wants { Some(area) } else { None },
        ..Default::default()
    }
}

impl Run<'_> {
    async fn turn(&mut self, calls: &[Call]) -> Result<Vec<Answer>> {
        let view = self.view;
        let mistake_in = |call: &Call| {
            let batch = batch_of(call, call.actions.as_ref().map_err(String::clone)?, true);
            check_batch(&batch, view.screen.size(), view.hardware).and(view.check(&picture_options(call)))
        };
        let mistakes: Vec<_> = calls.iter().map(|call| mistake_in(call).err()).collect();
        let mut has_stopped = mistakes.iter().any(Option::is_some);
        let mut answers = Vec::new();
        for (index, (call, mistake)) in calls.iter().zip(mistakes).enumerate() {
            let mut answer = match (&call.actions, mistake) {
                (_, Some(mistake)) => answer(
                    ActionStatus::Failed,
                    Some(format!("Nothing in this turn was executed: {mistake}.")),
                ),
                (Ok(actions), None) if !has_stopped => match mistake_in(call) {
                    Ok(()) => self.call(call, actions).await?,
                    Err(mistake) => {
                        answer(ActionStatus::Failed, Some(format!("The screen has changed: {mistake}.")))
                    }
                },
                _ => answer(
                    ActionStatus::Skipped,
                    Some("Not executed: another call in this turn was not done.".into()),
                ),
            };
            has_stopped |= answer.status != ActionStatus::Done;
            let has_picture = match call.wants {
                Wants::ScreenshotAlways => true,
                Wants::Screenshot => answer.status != ActionStatus::Skipped,
                Wants::Zoom(_) => !has_stopped,
                Wants::ScreenshotIfLast => !has_stopped && index + 1 == calls.len(),
                Wants::PointerPosition => false,
            };
            if has_picture {
                let options = Some(picture_options(call)).filter(|options| view.check(options).is_ok());
                answer.picture = Some(
                    take_screenshot(view, self.caller, self.request, options.unwrap_or_default())
                        .await?
                        .into(),
                );
            } else if call.wants == Wants::PointerPosition && !has_stopped {
                let at = view.scale().shown_point(view.screen.pointer());
                answer.remarks.insert(0, format!("X={},Y={}", at.x, at.y));
            }
            answer.acknowledged &= !call.flags.is_empty();
            answers.push(answer);
        }
        if let Some(last) = answers.iter_mut().rfind(|answer| answer.status != ActionStatus::Skipped) {
            self.report_earlier_approvals(last).await?;
        }
        Ok(answers)
    }

    /// A resent turn finds each of its batches answered, and so takes up where it stopped.
    async fn call(&mut self, call: &Call, actions: &[Action]) -> Result<Answer> {
        let (mut done, mut outcome) = (0, answer(ActionStatus::Done, None));
        loop {
            self.caller.check_access(self.manager).await?;
            let must_ask = !call.flags.is_empty() && !outcome.acknowledged;
            let batch = Batch {
                actor: self.caller.principal(),
                by_person: false,
                by_procedure: false,
                batch: batch_of(call, actions.get(done..).unwrap_or_default(), must_ask),
                must_ask,
                idempotency: self
                    .idempotency
                    .as_ref()
                    .map(|(key, hash)| (format!("{key}\n{}", self.batches), *hash)),
            };
            self.batches += 1;
            let acted = self.session.ask(|reply| Command::Act { batch, reply }).await?;
            outcome.remarks.extend(acted.posting.map(|posting| posting.for_agent()));
            let mut results = acted.results.into_iter().enumerate();
            let Some((count, result)) = results.find(|(_, result)| result.status != ActionStatus::Done)
            else {
                self.unrest = acted.settling.and_then(std::result::Result::err);
                outcome.remarks.extend(self.unrest.map(Unrest::warning));
                return Ok(outcome);
            };
            done += count;
            if let (Some(Action::Wait { seconds }), ActionStatus::Denied, Some(id)) =
                (actions.get(done), result.status, &result.approval)
                && !must_ask
            {
                // The model does as it was told, and waits for an earlier step's decision.
                self.follow(id, self.deadline.max(Instant::now() + Duration::from_secs_f64(*seconds)))
                    .await?;
                done += 1;
                continue;
            }
            let follows_own_input = self.batches > 1 || done > 0;
            match self.await_approvals(result, follows_own_input, &mut outcome).await? {
                Ending::Done => done += 1,
                Ending::NotBegun => {}
                Ending::Stopped(status) => {
                    if actions.len() > 1 {
                        let place = format!("This call stopped at step {} of {}.", done + 1, actions.len());
                        let others = "The steps before it were done; those after it were not, and will not run by themselves.";
                        outcome.remarks.insert(0, format!("{place} {others}"));
                    }
                    return Ok(Answer { status, ..outcome });
                }
            }
        }
    }

    /// Waits for the approvals that an action meets.
    async fn await_approvals(
        &mut self,
        mut result: ActionResult,
        follows_own_input: bool,
        outcome: &mut Answer,
    ) -> Result<Ending> {
        let (status, remark) = loop {
            let Some(id) = &result.approval else { break (result.status, result.for_agent()) };
            let approval = self.follow(id, self.deadline).await?;
            // An earlier turn's approval may have changed the screen that this turn was meant for.
            if !approval.is_settled() || (result.status == ActionStatus::Denied && !follows_own_input) {
                break (result.status, ActionResult { approval: Some(approval.id), ..result }.for_agent());
            }
            self.session.unreported_approvals.lock().expect("no holder panics").remove(&approval.id);
            let is_own_step = result.error.is_none();
            if !approval.has_run() {
                let status =
                    if approval.outcome.is_some() { ActionStatus::Failed } else { ActionStatus::Denied };
                let arrived =
                    if result.delivered { "The input arrived, and its request was held. " } else { "" };
                break (status, result.with_what_arrived(format!("{arrived}{}", approval.for_agent())));
            } else if is_own_step {
                outcome.acknowledged = true;
            } else if result.partial {
                let dropped = "Only the first part of this input arrived before its request was held. Look at the screen.";
                break (ActionStatus::Failed, format!("{dropped} {}", approval.for_agent()));
            } else if !result.delivered {
                return Ok(Ending::NotBegun);
            }
            outcome.remarks.extend(approval.posting.map(|posting| posting.for_agent()));
            match approval.rest {
                Some(rest) => result = rest,
                None => return Ok(Ending::Done),
            }
        };
        outcome.remarks.push(remark);
        Ok(Ending::Stopped(status))
    }

    /// The approval, or the last that took its place, once it is settled or at the deadline.
    async fn follow(&mut self, id: &str, deadline: Instant) -> Result<Approval> {
        let mut id = id.to_owned();
        loop {
            self.approval = Some(id.clone());
            self.session.unreported_approvals.lock().expect("no holder panics").insert(id.clone());
            let approval = wait_until(self.manager, self.caller, &id, deadline, Approval::is_settled).await?;
            let Some(next) = approval.replaced_by.clone() else { return Ok(approval) };
            self.session
                .unreported_approvals
                .lock()
                .expect("no holder panics")
                .remove(&std::mem::replace(&mut id, next));
        }
    }

    /// Tells the model how the approvals that it was left waiting for stand.
    async fn report_earlier_approvals(&mut self, answer: &mut Answer) -> Result<()> {
        let unreported = self.session.unreported_approvals.lock().expect("no holder panics").clone();
        for id in unreported {
            let approval = self.follow(&id, Instant::now()).await?;
            if approval.is_settled() {
                let mut unreported = self.session.unreported_approvals.lock().expect("no holder panics");
                unreported.remove(&approval.id);
                unreported.extend(approval.rest.iter().filter_map(|rest| rest.approval.clone()));
            }
            if approval.is_settled() || !answer.remarks.iter().any(|remark| remark.contains(&approval.id)) {
                answer.remarks.push(approval.for_agent());
            }
        }
        Ok(())
    }
}
