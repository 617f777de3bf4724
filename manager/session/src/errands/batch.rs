//! A batch of actions: checked whole, recorded, run in order, and answered once.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use deskgate_api::{Action, ActionResult, ActionStatus, EventKind, ProcedureRun, Session};
use deskgate_gate::screen::{Intent, Step, check_batch};
use deskgate_gate::typing;
use deskgate_helper_protocol::Target;

use super::by_name::ByName;
use super::outcome;
use super::steps::{Steps, is_judged, look_for_focus};
use super::verdict::{interrupted_by, not_now, result};
use super::wait::{Interruption, Progress, Wait, Wake};
use crate::guest::{Report, Task};
use crate::state::database::Uncommitted;
use crate::state::inbox::{Origin, Sender};
use crate::state::{Obstacle, State, seconds};
use crate::{Acted, Batch, Error};

const MAX_IDEMPOTENCY_KEYS: usize = 10_000;
/// Once the desktop is at rest, the ERP's answers are only a moment behind.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// Rows that take longer to read are held after the batch is answered.
const SEALING_LIMIT: Duration = Duration::from_secs(20);

type Answer = Progress<Result<Acted, Error>>;

pub struct BatchErrand {
    asked: Batch,
    /// The vendor wants a person asked, and no action has a step at which to ask.
    needs_checkpoint: bool,
    acted: Acted,
    /// The running action, if that has a target.
    by_name: Option<ByName>,
    /// What the last action has read.
    value: Option<String>,
    stage: Stage,
}

/// From `CheckingOutcome` to `Running`, the stages repeat for each action.
enum Stage {
    New,
    CheckingOutcome,
    Performing,
    ReadingLocks,
    FindingFocus,
    Waiting,
    Running(Box<Steps>),
    Settling,
    SealingRows,
    AwaitingAnswers,
    CheckingOutcomeAgain,
}

impl BatchErrand {
    pub fn new(asked: Batch) -> Self {
        Self {
            asked,
            needs_checkpoint: false,
            acted: Acted::default(),
            by_name: None,
            value: None,
            stage: Stage::New,
        }
    }

    pub fn sender(&self) -> Sender {
        if self.asked.by_person { Sender::Person } else { Sender::Agent }
    }

    /// The actions that have no result yet, beginning with the one that runs.
    fn remaining(&self) -> &[Action] {
        &self.asked.batch.actions[self.acted.results.len()..]
    }

    /// The plain action that runs.
    fn input(&self) -> &Action {
        self.by_name.as_ref().and_then(|by_name| by_name.input.as_ref()).unwrap_or(&self.remaining()[0])
    }

    fn wait(&mut self, stage: Stage, wait: Wait) -> Answer {
        self.stage = stage;
        Break(wait)
    }

    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Answer {
        let obstacle = state.obstacle(self.sender());
        match &mut self.stage {
            Stage::New => match self.admit(state) {
                Ok(None) if self.remaining().is_empty() => self.settle(state, Interruption::PersonWaits),
                Ok(None) => self.begin_action(state),
                Ok(Some(earlier)) => Continue(Ok(earlier)),
                Err(error) => Continue(Err(error)),
            },
            Stage::CheckingOutcome => {
                if self.may_change_screen() && obstacle.is_none() {
                    outcome::conclude(state, wake, true);
                }
                self.start_input(state, obstacle)
            }
            Stage::Performing => {
                let sender = self.sender();
                match self.by_name.as_mut().and_then(|by_name| by_name.take_answer(state, wake, sender)) {
                    Some(result) => self.finish_action(state, result),
                    None => self.wait(Stage::CheckingOutcome, outcome::look(state, true)),
                }
            }
            Stage::ReadingLocks => {
                if let Wake::Guest(Report::Locks(locks)) = wake {
                    state.gate.learn_locks(locks);
                }
                let origin = self.origin();
                let enters_text = typing::first_characters(&origin.action).is_some();
                let wait = look_for_focus(state, &origin, is_judged(state, &origin));
                // For other keys, only a procedure that is learned from the recording needs the focus.
                let presses_keys =
                    matches!(origin.action, Action::Key { .. } | Action::Type { .. }) && !origin.is_by_name;
                self.wait(Stage::FindingFocus, wait.only_if(enters_text || presses_keys))
            }
            Stage::FindingFocus => match obstacle {
                Some(obstacle) => self.refuse_action(state, interrupted_by(obstacle, false)),
                None => self.run_action(state, wake.sight().target),
            },
            Stage::Waiting => self.finish_action(
                state,
                match (obstacle, wake) {
                    (Some(obstacle), _) => interrupted_by(obstacle, true),
                    (None, Wake::TimedOut) => ActionStatus::Done.into(),
                    (None, _) => result(ActionStatus::Failed, None, "the manager is stopping"),
                },
            ),
            Stage::Running(steps) => {
                let result = steps.advance(state, wake)?;
                self.finish_input(state, result)
            }
            Stage::Settling => {
                let result = match (wake, obstacle) {
                    (Wake::Guest(Report::Settled(settled)), _) => {
                        self.acted.settling = Some(settled);
                        ActionStatus::Done.into()
                    }
                    (Wake::Interrupted, Some(obstacle)) => interrupted_by(obstacle, true),
                    _ => ActionStatus::Done.into(),
                };
                if result.status == ActionStatus::Done && self.acted.settling.is_some() {
                    state.seal_if_due();
                }
                if result.status == ActionStatus::Done && state.uncommitted == Uncommitted::Sealing {
                    return self.wait(Stage::SealingRows, Wait::answers(state, SEALING_LIMIT));
                }
                self.note_last_result(state, result)
            }
            Stage::SealingRows => {
                let result =
                    obstacle.map_or(ActionStatus::Done.into(), |obstacle| interrupted_by(obstacle, true));
                self.note_last_result(state, result)
            }
            Stage::AwaitingAnswers => self.wait(Stage::CheckingOutcomeAgain, outcome::look(state, false)),
            Stage::CheckingOutcomeAgain => {
                outcome::conclude(state, wake, false);
                Continue(Ok(self.answer(state)))
            }
        }
    }

    /// Gives the earlier answer if this batch has been run already.
    fn admit(&mut self, state: &mut State) -> Result<Option<Acted>, Error> {
        let (Batch { actor, by_person, by_procedure, batch, must_ask, idempotency }, answered) =
            (&self.asked, &state.memory.answered);
        let invalid = |why: &str| Err(Error::InvalidBatch(why.to_owned()));
        match idempotency.as_ref().map(|(key, hash)| (answered.get(key), hash)) {
            Some((Some((earlier, acted)), hash)) if earlier == hash => return Ok(Some(acted.clone())),
            Some((Some(_), _)) => return invalid("this Idempotency-Key was used for other actions"),
            Some((None, _)) if answered.len() >= MAX_IDEMPOTENCY_KEYS => {
                return invalid(&format!("a session is limited to {MAX_IDEMPOTENCY_KEYS} idempotency keys"));
            }
            _ => {}
        }
        check_batch(batch, state.screen, state.hardware).map_err(Error::InvalidBatch)?;
        let running = state.books.session.procedure.as_ref().filter(|run| run.is_under_way());
        if let Some(ProcedureRun { name, .. }) =
            running.filter(|_| !(*by_person || *by_procedure || batch.actions.is_empty()))
        {
            return Err(Error::ProcedureRuns(name.clone()));
        } else if *by_person && state.driver() != Some(actor) {
            return Err(Error::NotTheDriver);
        }
        // An admin can also send input as an agent would, and is then no more fit to approve it.
        let Session { started_by, driven_by, .. } = &mut state.books.session;
        let sender =
            actor.split_once(" of ").filter(|_| *by_procedure).map_or(actor.as_str(), |(_, caller)| caller);
        let is_own = sender == started_by || sender.strip_prefix("agent of ") == Some(started_by);
        if (*by_person || !(is_own || batch.actions.is_empty()))
            && !driven_by.iter().any(|person| person == sender)
        {
            driven_by.push(sender.to_owned());
        }
        if !batch.actions.is_empty() {
            state.memory.last_note = batch.remarks();
        }
        let presses = |action| {
            state.gate.plan(action, state.screen).iter().flatten().any(|step| *step.intent() != Intent::Inert)
        };
        self.needs_checkpoint = *must_ask && !batch.actions.iter().any(presses);
        Ok(None)
    }

    fn origin(&self) -> Origin {
        let (Batch { batch, must_ask, .. }, actions) = (&self.asked, self.remaining());
        Origin {
            note: batch.remarks(),
            needs_review: batch.needs_review(),
            later_actions: if *must_ask { actions[1..].to_vec() } else { Vec::new() },
            is_by_name: self.by_name.is_some() || self.asked.by_procedure,
            ..Origin::new(self.sender(), self.input().clone())
        }
    }

    fn may_change_screen(&self) -> bool {
        !matches!(self.input(), Action::Wait { .. } | Action::Move { .. }) && self.input().target().is_none()
    }

    fn begin_action(&mut self, state: &mut State) -> Answer {
        let action = &self.remaining()[0];
        self.by_name = action.target().map(|_| ByName::new(&self.asked.actor, action));
        let looks = self.may_change_screen() && state.obstacle(self.sender()).is_none();
        self.wait(Stage::CheckingOutcome, if looks { outcome::look(state, true) } else { Wait::NOTHING })
    }

    fn start_input(&mut self, state: &mut State, obstacle: Option<Obstacle>) -> Answer {
        let refusal = match obstacle {
            Some(Obstacle::Approval(approval)) => {
                let error = format!("not run: the session is waiting for approval {approval}");
                Some(result(ActionStatus::Denied, Some(approval), error))
            }
            Some(other) => Some(interrupted_by(other, false)),
            None => state.memory.hand_back_notice.take_if(|_| !self.asked.by_person).map(not_now),
        };
        if let Some(refusal) = refusal {
            return self.refuse_action(state, refusal);
        } else if let Some(by_name) = self.by_name.as_ref().filter(|by_name| by_name.input.is_none()) {
            return self.wait(Stage::Performing, by_name.ask_guest(self.sender()));
        }
        let uses_keys = matches!(
            self.input(),
            Action::Type { .. } | Action::Key { .. } | Action::KeyDown { .. } | Action::HoldKey { .. }
        );
        self.wait(
            Stage::ReadingLocks,
            Wait::guest(Task::ReadLocks).unless_blocked(self.sender()).only_if(uses_keys),
        )
    }

    /// Gives the action as it was recorded, and whether its text goes on in another field.
    fn record_action(&self, state: &mut State, focus: Option<&Target>) -> (Action, bool) {
        let (action, continues) = typing::recordable(self.input(), focus.map(|focus| &focus.control));
        state.books.commit(EventKind::Action {
            actor: self.asked.actor.clone(),
            action: action.clone(),
            continues,
            focus: focus.map(|focus| state.secrets.shown(focus, None).into()),
            by_name: self.by_name.is_some(),
        });
        (action, continues)
    }

    fn refuse_action(&mut self, state: &mut State, refusal: ActionResult) -> Answer {
        match self.by_name.as_mut().filter(|by_name| by_name.input.is_none()) {
            Some(by_name) => by_name.record(state, false),
            None => _ = self.record_action(state, None),
        }
        self.finish_input(state, refusal)
    }

    fn run_action(&mut self, state: &mut State, focus: Option<Target>) -> Answer {
        let (mut origin, focus) = (self.origin(), focus.as_ref());
        match (typing::first_characters(&origin.action), &origin.action) {
            (Some(_), Action::KeyUp { .. }) | (None, Action::Wait { .. }) => {}
            (characters, action) => {
                state.secrets.note_input(
                    characters.as_deref().unwrap_or_default(),
                    typing::leaves_field(action),
                    focus.filter(|_| characters.is_some()),
                );
            }
        }
        let continues;
        (origin.recorded, continues) = self.record_action(state, focus);
        origin.is_masked =
            origin.recorded != origin.action && typing::is_secret(focus.map(|focus| &focus.control));
        if let (Action::Wait { seconds }, false) = (&origin.action, self.needs_checkpoint) {
            let wait = Wait::time(state, Duration::from_secs_f64(*seconds));
            return self.wait(Stage::Waiting, wait.unless(Interruption::ObstacleOrStop(origin.sender)));
        }
        let mut steps = match state.gate.plan(&origin.action, state.screen) {
            Ok(steps) => steps,
            Err(error) => return self.finish_input(state, result(ActionStatus::Failed, None, error)),
        };
        if !continues {
            steps.iter_mut().for_each(|step| _ = step.take_text());
        }
        if self.needs_checkpoint {
            steps.push_front(Step::checkpoint());
        }
        self.wait(Stage::Running(Steps::new(steps, origin, focus.is_some()).into()), Wait::NOTHING)
    }

    fn finish_input(&mut self, state: &mut State, result: ActionResult) -> Answer {
        match &self.by_name {
            Some(by_name) if result.status == ActionStatus::Done && !by_name.is_last => {
                state.books.note(EventKind::ActionResult(result));
                self.wait(Stage::Performing, by_name.ask_guest(self.sender()))
            }
            Some(by_name) => self.finish_action(state, by_name.result_of(result)),
            None => self.finish_action(state, result),
        }
    }

    /// The last action has its result only once the desktop has settled.
    fn finish_action(&mut self, state: &mut State, result: ActionResult) -> Answer {
        let is_done = result.status == ActionStatus::Done;
        if is_done && self.remaining().len() == 1 {
            self.value = result.value;
            return self.settle(state, Interruption::Obstacle(self.sender()));
        }
        self.note_result(state, result);
        if is_done { self.begin_action(state) } else { self.await_answers(state) }
    }

    fn note_result(&mut self, state: &mut State, result: ActionResult) {
        state.books.note(EventKind::ActionResult(result.clone()));
        self.acted.results.push(result);
    }

    fn note_last_result(&mut self, state: &mut State, result: ActionResult) -> Answer {
        if !self.remaining().is_empty() {
            let value = self.value.take();
            self.note_result(state, ActionResult { value, ..result });
        }
        self.await_answers(state)
    }

    fn settle(&mut self, state: &State, interruption: Interruption) -> Answer {
        let usual = seconds(state.profile.limits.settle_seconds.0);
        let limit = self.asked.batch.settle_seconds.map_or(usual, Duration::from_secs_f64);
        // The database gate takes a posting to be whole once the desktop has settled, so it gets the full wait.
        let is_brief = self.asked.by_procedure && state.profile.sql.is_none();
        self.wait(
            Stage::Settling,
            Wait::guest(if is_brief { Task::SettleBriefly(limit) } else { Task::Settle(limit) })
                .unless(interruption)
                .only_if(!limit.is_zero()),
        )
    }

    fn await_answers(&mut self, state: &State) -> Answer {
        let has_settled = self.acted.settling == Some(Ok(()));
        self.wait(Stage::AwaitingAnswers, Wait::answers(state, ANSWER_LIMIT).only_if(has_settled))
    }

    fn answer(&mut self, state: &mut State) -> Acted {
        let mut acted = std::mem::take(&mut self.acted);
        acted.results.resize(self.asked.batch.actions.len(), ActionStatus::Skipped.into());
        if !self.asked.by_person {
            acted.posting = state.postings.take_unreported();
        }
        state
            .memory
            .answered
            .extend(self.asked.idempotency.take().map(|(key, hash)| (key, (hash, acted.clone()))));
        acted
    }
}
