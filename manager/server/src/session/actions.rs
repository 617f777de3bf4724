//! One action: judged step by step, and delivered.

use std::collections::VecDeque;

use anyhow::Result;
use deskgate_api::{Action, ActionResult, ActionStatus, EventKind, Evidence, Point};
use deskgate_gate::pass::Pass;
use deskgate_gate::screen::{self, Intent, Judgement, Ruling, Step};
use deskgate_gate::typing;
use deskgate_helper_protocol::{Target, role};

use super::desk::{HeldStep, Obstacle, What};
use super::takeover::{locked_out, not_now};
use super::{Guest, Session};

/// The action that steps come from, and what the agent sent with it.
#[derive(Clone)]
pub struct Origin {
    pub action: Action,
    /// The action as far as it is recorded.
    pub recorded: Action,
    /// Some of it may have gone into a password field.
    pub is_masked: bool,
    /// Who sent it, if it was not the agent.
    pub person: Option<String>,
    pub note: Option<String>,
    pub review: bool,
    /// The rest of a call that its vendor flagged.
    pub later_actions: Vec<Action>,
}

pub(super) fn result(status: ActionStatus, approval: Option<String>, error: impl ToString) -> ActionResult {
    ActionResult { approval, error: Some(error.to_string()), ..status.into() }
}

pub(super) const FROZEN: &str = "the session is frozen until a reviewer resumes it";

pub(super) fn interrupted_by(obstacle: Obstacle, delivered: bool) -> ActionResult {
    let approval = match obstacle {
        Obstacle::Approval(approval) => approval,
        Obstacle::Frozen => return ActionResult { delivered, ..not_now(FROZEN) },
        Obstacle::TakenOver(person) => return ActionResult { delivered, ..not_now(locked_out(&person)) },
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
    Some(screen::shown(&target?.window, judgement.control.as_ref()?, intent.point()))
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
        caught_up.await.inspect_err(|error| tracing::info!("no target: {error:#}")).ok()?;
        if self.view.recogniser.is_none() {
            return Some(());
        }
        // The second wait is for what the host's answer changes.
        self.input.wait_for_reaction().await;
        self.view.traffic.idle().await;
        self.input.wait_for_reaction().await.then_some(())
    }

    /// Without a pointer, it asks for the focus.
    async fn query(&self, pointer: Option<Point>) -> Option<Target> {
        let found = if pointer.is_some() { self.helper.hit_test().await } else { self.helper.focus().await };
        let found = found.inspect_err(|error| tracing::info!("no target: {error}")).ok()??;
        match &self.view.recogniser {
            Some(recogniser) if found.control.role == role::OPAQUE => {
                Some(recogniser.target(&self.screen.frame(), pointer).await)
            }
            _ => Some(found),
        }
    }

    pub(super) async fn target_of(&mut self, step: &Step) -> Option<Target> {
        self.look(step.intent().point()).await
    }
}

impl Session<'_> {
    /// After a refusal or a failure, no button stays down. With `has_looked`, the focus was just found.
    pub(super) async fn run_steps(
        &mut self,
        steps: VecDeque<Step>,
        origin: &Origin,
        has_looked: bool,
    ) -> Result<ActionResult> {
        let mut partial = false;
        let outcome = self.judge_and_deliver(steps, origin.clone(), has_looked, &mut partial).await?;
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
        mut origin: Origin,
        mut has_looked: bool,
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
            has_looked &= !self.place_edit(&step).await?;
            let mut is_caught_up =
                matches!(step.intent(), Intent::Keys(_)) && std::mem::take(&mut has_looked);
            if let Some(text) = step.take_text() {
                let focus = match self.look_for_focus(must_look).await? {
                    Ok(focus) => focus,
                    Err(obstacle) => return self.confirmed(interrupted_by(obstacle, false)).await,
                };
                origin.is_masked |= typing::is_secret(focus.as_ref().map(|focus| &focus.control));
                self.record_later_text(text, focus.as_ref()).await?;
                is_caught_up = focus.is_some();
            }
            let looked = match (must_look, is_caught_up) {
                // Asked again, since the recording was synced after the first answer.
                (true, true) => self.desk.serving_until_held(self.guest.query(None)).await?,
                (true, false) => self.look_before_input(step.intent().point()).await?,
                (false, _) => self.desk.obstacle().map_or(Ok(known), Err),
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
                    // The driver may still hold earlier characters, which the evidence has to show.
                    let _ = self.desk.serving(self.guest.input.confirm()).await?;
                    return self
                        .hold(HeldStep { step, rest: steps, origin, judgement, target, reading: None })
                        .await;
                }
                Ruling::Deny => {
                    return self.confirmed(result(ActionStatus::Denied, None, judgement.reason)).await;
                }
            }
        }
        self.confirmed(ActionStatus::Done.into()).await
    }

    /// Finds out whether the edited field lies in a table, if the verdict on `step` turns on that.
    pub(super) async fn place_edit(&mut self, step: &Step) -> Result<bool> {
        if !self.gate.needs_place_of_edit(step) {
            return Ok(false);
        }
        let guest = &mut self.guest;
        let showing = async {
            guest.catch_up().await?;
            guest.view.controls().await.ok()
        };
        let showing = self.desk.serving_until_held(showing).await?;
        self.gate.place_edit(showing.ok().flatten().as_deref());
        Ok(true)
    }

    /// The target, or what came in the way meanwhile. The baseline can take a
    /// while, so it comes first: nothing slow may lie between the look and the input.
    pub(super) async fn look_before_input(
        &mut self,
        pointer: Option<Point>,
    ) -> Result<Result<Option<Target>, Obstacle>> {
        match self.desk.serving_until_held(self.guest.catch_up()).await? {
            Ok(Some(())) => self.note_baseline().await?,
            other => return Ok(other.map(|_| None)),
        }
        if self.desk.pass().as_ref().is_some_and(Pass::awaits_dialog) {
            self.showing = self.desk.serving(self.guest.view.controls()).await?.unwrap_or_default();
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
        let pass =
            self.desk.pass().as_mut().filter(|_| ![Intent::Inert, Intent::Checkpoint].contains(&intent));
        let is_unexpected = pass
            .zip(target)
            .is_some_and(|(pass, target)| pass.meets_unexpected_dialog(target, &self.showing));
        let (ruling, mut judgement) =
            self.gate.judge(step, target, self.desk.pass(), review || is_unexpected);
        if is_unexpected && matches!(ruling, Ruling::Hold(_)) {
            judgement.reason = "this is not the dialog that the approved sequence names".into();
        }
        if looked || !matches!(ruling, Ruling::Allow(_)) {
            let (basis, target) =
                (screen::basis(&intent, target).map(Box::new), shown_target(&intent, &judgement, target));
            self.desk
                .recorder
                .note(EventKind::Verdict {
                    verdict: judgement.verdict,
                    rule: judgement.reason.clone(),
                    target,
                    basis,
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
        let evidence = Evidence {
            summary: if goes_on { format!("{summary}, and go on with the action") } else { summary },
            action: Some(held.origin.recorded.clone()),
            later_actions: held
                .origin
                .later_actions
                .iter()
                .map(|action| typing::recordable(action, None).0)
                .collect(),
            rule: held.judgement.reason.clone(),
            target: shown_target(held.step.intent(), &held.judgement, held.target.as_ref()),
            agent_note: held.origin.note.clone(),
            ..Evidence::default()
        };
        // A takeover may have come since the verdict, and has voided the agent's approvals.
        if let (Some(person), None) = (self.desk.inbox.driver.clone(), &held.origin.person) {
            return Ok(interrupted_by(Obstacle::TakenOver(person), false));
        }
        Ok(match self.desk.open_approval(What::Step(Box::new(held)), evidence).await? {
            Ok(approval) => ActionResult { approval: Some(approval), ..ActionStatus::Held.into() },
            Err(_) => result(ActionStatus::Denied, None, "too many approvals are open"),
        })
    }

    /// A refused drag leaves its button down. This releases it in a corner, if that is allowed.
    pub(super) async fn let_go(&mut self) -> Result<()> {
        if matches!(self.desk.obstacle(), Some(Obstacle::Frozen | Obstacle::TakenOver(_))) {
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
