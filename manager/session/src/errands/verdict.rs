//! One step before the screen gate: the verdict, the hold, and what the sender is told.

use deskgate_api::{ActionResult, ActionStatus, EventKind, Evidence};
use deskgate_gate::screen::{self, Intent, Judgement, Ruling, Step};
use deskgate_gate::typing;
use deskgate_helper_protocol::{Control, Target, role};

use crate::Error;
use crate::guest::Sight;
use crate::state::inbox::{HeldStep, Subject};
use crate::state::{Obstacle, State};

pub fn result(status: ActionStatus, approval: Option<String>, error: impl ToString) -> ActionResult {
    ActionResult { approval, error: Some(error.to_string()), ..status.into() }
}

pub fn not_now(why: impl ToString) -> ActionResult {
    ActionResult { temporary: true, ..result(ActionStatus::Denied, None, why) }
}

pub fn interrupted_by(obstacle: Obstacle, delivered: bool) -> ActionResult {
    let held = match delivered {
        true => "the input arrived, and the application sent a request that is held for approval",
        false => "the application sent a request that is held for approval; any further input was dropped",
    };
    let interrupted = match obstacle {
        Obstacle::Approval(approval) => result(ActionStatus::Held, Some(approval), held),
        Obstacle::Frozen => not_now(Error::Frozen),
        Obstacle::TakenOver { by } => not_now(Error::LockedOut(by)),
    };
    ActionResult { delivered, ..interrupted }
}

/// With its row and column, if it is a cell under the pointer.
fn shown_target(
    state: &State,
    intent: &Intent,
    judgement: &Judgement,
    target: Option<&Target>,
) -> Option<deskgate_api::Target> {
    let (target, control) = target.zip(judgement.control.as_ref())?;
    Some(match intent.point().is_some() && *control == target.control {
        true => state.secrets.shown(target, intent.point()),
        false => screen::shown(&target.window, control, intent.point()),
    })
}

/// A step that was allowed without a look, such as a character that continues a text, is not recorded.
pub fn judge(
    state: &mut State,
    step: Step,
    sight: &Sight,
    needs_review: bool,
    has_looked: bool,
) -> (Ruling, Judgement) {
    let (intent, target) = (step.intent().clone(), sight.target.as_ref());
    let (ruling, judgement) = state.phase.with_pass(|pass| {
        let showing = sight.controls.as_deref().unwrap_or_default();
        let is_unexpected = ![Intent::Inert, Intent::Checkpoint].contains(&intent)
            && pass
                .as_mut()
                .zip(target)
                .is_some_and(|(pass, target)| pass.meets_unexpected_dialog(target, showing));
        let (ruling, mut judgement) = state.gate.judge(step, target, pass, needs_review || is_unexpected);
        if is_unexpected && matches!(ruling, Ruling::Hold(_)) {
            judgement.reason = "this is not the dialog that the approved sequence names".into();
        }
        (ruling, judgement)
    });
    if has_looked || !matches!(ruling, Ruling::Allow(_)) {
        state.books.note(EventKind::Verdict {
            verdict: judgement.verdict,
            rule: judgement.reason.clone(),
            target: shown_target(state, &intent, &judgement, target),
            basis: screen::basis(&intent, target).map(Box::new),
        });
    }
    (ruling, judgement)
}

/// Opens the approval. Its evidence is gathered after the sender has this answer.
pub fn hold(state: &mut State, held: Box<HeldStep>) -> ActionResult {
    // A freeze or a takeover may have come since the verdict.
    if let Some(obstacle @ (Obstacle::Frozen | Obstacle::TakenOver { .. })) =
        state.obstacle(held.origin.sender)
    {
        return interrupted_by(obstacle, false);
    }
    let HeldStep { step, rest, origin, judgement, target } = &*held;
    let (mut summary, modifiers) =
        (judgement.summary(step.intent()), state.gate.held_modifiers().to_string());
    if step.intent().point().is_some() && !modifiers.is_empty() {
        summary = format!("{summary} with {modifiers} down");
    }
    let is_named = |control: &Control| !control.name.is_empty() && control.role != role::OPAQUE;
    let input = match step.intent().point().filter(|_| !judgement.control.as_ref().is_some_and(is_named)) {
        Some(at) => format!("{summary}, at ({}, {})", at.x, at.y),
        None => summary.clone(),
    };
    if rest.iter().any(|step| *step.intent() != Intent::Inert) {
        summary += ", and go on with the action";
    }
    let evidence = Evidence {
        summary,
        input: Some(input),
        action: Some(origin.recorded.clone()),
        later_actions: origin.later_actions.iter().map(|action| typing::recordable(action, None).0).collect(),
        rule: judgement.reason.clone(),
        target: shown_target(state, step.intent(), judgement, target.as_ref()),
        agent_note: origin.note.clone(),
        ..Evidence::default()
    };
    match state.open_approval(Subject::Step(held), evidence) {
        Some(approval) => ActionResult { approval: Some(approval), ..ActionStatus::Held.into() },
        None => result(ActionStatus::Denied, None, Error::TooManyApprovals),
    }
}
