//! The steps of one action. Each is looked at, judged, and delivered, before the next is looked at.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use deskgate_api::{ActionResult, ActionStatus, EventKind};
use deskgate_gate::pass::Pass;
use deskgate_gate::screen::{Intent, Ruling, Step, Touch};
use deskgate_gate::typing;
use deskgate_helper_protocol::Target;

use super::release::Release;
use super::verdict::{hold, interrupted_by, judge, result};
use super::wait::{Progress, Wait, Wake};
use crate::guest::{Look, Purpose, Sight, Task};
use crate::state::inbox::{HeldStep, Origin, Sender};
use crate::state::{LeftDown, Obstacle, State};

pub struct Steps {
    remaining: VecDeque<Step>,
    origin: Origin,
    /// The focus was found just before the action, and no key has been pressed since.
    has_focus: bool,
    has_pressed: bool,
    stage: Stage,
}

enum Stage {
    New,
    /// The text after a Tab or Enter is recorded once it is known which field it goes into.
    FindingField {
        step: Step,
        text: String,
        known: Option<Target>,
    },
    /// A `known` target makes a look needless.
    Looking {
        step: Step,
        known: Option<Target>,
    },
    Delivering {
        step: Step,
        target: Option<Target>,
    },
    /// The driver may still have earlier characters, which the evidence has to show.
    ConfirmingBeforeHold(Box<HeldStep>),
    Confirming(ActionResult),
    /// No button stays down after a refusal or a failure.
    LettingGo(Release, ActionResult),
}

/// Whether each step waits until it is known what it would activate.
pub fn is_judged(state: &State, origin: &Origin) -> bool {
    state.gate.has_rules() || origin.needs_review || state.profile.is_for_lesson
}

/// Finds the focus before characters are entered. A look for a verdict takes the baseline on the way.
pub fn look_for_focus(state: &State, origin: &Origin, is_judged: bool) -> Wait {
    let last_posted = state.postings.last_posted();
    let purpose = if is_judged { Purpose::Input { last_posted } } else { Purpose::Recording };
    Wait::guest(Task::Look(Look { point: None, purpose, lists_controls: false }))
        .unless_blocked(origin.sender)
}

impl Steps {
    pub fn new(remaining: VecDeque<Step>, origin: Origin, has_focus: bool) -> Self {
        Self { remaining, origin, has_focus, has_pressed: false, stage: Stage::New }
    }

    fn wait(&mut self, stage: Stage, wait: Wait) -> Progress<ActionResult> {
        self.stage = stage;
        Break(wait)
    }

    pub fn advance(&mut self, state: &mut State, wake: Wake) -> Progress<ActionResult> {
        let stage = std::mem::replace(&mut self.stage, Stage::New);
        match (stage, state.obstacle(self.origin.sender)) {
            (Stage::FindingField { .. } | Stage::Looking { .. }, Some(obstacle)) => {
                self.confirm(interrupted_by(obstacle, false))
            }
            (Stage::New, _) => self.begin_step(state, None),
            (Stage::FindingField { step, text, known }, None) => {
                let focus = wake.sight().target;
                self.record_text(state, text, focus.as_ref());
                self.look(state, step, known, focus.is_some())
            }
            (Stage::Looking { step, known }, None) => self.judge(state, step, known, wake.sight()),
            (Stage::Delivering { step, target }, _) => match wake.done() {
                Ok(()) => self.begin_step(state, target.map(|target| (step, target))),
                Err(error) => self.finish(state, result(ActionStatus::Failed, None, error)),
            },
            (Stage::ConfirmingBeforeHold(held), _) => {
                let held = hold(state, held);
                self.finish(state, held)
            }
            (Stage::Confirming(outcome), _) => match wake.done() {
                Err(error) if outcome.status == ActionStatus::Done => {
                    self.finish(state, result(ActionStatus::Failed, None, error))
                }
                _ => self.finish(state, outcome),
            },
            (Stage::LettingGo(mut release, outcome), _) => match release.advance(state, wake) {
                Break(wait) => self.wait(Stage::LettingGo(release, outcome), wait),
                Continue(()) => Continue(outcome),
            },
        }
    }

    fn needs_look(&self, state: &State, step: &Step, known: &Option<Target>) -> bool {
        *step.intent() != Intent::Inert && known.is_none() && is_judged(state, &self.origin)
    }

    /// With no rule too, the recording says what was clicked, so that a procedure can be learned from it.
    fn is_only_recorded(&self, state: &State, step: &Step) -> bool {
        matches!(step.intent(), Intent::Pointer { touch: Touch::Click | Touch::DoubleClick, .. })
            && !is_judged(state, &self.origin)
            && !self.origin.is_by_name
    }

    fn begin_step(&mut self, state: &mut State, last: Option<(Step, Target)>) -> Progress<ActionResult> {
        let Some(mut step) = self.remaining.pop_front() else {
            return self.confirm(ActionStatus::Done.into());
        };
        let known = last.filter(|(last, focus)| step.continues_typing(last, focus)).map(|(_, focus)| focus);
        let known = known.filter(|_| !state.gate.needs_place_of_edit(&step));
        match step.take_text() {
            Some(text) => {
                self.has_focus = false;
                let wait = look_for_focus(state, &self.origin, self.needs_look(state, &step, &known));
                self.wait(Stage::FindingField { step, text, known }, wait)
            }
            None => {
                let is_caught_up =
                    matches!(step.intent(), Intent::Keys(_)) && std::mem::take(&mut self.has_focus);
                self.look(state, step, known, is_caught_up)
            }
        }
    }

    fn record_text(&mut self, state: &mut State, text: String, focus: Option<&Target>) {
        let (characters, is_secret) =
            (typing::characters_of(&text), typing::is_secret(focus.map(|focus| &focus.control)));
        let leaves_field =
            characters != text || matches!(self.origin.action, deskgate_api::Action::Key { .. });
        state.secrets.note_input(characters, leaves_field, focus);
        self.origin.is_masked |= is_secret;
        let focus = focus.map(|focus| state.secrets.shown(focus, None).into());
        state
            .books
            .commit(EventKind::Typed { text: if is_secret { typing::masked(&text) } else { text }, focus });
    }

    /// Even a focus that was just found is asked for again, since the recording was synced in between.
    fn look(
        &mut self,
        state: &State,
        step: Step,
        known: Option<Target>,
        is_caught_up: bool,
    ) -> Progress<ActionResult> {
        let is_only_recorded = self.is_only_recorded(state, &step);
        let purpose = match self.origin.sender {
            _ if is_only_recorded => Purpose::Recording,
            _ if is_caught_up => Purpose::Again,
            Sender::Manager => Purpose::Verdict,
            Sender::Agent | Sender::Person => Purpose::Input { last_posted: state.postings.last_posted() },
        };
        let lists_controls =
            state.gate.needs_place_of_edit(&step) || state.phase.pass().is_some_and(Pass::awaits_dialog);
        let wait = Wait::guest(Task::Look(Look { point: step.intent().point(), purpose, lists_controls }));
        let wait = wait
            .unless_blocked(self.origin.sender)
            .only_if(is_only_recorded || self.needs_look(state, &step, &known));
        self.wait(Stage::Looking { step, known }, wait)
    }

    fn judge(
        &mut self,
        state: &mut State,
        mut step: Step,
        known: Option<Target>,
        mut sight: Sight,
    ) -> Progress<ActionResult> {
        let has_looked = self.needs_look(state, &step, &known);
        sight.target = sight.target.or(known);
        if state.gate.needs_place_of_edit(&step) {
            state.gate.place_edit(sight.controls.as_deref());
        }
        if has_looked && let Some(second) = step.split_off_second_click(sight.target.as_ref()) {
            self.remaining.push_front(second);
        }
        let is_recorded = has_looked || self.is_only_recorded(state, &step);
        let (ruling, judgement) = judge(state, step.clone(), &sight, self.origin.needs_review, is_recorded);
        let target = sight.target;
        match ruling {
            Ruling::Allow(permit) => {
                self.has_pressed |= *step.intent() != Intent::Inert;
                self.wait(Stage::Delivering { step, target }, Wait::guest(Task::Deliver(permit)))
            }
            Ruling::Hold(step) if self.origin.sender != Sender::Manager => {
                let (rest, origin) = (std::mem::take(&mut self.remaining), self.origin.clone());
                let held = HeldStep { step, rest, origin, judgement, target };
                self.wait(Stage::ConfirmingBeforeHold(held.into()), Wait::guest(Task::Confirm))
            }
            Ruling::Hold(_) | Ruling::Deny => {
                self.confirm(result(ActionStatus::Denied, None, judgement.reason))
            }
        }
    }

    fn confirm(&mut self, outcome: ActionResult) -> Progress<ActionResult> {
        self.wait(Stage::Confirming(outcome), Wait::guest(Task::Confirm))
    }

    fn finish(&mut self, state: &mut State, mut outcome: ActionResult) -> Progress<ActionResult> {
        outcome.partial = self.has_pressed && outcome.status != ActionStatus::Done;
        match (outcome.status, state.obstacle(self.origin.sender)) {
            // The application waits for its held request, so it cannot be asked where to let go.
            (ActionStatus::Held, _) if outcome.error.is_some() => state.leave_down(LeftDown::Buttons),
            (ActionStatus::Denied | ActionStatus::Failed, None | Some(Obstacle::Approval(_))) => {
                return self.wait(Stage::LettingGo(Release::Buttons, outcome), Wait::NOTHING);
            }
            _ => {}
        }
        Continue(outcome)
    }
}
