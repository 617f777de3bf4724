//! The input of a recorded session that arrived, each piece with the control that it reached.

use deskgate_api::{Action, ActionResult, ActionStatus, ApprovalState, Button, Event, EventKind, Target};
use deskgate_gate::keys::Chord;
use deskgate_helper_protocol::MASK;

pub enum Kind {
    Click(Button, u8),
    Text(String),
    /// One chord.
    Key(String),
    ByName(Box<Action>),
    /// Why no step can stand for it.
    Unusable(&'static str),
}

pub struct Input {
    pub kind: Kind,
    /// Under the pointer, or in focus. For a key after another in one action, the focus is the first one's.
    pub target: Option<Target>,
    /// Of the action's event.
    pub seq: u64,
}

/// Tab and Enter are keys, and the rest is text.
fn typed(text: &str) -> Vec<Kind> {
    let text = text.replace("\r\n", "\n");
    let piece = |piece: &str| {
        let letters = piece.trim_end_matches(['\t', '\n', '\r']);
        let key =
            piece[letters.len()..].chars().map(|c| Kind::Key(if c == '\t' { "Tab" } else { "Enter" }.into()));
        Some(letters)
            .filter(|letters| !letters.is_empty())
            .map(|letters| Kind::Text(letters.into()))
            .into_iter()
            .chain(key)
            .collect::<Vec<_>>()
    };
    text.split_inclusive(['\t', '\n', '\r']).flat_map(piece).collect()
}

fn pressed(keys: &str) -> Vec<Kind> {
    let kind = |chord: &Chord| {
        chord.character().map_or_else(|| Kind::Key(chord.to_string()), |c| Kind::Text(c.into()))
    };
    match (keys.strip_prefix(MASK), Chord::sequence(keys)) {
        (Some(rest), _) => [Kind::Text(MASK.into())]
            .into_iter()
            .chain(rest.split_whitespace().map(|key| Kind::Key(key.into())))
            .collect(),
        (None, _) if keys.contains('…') => vec![Kind::Unusable("its keys typed into several fields")],
        (None, Ok(chords)) => chords.iter().map(kind).collect(),
        (None, Err(_)) => vec![Kind::Unusable("its keys were not recorded in full")],
    }
}

/// Moving, scrolling and waiting are left out, since a step finds its target by itself.
fn kinds(action: &Action) -> Vec<Kind> {
    match action {
        Action::Click { button: button @ (Button::Left | Button::Right), count, modifiers, .. }
            if modifiers.is_empty() =>
        {
            vec![Kind::Click(*button, *count)]
        }
        Action::Type { text } => typed(text),
        Action::Key { keys } => pressed(keys),
        Action::Move { .. } | Action::Scroll { .. } | Action::Wait { .. } => Vec::new(),
        _ => vec![Kind::Unusable(
            "a procedure has no drags, held keys, or clicks with other buttons or with modifiers",
        )],
    }
}

/// Also gives the session's task.
pub fn read(events: &[Event]) -> (String, Vec<Input>) {
    let (mut inputs, mut task) = (Vec::<Input>::new(), String::new());
    // Where the last action begins, and from where the inputs wait for an approval.
    let (mut start, mut seq, mut held) = (0, 0, None);
    for event in events {
        let (kinds, focus) = match &event.kind {
            EventKind::ActionByName { action, .. } => {
                (start, seq) = (inputs.len(), event.seq);
                (vec![Kind::ByName(action.clone().into())], &None)
            }
            EventKind::Action { action, focus, by_name: false, .. } => {
                (start, seq) = (inputs.len(), event.seq);
                (kinds(action), focus)
            }
            EventKind::Typed { text, focus } => (typed(text), focus),
            other => {
                match other {
                    EventKind::SessionStarted { task: given, .. }
                    | EventKind::SessionAssigned { task: given, .. } => task = given.clone(),
                    EventKind::Verdict { target: Some(target), .. } if target.point.is_some() => {
                        let click =
                            inputs.get_mut(start).filter(|input| matches!(input.kind, Kind::Click(..)));
                        click
                            .into_iter()
                            .for_each(|click| _ = click.target.get_or_insert_with(|| target.clone()));
                    }
                    EventKind::ActionResult(ActionResult {
                        status,
                        error,
                        delivered,
                        partial,
                        unfinished,
                        ..
                    }) => {
                        let last = inputs.len().saturating_sub(1).max(start);
                        match status {
                            _ if *status == ActionStatus::Done || *delivered => {}
                            ActionStatus::Held if error.is_none() && !unfinished => held = Some(last),
                            _ => inputs.truncate(if *partial { last } else { start }),
                        }
                    }
                    EventKind::ApprovalClosed { state, .. } if *state != ApprovalState::Stale => {
                        held.take()
                            .filter(|_| *state != ApprovalState::Approved)
                            .into_iter()
                            .for_each(|at| _ = inputs.drain(at..(at + 1).min(inputs.len())));
                    }
                    _ => {}
                }
                continue;
            }
        };
        inputs.extend(kinds.into_iter().map(|kind| Input { kind, target: focus.as_deref().cloned(), seq }));
    }
    (task, inputs)
}
