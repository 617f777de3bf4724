//! The agent's actions: recorded, judged step by step, and delivered.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{Action, ActionBatch, ActionResult, ActionStatus, EventKind, Evidence, Point, Unrest};
use deskgate_gate::screen::{Intent, Judgement, Ruling, Step, check_batch};
use deskgate_helper_protocol::{Target, role};

use super::desk::{HeldStep, Obstacle, What};
use super::{Guest, Session};
use crate::http::Problem;

const MAX_IDEMPOTENCY_KEYS: usize = 10_000;

/// A batch in the screen's own coordinates.
pub struct Batch {
    pub actor: String,
    pub batch: ActionBatch,
    /// A person is asked even if no action presses anything.
    pub must_ask: bool,
    /// The `Idempotency-Key`, and the hash of what the caller sent with it.
    pub idempotency: Option<(String, blake3::Hash)>,
}

#[derive(Clone)]
pub struct Acted {
    pub results: Vec<ActionResult>,
    /// `None` if there was no wait for the desktop.
    pub settling: Option<Result<(), Unrest>>,
}

pub(super) type Answered = HashMap<String, (blake3::Hash, Acted)>;

/// The action that steps come from, and what the agent sent with it.
#[derive(Clone)]
pub struct Origin {
    pub action: Action,
    pub note: Option<String>,
    pub review: bool,
    /// The rest of a call that its vendor flagged.
    pub later_actions: Vec<Action>,
}

fn result(status: ActionStatus, approval: Option<String>, error: impl ToString) -> ActionResult {
    ActionResult { approval, error: Some(error.to_string()), ..status.into() }
}

pub(super) const FROZEN: &str = "the session is frozen until a reviewer resumes it";

pub(super) fn interrupted_by(obstacle: Obstacle, delivered: bool) -> ActionResult {
    let Obstacle::Approval(approval) = obstacle else {
        return ActionResult { delivered, ..result(ActionStatus::Denied, None, FROZEN) };
    };
    let error = match delivered {
        true => "the input arrived, and the application sent a request that is held for approval",
        false => "the application sent a request that is held for approval; any further input was dropped",
    };
    ActionResult { delivered, ..result(ActionStatus::Held, Some(approval), error) }
}

fn shown_target(
    intent: &Intent,
    judgement: &Judgement,
    target: Option<&Target>,
) -> Option<deskgate_api::Target> {
    let (target, control) = (target?, judgement.control.as_ref()?);
    Some(deskgate_api::Target {
        window: target.window.clone(),
        role: control.role.clone(),
        name: control.name.clone(),
        bounds: deskgate_gate::rect(control.bounds),
        point: intent.point(),
    })
}

impl Guest {
    /// One hit test or one focus query, once the application has handled all earlier input.
    /// `None` stands for every kind of doubt.
    pub(super) async fn look(&mut self, pointer: Option<Point>) -> Option<Target> {
        self.catch_up().await?;
        self.query(pointer).await
    }

    async fn catch_up(&mut self) -> Option<()> {
        let caught_up = async { anyhow::Ok((self.input.confirm().await?, self.helper.settle().await?)) };
        caught_up.await.inspect_err(|error| tracing::info!("no target: {error:#}")).ok().map(drop)
    }

    /// Without a pointer, it asks for the focus.
    async fn query(&self, pointer: Option<Point>) -> Option<Target> {
        let found = if pointer.is_some() { self.helper.hit_test().await } else { self.helper.focus().await };
        found.inspect_err(|error| tracing::info!("no target: {error}")).ok().flatten()
    }

    pub(super) async fn target_of(&mut self, step: &Step) -> Option<Target> {
        self.look(step.intent().point()).await
    }
}

impl Session<'_> {
    pub(super) fn settle_limit(&self) -> Duration {
        Duration::from_secs(self.desk.profile.limits.settle_seconds.0.into())
    }

    pub(super) async fn act(&mut self, asked: Batch) -> Result<Result<Acted, Problem>> {
        match asked.idempotency.as_ref().map(|(key, hash)| (self.answered.get(key), hash)) {
            Some((Some((earlier, acted)), hash)) if earlier == hash => return Ok(Ok(acted.clone())),
            Some((Some(_), _)) => {
                return Ok(Err(Problem::invalid("this Idempotency-Key was used for other actions")));
            }
            Some((None, _)) if self.answered.len() >= MAX_IDEMPOTENCY_KEYS => {
                return Ok(Err(Problem::invalid(format!(
                    "a session is limited to {MAX_IDEMPOTENCY_KEYS} idempotency keys"
                ))));
            }
            _ => {}
        }
        if let Err(error) = check_batch(&asked.batch, self.guest.screen.size(), self.guest.view.hardware) {
            return Ok(Err(Problem::invalid(error)));
        }
        let acted = self.run_batch(&asked).await?;
        self.answered.extend(asked.idempotency.map(|(key, hash)| (key, (hash, acted.clone()))));
        Ok(Ok(acted))
    }

    async fn run_batch(&mut self, Batch { actor, batch, must_ask, .. }: &Batch) -> Result<Acted> {
        let limit = batch.settle_seconds.map_or(self.settle_limit(), Duration::from_secs_f64);
        let (mut results, mut settling) = (Vec::new(), None);
        if batch.actions.is_empty() && !limit.is_zero() {
            settling = Some(self.desk.serving(self.guest.view.settle(limit)).await?);
        }
        let presses = |action| {
            let steps = self.gate.plan(action, self.guest.screen.size());
            steps.iter().flatten().any(|step| *step.intent() != Intent::Inert)
        };
        let needs_checkpoint = *must_ask && !batch.actions.iter().any(presses);
        for action in &batch.actions {
            self.desk
                .recorder
                .commit(EventKind::Action { actor: actor.clone(), action: action.clone() })
                .await?;
            let later_actions =
                batch.actions[results.len() + 1..].iter().filter(|_| *must_ask).cloned().collect();
            let origin = Origin {
                action: action.clone(),
                note: batch.remarks(),
                review: batch.needs_review(),
                later_actions,
            };
            let mut result = self.run_action(&origin, needs_checkpoint).await?;
            if result.status == ActionStatus::Done
                && results.len() + 1 == batch.actions.len()
                && !limit.is_zero()
            {
                match self.desk.serving_until_held(self.guest.view.settle(limit)).await? {
                    Ok(settled) => settling = Some(settled),
                    Err(obstacle) => result = interrupted_by(obstacle, true),
                }
            }
            self.desk.recorder.note(EventKind::ActionResult(result.clone())).await?;
            if results.push_mut(result).status != ActionStatus::Done {
                break;
            }
        }
        results.resize(batch.actions.len(), ActionStatus::Skipped.into());
        Ok(Acted { results, settling })
    }

    async fn run_action(&mut self, origin: &Origin, needs_checkpoint: bool) -> Result<ActionResult> {
        match self.desk.obstacle() {
            Some(Obstacle::Approval(approval)) => {
                let error = format!("not run: the session is waiting for approval {approval}");
                return Ok(result(ActionStatus::Denied, Some(approval), error));
            }
            Some(frozen) => return Ok(interrupted_by(frozen, false)),
            None => {}
        }
        match &origin.action {
            Action::Wait { seconds } if !needs_checkpoint => {
                let stopping = self.desk.manager.stopping.clone();
                let wait =
                    stopping.run_until_cancelled(tokio::time::sleep(Duration::from_secs_f64(*seconds)));
                let waited = self.desk.serving_until_held(wait).await?;
                return Ok(waited.map_or_else(
                    |obstacle| interrupted_by(obstacle, true),
                    |waited| {
                        waited.map_or(result(ActionStatus::Failed, None, "the manager is stopping"), |()| {
                            ActionStatus::Done.into()
                        })
                    },
                ));
            }
            Action::Type { .. } | Action::Key { .. } | Action::KeyDown { .. } | Action::HoldKey { .. } => {
                match self.desk.serving_until_held(self.guest.helper.locks()).await? {
                    Ok(Ok(Some(locks))) => self.gate.learn_locks(locks),
                    Ok(_) => {}
                    Err(obstacle) => return Ok(interrupted_by(obstacle, false)),
                }
            }
            _ => {}
        }
        let mut steps = match self.gate.plan(&origin.action, self.guest.screen.size()) {
            Ok(steps) => steps,
            Err(error) => return Ok(result(ActionStatus::Failed, None, error)),
        };
        if needs_checkpoint {
            steps.push_front(Step::checkpoint());
        }
        self.run_steps(steps, origin).await
    }

    /// After a refusal or a failure, no button stays down.
    pub(super) async fn run_steps(&mut self, steps: VecDeque<Step>, origin: &Origin) -> Result<ActionResult> {
        let mut partial = false;
        let outcome = self.judge_and_deliver(steps, origin, &mut partial).await?;
        let outcome = ActionResult { partial: partial && outcome.status != ActionStatus::Done, ..outcome };
        self.was_cut_off |= outcome.status == ActionStatus::Held && outcome.error.is_some();
        if matches!(outcome.status, ActionStatus::Denied | ActionStatus::Failed) {
            self.let_go().await?;
        }
        Ok(outcome)
    }

    async fn judge_and_deliver(
        &mut self,
        mut steps: VecDeque<Step>,
        origin: &Origin,
        has_pressed: &mut bool,
    ) -> Result<ActionResult> {
        let mut last: Option<(Step, Target)> = None;
        while let Some(mut step) = steps.pop_front() {
            let known = last
                .take()
                .filter(|(earlier, focus)| step.continues_typing(earlier, focus))
                .map(|(_, focus)| focus);
            let must_look = *step.intent() != Intent::Inert
                && known.is_none()
                && (self.gate.has_rules() || origin.review);
            let looked = if must_look {
                self.look_before_input(&step).await?
            } else {
                self.desk.obstacle().map_or(Ok(known), Err)
            };
            let target = match looked {
                Ok(target) => target,
                Err(obstacle) => return self.confirmed(interrupted_by(obstacle, false)).await,
            };
            if must_look && let Some(second) = step.split_off_second_click(target.as_ref()) {
                steps.push_front(second);
            }
            let (ruling, judgement) =
                self.judge(step.clone(), target.as_ref(), origin.review, must_look).await?;
            match ruling {
                Ruling::Allow(permit) => {
                    *has_pressed |= *step.intent() != Intent::Inert;
                    if let Err(error) = self.desk.serving(self.guest.input.deliver(permit)).await? {
                        return Ok(result(ActionStatus::Failed, None, error));
                    }
                    last = target.map(|target| (step, target));
                }
                Ruling::Hold(step) => {
                    let (rest, origin) = (steps, origin.clone());
                    return self
                        .hold(HeldStep { step, rest, origin, judgement, target, reading: None })
                        .await;
                }
                Ruling::Deny => {
                    return self.confirmed(result(ActionStatus::Denied, None, judgement.reason)).await;
                }
            }
        }
        self.confirmed(ActionStatus::Done.into()).await
    }

    /// The target, or what came in the way meanwhile. The baseline can take a
    /// while, so it comes first: nothing slow may lie between the look and the input.
    async fn look_before_input(&mut self, step: &Step) -> Result<Result<Option<Target>, Obstacle>> {
        let pointer = step.intent().point();
        match self.desk.serving_until_held(self.guest.catch_up()).await? {
            Ok(Some(())) => self.note_baseline().await?,
            other => return Ok(other.map(|_| None)),
        }
        self.desk.serving_until_held(self.guest.query(pointer)).await
    }

    async fn confirmed(&mut self, outcome: ActionResult) -> Result<ActionResult> {
        Ok(match self.desk.serving(self.guest.input.confirm()).await? {
            Err(error) if outcome.status == ActionStatus::Done => result(ActionStatus::Failed, None, error),
            _ => outcome,
        })
    }

    /// Characters that only continue a text leave no verdict of their own in the recording.
    pub(super) async fn judge(
        &mut self,
        step: Step,
        target: Option<&Target>,
        review: bool,
        looked: bool,
    ) -> Result<(Ruling, Judgement)> {
        let intent = step.intent().clone();
        let (ruling, judgement) = self.gate.judge(step, target, self.desk.pass(), review);
        if looked || !matches!(ruling, Ruling::Allow(_)) {
            let target = shown_target(&intent, &judgement, target);
            self.desk
                .recorder
                .note(EventKind::Verdict {
                    verdict: judgement.verdict,
                    rule: judgement.reason.clone(),
                    target,
                })
                .await?;
        }
        Ok((ruling, judgement))
    }

    /// Returns at once. The evidence is gathered after the agent has its answer.
    pub(super) async fn hold(&mut self, held: HeldStep) -> Result<ActionResult> {
        let (mut summary, modifiers) =
            (held.judgement.summary(held.step.intent()), self.gate.held_modifiers().to_string());
        if held.step.intent().point().is_some() && !modifiers.is_empty() {
            summary = format!("{summary} with {modifiers} down");
        }
        let goes_on = held.rest.iter().any(|step| *step.intent() != Intent::Inert);
        let is_password = held.target.as_ref().is_some_and(|target| target.control.role == role::PASSWORD);
        let evidence = Evidence {
            summary: if goes_on { format!("{summary}, and go on with the action") } else { summary },
            action: Some(held.origin.action.clone()).filter(|_| !is_password),
            later_actions: held.origin.later_actions.iter().filter(|_| !is_password).cloned().collect(),
            rule: held.judgement.reason.clone(),
            target: shown_target(held.step.intent(), &held.judgement, held.target.as_ref()),
            agent_note: held.origin.note.clone(),
            ..Evidence::default()
        };
        Ok(match self.desk.open_approval(What::Step(Box::new(held)), evidence).await? {
            Ok(approval) => ActionResult { approval: Some(approval), ..ActionStatus::Held.into() },
            Err(_) => result(ActionStatus::Denied, None, "too many approvals are open"),
        })
    }

    /// A refused drag leaves its button down. This releases it in a corner, if that is allowed.
    pub(super) async fn let_go(&mut self) -> Result<()> {
        if matches!(self.desk.obstacle(), Some(Obstacle::Frozen)) {
            return Ok(());
        }
        'places: for steps in self.gate.ways_to_let_go(self.guest.screen.frame().size()) {
            for step in steps {
                let looked = *step.intent() != Intent::Inert;
                let target =
                    if looked { self.desk.serving(self.guest.target_of(&step)).await? } else { None };
                let (Ruling::Allow(permit), _) = self.judge(step, target.as_ref(), false, looked).await?
                else {
                    continue 'places;
                };
                let _ = self.desk.serving(self.guest.input.deliver(permit)).await?;
            }
            break;
        }
        self.confirmed(ActionStatus::Done.into()).await.map(drop)
    }
}
