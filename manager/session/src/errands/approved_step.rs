//! A step that its reviewers have agreed to: checked again, claimed, and run once.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use deskgate_api::{ActionResult, ActionStatus, Approval, EventKind, Outcome};
use deskgate_gate::pass::Pass;
use deskgate_gate::profile::{FollowUp, Profile, ScreenRule};
use deskgate_gate::screen::{Ruling, Step};
use deskgate_helper_protocol::Target;

use super::batch::ANSWER_LIMIT;
use super::outcome;
use super::steps::Steps;
use super::verdict::{hold, interrupted_by, judge};
use super::wait::{On, Progress, Wait, Wake};
use crate::decisions::{self, Claimed};
use crate::evidence;
use crate::guest::{Report, Sight, Task};
use crate::state::inbox::{HeldStep, Origin, Sender, Subject};
use crate::state::phase::Grant;
use crate::state::postings::Sign;
use crate::state::{LeftDown, State, seconds};

/// `None` if the approval was withdrawn meanwhile.
type Answer = Progress<Option<Approval>>;

pub struct ApprovedStep {
    id: String,
    stage: Stage,
}

enum Stage {
    New,
    /// The messages that show before the step are no sign of its outcome.
    ReadingMessages(Option<Sign>),
    Rechecking(Option<Sign>),
    ReadingStore {
        sign: Option<Sign>,
        has_same_fields: bool,
        target: Option<Box<Target>>,
    },
    Delivering {
        rest: VecDeque<Step>,
        origin: Box<Origin>,
    },
    RunningRest(Box<Steps>, Sender),
    Settling(ActionResult, Sender),
    AwaitingAnswers(Outcome, ActionResult),
    CheckingOutcome(Outcome, ActionResult),
}

fn sign_of(profile: &Profile, rule: &ScreenRule) -> Option<Sign> {
    let is_covered =
        |name: &str| rule.then.iter().any(|next| matches!(next, FollowUp::Request(next) if next.0 == name));
    let mut wire_rules = profile.wire.iter().flat_map(|wire| &wire.rules).map(toml::Spanned::get_ref);
    match wire_rules.find(|wire| wire.outcome.is_some() && is_covered(&wire.name)) {
        Some(wire) => Some(Sign::Answer { rule: wire.name.clone(), has_sent_others: false }),
        None => Some(Sign::Screen { rule: rule.outcome.clone()?.into(), earlier: None, watch: None }),
    }
}

/// A field's text is checked with the other fields, where a clock can be excused.
fn without_value(target: Option<&Target>) -> Option<Target> {
    let mut target = target?.clone();
    (target.control.value, target.row) = (None, Vec::new());
    Some(target)
}

impl ApprovedStep {
    pub fn new(id: String) -> Self {
        Self { id, stage: Stage::New }
    }

    fn wait(&mut self, stage: Stage, wait: Wait) -> Answer {
        self.stage = stage;
        Break(wait)
    }

    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Answer {
        let held = state.phase.held(&self.id).and_then(|held| Some((held, held.step()?)));
        match (std::mem::replace(&mut self.stage, Stage::New), held) {
            (Stage::New, Some((_, step))) => {
                let sign = step.judgement.rule.as_ref().and_then(|rule| sign_of(&state.profile, rule));
                let wait = Wait::guest(Task::ReadMessages).only_if(matches!(sign, Some(Sign::Screen { .. })));
                self.wait(Stage::ReadingMessages(sign), wait)
            }
            (Stage::ReadingMessages(mut sign), Some((_, step))) => {
                if let Some(Sign::Screen { earlier, .. }) = &mut sign {
                    *earlier = wake.messages().map(|(texts, _)| texts);
                }
                let task = Task::Recheck { approval: self.id.clone(), point: step.step.intent().point() };
                self.wait(Stage::Rechecking(sign), Wait::guest(task))
            }
            (Stage::Rechecking(sign), Some((held, _))) => {
                let (has_same_fields, target) = match wake {
                    Wake::Guest(Report::Recheck { has_same_fields, target }) => (has_same_fields, target),
                    _ => (false, None),
                };
                let wait = Wait::on(On::Store(evidence::writes_query(state, &held.records, None)));
                self.wait(Stage::ReadingStore { sign, has_same_fields, target }, wait)
            }
            (Stage::ReadingStore { sign, has_same_fields, target }, Some((held, step))) => {
                let change = match wake {
                    _ if !has_same_fields => Some("the fields changed"),
                    _ if without_value(target.as_deref()) != without_value(step.target.as_ref()) => {
                        Some("the target changed")
                    }
                    Wake::Store(history) => decisions::change_in_store(state, held, &history),
                    _ => Some("the store gave no answer"),
                };
                match change {
                    Some(change) => Continue(self.replace(state, change, target.map(|target| *target))),
                    None => self.claim(state, sign),
                }
            }
            (
                Stage::New | Stage::ReadingMessages(_) | Stage::Rechecking(_) | Stage::ReadingStore { .. },
                None,
            ) => Continue(None),
            (Stage::Delivering { rest, origin }, _) => match wake.done() {
                Ok(()) if rest.is_empty() => self.settle(state, ActionStatus::Done.into(), origin.sender),
                Ok(()) => {
                    let origin = Origin { needs_review: false, later_actions: Vec::new(), ..*origin };
                    let sender = origin.sender;
                    self.wait(
                        Stage::RunningRest(Steps::new(rest, origin, false).into(), sender),
                        Wait::NOTHING,
                    )
                }
                Err(_) => {
                    state.leave_down(LeftDown::Buttons);
                    self.await_answers(state, Outcome::Unknown, ActionStatus::Done.into())
                }
            },
            (Stage::RunningRest(mut steps, sender), _) => match steps.advance(state, wake) {
                Break(wait) => self.wait(Stage::RunningRest(steps, sender), wait),
                Continue(rest) => {
                    let rest = ActionResult { partial: rest.status != ActionStatus::Done, ..rest };
                    state.books.note(EventKind::ActionResult(rest.clone()));
                    self.settle(state, rest, sender)
                }
            },
            (Stage::Settling(rest, sender), _) => {
                let obstacle = state.obstacle(sender).filter(|_| rest.status == ActionStatus::Done);
                self.await_answers(
                    state,
                    Outcome::Done,
                    obstacle.map_or(rest, |obstacle| interrupted_by(obstacle, true)),
                )
            }
            (Stage::AwaitingAnswers(outcome, rest), _) => {
                self.wait(Stage::CheckingOutcome(outcome, rest), outcome::look(state, false))
            }
            (Stage::CheckingOutcome(outcome, rest), _) => {
                outcome::conclude(state, wake, false);
                let rest = Some(rest).filter(|rest| rest.status != ActionStatus::Done);
                Continue(state.postings.finish_step(&mut state.books, &self.id, outcome, rest))
            }
        }
    }

    fn replace(&self, state: &mut State, change: &str, target: Option<Target>) -> Option<Approval> {
        decisions::replace(state, &self.id, change, |state, subject| {
            let (Subject::Step(held), sight) = (subject, Sight { target, controls: None }) else {
                return None;
            };
            let (Ruling::Hold(step), mut judgement) = judge(state, held.step, &sight, true, true) else {
                state.leave_down(LeftDown::Buttons);
                return None;
            };
            if judgement.rule.is_none() {
                judgement.reason = format!("it was held before, and {change}");
            }
            let (rest, origin) = (held.rest, held.origin);
            hold(state, HeldStep { step, rest, origin, judgement, target: sight.target }.into()).approval
        })
    }

    fn claim(&mut self, state: &mut State, sign: Option<Sign>) -> Answer {
        let awaits_posting = sign.is_some();
        let (approval, claim, held, records) = match decisions::claim(state, &self.id, sign, awaits_posting) {
            Some((approval, Some(Claimed { claim, subject: Subject::Step(held), records }))) => {
                (approval, claim, held, records)
            }
            other => return Continue(other.map(|(expired, _)| expired)),
        };
        let HeldStep { step, rest, origin, judgement, target } = *held;
        let ends = state.books.now + seconds(state.profile.limits.pass_seconds.0);
        let pass = judgement.rule.as_ref().and_then(|rule| Pass::grant(rule, &approval.evidence, records));
        if pass.is_none() {
            outcome::watch_screen(state);
        }
        state.phase.replace_grant(pass.map(|pass| Grant { approval: approval.id, pass, ends }));
        let permit = state.gate.permit_approved(step, target.as_ref(), &judgement, claim);
        let wait = Wait::guest(Task::DeliverApproved(self.id.clone(), permit));
        self.wait(Stage::Delivering { rest, origin: origin.into() }, wait)
    }

    fn settle(&mut self, state: &State, rest: ActionResult, sender: Sender) -> Answer {
        self.wait(Stage::Settling(rest, sender), Wait::settle(state).unless_blocked(sender))
    }

    fn await_answers(&mut self, state: &State, outcome: Outcome, rest: ActionResult) -> Answer {
        self.wait(Stage::AwaitingAnswers(outcome, rest), Wait::answers(state, ANSWER_LIMIT))
    }
}
