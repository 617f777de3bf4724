//! A batch of actions: checked whole, recorded, run in order, and answered once.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::{Action, ActionBatch, ActionResult, ActionStatus, EventKind, Posting, Unrest};
use deskgate_gate::screen::{Intent, Step, check_batch};
use deskgate_gate::typing;
use deskgate_helper_protocol::Target;

use super::Session;
use super::actions::{Origin, interrupted_by, result};
use super::desk::Obstacle;
use super::takeover::not_now;
use crate::http::Problem;

const MAX_IDEMPOTENCY_KEYS: usize = 10_000;

/// A batch in the screen's own coordinates.
pub struct Batch {
    pub actor: String,
    /// It is from whoever has taken over.
    pub by_person: bool,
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
    pub posting: Option<Posting>,
}

pub(super) type Answered = HashMap<String, (blake3::Hash, Acted)>;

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
        if asked.by_person && !self.desk.inbox.admit_input(&asked.actor) {
            return Ok(Err(Problem::conflict("take the session over first")));
        }
        self.desk.is_agents_turn = !asked.by_person;
        let acted = self.run_batch(&asked).await?;
        self.answered.extend(asked.idempotency.map(|(key, hash)| (key, (hash, acted.clone()))));
        Ok(Ok(acted))
    }

    async fn run_batch(&mut self, Batch { actor, by_person, batch, must_ask, .. }: &Batch) -> Result<Acted> {
        let limit = batch.settle_seconds.map_or(self.settle_limit(), Duration::from_secs_f64);
        let (mut results, mut settling) = (Vec::new(), None);
        if batch.actions.is_empty() && !limit.is_zero() {
            // A person must not wait behind this.
            let mut settle = std::pin::pin!(self.guest.view.settle(limit));
            while settling.is_none() && self.desk.inbox.driver.is_none() && self.desk.urgent.is_empty() {
                settling = self.desk.next_or(&mut settle).await?;
            }
        }
        let presses = |action| {
            let steps = self.gate.plan(action, self.guest.screen.size());
            steps.iter().flatten().any(|step| *step.intent() != Intent::Inert)
        };
        let needs_checkpoint = *must_ask && !batch.actions.iter().any(presses);
        for action in &batch.actions {
            let later_actions =
                batch.actions[results.len() + 1..].iter().filter(|_| *must_ask).cloned().collect();
            let origin = Origin {
                action: action.clone(),
                recorded: action.clone(),
                is_masked: false,
                person: by_person.then(|| actor.clone()),
                note: batch.remarks(),
                review: batch.needs_review(),
                later_actions,
            };
            if !matches!(action, Action::Wait { .. } | Action::Move { .. }) && self.desk.obstacle().is_none()
            {
                self.look_for_outcome(true).await?;
            }
            let mut result = self.run_action(actor, origin, needs_checkpoint).await?;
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
        if settling == Some(Ok(())) {
            self.desk.collect_answers(Duration::from_secs(1)).await?;
        }
        self.look_for_outcome(false).await?;
        Ok(Acted { results, settling, posting: self.desk.postings.untold.take_if(|_| !by_person) })
    }

    /// Learns the keyboard's locks and, for an action that enters characters, the focus.
    async fn prepare_keys(&mut self, origin: &Origin) -> Result<Result<Option<Target>, Obstacle>> {
        if let Action::Type { .. } | Action::Key { .. } | Action::KeyDown { .. } | Action::HoldKey { .. } =
            origin.action
        {
            match self.desk.serving_until_held(self.guest.helper.locks()).await? {
                Ok(Ok(locks)) => self.gate.learn_locks(locks),
                Ok(_) => {}
                Err(obstacle) => return Ok(Err(obstacle)),
            }
        }
        match typing::first_characters(&origin.action) {
            Some(_) => self.look_for_focus(self.gate.has_rules() || origin.review).await,
            None => Ok(Ok(None)),
        }
    }

    async fn run_action(
        &mut self,
        actor: &str,
        mut origin: Origin,
        needs_checkpoint: bool,
    ) -> Result<ActionResult> {
        let prepared = match self.desk.obstacle() {
            Some(Obstacle::Approval(approval)) => {
                let error = format!("not run: the session is waiting for approval {approval}");
                Err(result(ActionStatus::Denied, Some(approval), error))
            }
            Some(other) => Err(interrupted_by(other, false)),
            None if let Some(news) = self.untold_hand_back.take_if(|_| origin.person.is_none()) => {
                Err(not_now(news))
            }
            None => self.prepare_keys(&origin).await?.map_err(|obstacle| interrupted_by(obstacle, false)),
        };
        let known = prepared.iter().flatten().next();
        let (recorded, continues) = self.record_action(actor, &origin.action, known).await?;
        origin.is_masked = recorded != origin.action && typing::is_secret(known.map(|focus| &focus.control));
        origin.recorded = recorded;
        let focus = match prepared {
            Ok(focus) => focus,
            Err(refusal) => return Ok(refusal),
        };
        if let (Action::Wait { seconds }, false) = (&origin.action, needs_checkpoint) {
            return self.wait(Duration::from_secs_f64(*seconds)).await;
        }
        let mut steps = match self.gate.plan(&origin.action, self.guest.screen.size()) {
            Ok(steps) => steps,
            Err(error) => return Ok(result(ActionStatus::Failed, None, error)),
        };
        if !continues {
            steps.iter_mut().for_each(|step| _ = step.take_text());
        }
        if needs_checkpoint {
            steps.push_front(Step::checkpoint());
        }
        self.run_steps(steps, &origin, focus.is_some()).await
    }

    async fn wait(&mut self, time: Duration) -> Result<ActionResult> {
        let stopping = self.desk.manager.stopping.clone();
        Ok(
            match self.desk.serving_until_held(stopping.run_until_cancelled(tokio::time::sleep(time))).await?
            {
                Ok(Some(())) => ActionStatus::Done.into(),
                Ok(None) => result(ActionStatus::Failed, None, "the manager is stopping"),
                Err(obstacle) => interrupted_by(obstacle, true),
            },
        )
    }
}
