//! One step before the screen gate: the verdict, the hold, and what the sender is told.

use deskgate_api::{ActionResult, ActionStatus, EventKind, Evidence};
use deskgate_gate::profile::seen;
use deskgate_gate::screen::{self, Intent, Judgement, Ruling, Step};
use deskgate_gate::typing;
use deskgate_helper_protocol::{Target, role};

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

/// Adds to a step's summary what that leaves out: a letter, or the place in a control with no name.
fn told_apart(
    summary: &str,
    intent: &Intent,
    focus: Option<&Target>,
    shown: Option<&deskgate_api::Target>,
) -> String {
    let is_known = |shown: &deskgate_api::Target| {
        let is_whole_window =
            [role::OPAQUE, seen::SCREEN, seen::PASSWORD_SCREEN].contains(&shown.role.as_str());
        let is_known_cell = !shown.row.is_empty() && !shown.column.is_empty();
        is_known_cell || !(shown.name.is_empty() || is_whole_window)
    };
    match (intent, intent.point()) {
        (Intent::Keys(chord), _)
            if chord.is_character() && !typing::is_secret(focus.map(|focus| &focus.control)) =>
        {
            format!("{summary}: {chord}")
        }
        (_, Some(at)) if !shown.is_some_and(is_known) => format!("{summary}, at ({}, {})", at.x, at.y),
        _ => summary.to_owned(),
    }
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
    let shown = shown_target(state, step.intent(), judgement, target.as_ref());
    let input = told_apart(&summary, step.intent(), target.as_ref(), shown.as_ref());
    if rest.iter().any(|step| *step.intent() != Intent::Inert) {
        summary += ", and go on with the action";
    }
    let evidence = Evidence {
        summary,
        input: Some(input),
        action: Some(origin.recorded.clone()),
        later_actions: origin.later_actions.iter().map(|action| typing::recordable(action, None).0).collect(),
        rule: judgement.reason.clone(),
        target: shown,
        agent_note: origin.note.clone(),
        ..Evidence::default()
    };
    match state.open_approval(Subject::Step(held), evidence) {
        Some(approval) => ActionResult { approval: Some(approval), ..ActionStatus::Held.into() },
        None => result(ActionStatus::Denied, None, Error::TooManyApprovals),
    }
}

#[cfg(test)]
mod tests {
    use deskgate_api::Point;
    use deskgate_gate::screen::Touch;
    use deskgate_helper_protocol::Control;

    use super::*;

    #[test]
    fn a_letter_or_a_place_is_added_only_where_nothing_else_tells_the_step() {
        let letter_on = |role: &str| {
            let focus =
                Target { control: Control { role: role.into(), ..Control::default() }, ..Target::default() };
            told_apart("Type", &Intent::Keys("p".parse().unwrap()), Some(&focus), None)
        };
        assert_eq!([letter_on(role::BUTTON), letter_on(role::PASSWORD)], ["Type: p", "Type"]);

        let click = Intent::Pointer { at: Point { x: 3, y: 4 }, touch: Touch::Click };
        for (role, name, column, words) in [
            (role::BUTTON, "Post", "", "Click"),
            (role::CELL, "", "Paid", "Click"),
            (role::BUTTON, "", "", "Click, at (3, 4)"),
            (role::OPAQUE, "xterm", "", "Click, at (3, 4)"),
            (seen::SCREEN, "Main menu", "", "Click, at (3, 4)"),
        ] {
            let (role, name, column) = (role.into(), name.into(), column.into());
            let shown =
                deskgate_api::Target { role, name, column, row: vec!["IN-1".into()], ..Default::default() };
            assert_eq!(told_apart("Click", &click, None, Some(&shown)), words);
        }
    }
}
