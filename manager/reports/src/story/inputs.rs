//! A recording's actions, cut into single inputs with the control that each reached and what came of it.

use std::collections::{HashMap, HashSet};

use deskgate_api::{Action, ActionStatus, ApprovalState, Event, EventKind, Point, Rect, Target, Timestamp};

/// What a crop shows around a control, and the most that it shows of one.
const CONTEXT: (i32, i32) = (110, 28);
const MAX_CONTROL: (i32, i32) = (380, 70);

/// Where a step acted, on the screen as it was at an event.
#[derive(Clone, Copy)]
pub struct Place {
    pub seq: u64,
    pub time: Timestamp,
    pub control: Rect,
    /// The control with its surroundings. It may stick out of the screen.
    pub crop: Rect,
}

impl Place {
    fn new(event: &Event, bounds: Option<Rect>, point: Option<Point>) -> Option<Self> {
        let around = |Point { x, y }| Rect { x, y, width: 1, height: 1 }.grown(10);
        let control = bounds.filter(|area| area.width > 0 && area.height > 0).or(point.map(around))?;
        let (width, height) = (control.width.min(MAX_CONTROL.0), control.height.min(MAX_CONTROL.1));
        // A wide cell or field has its text at its start. A large part is shown where it was hit.
        let Point { x, y } = match point.filter(|_| height < control.height) {
            Some(Point { x, y }) => Point { x: x.saturating_sub(width / 2), y: y.saturating_sub(height / 2) },
            None => Point { x: control.x, y: control.y },
        };
        let (x, y) = (x.saturating_sub(CONTEXT.0), y.saturating_sub(CONTEXT.1));
        let crop = Rect { x, y, width: width + 2 * CONTEXT.0, height: height + 2 * CONTEXT.1 };
        Some(Self { seq: event.seq, time: event.time, control, crop })
    }
}

#[derive(Clone, PartialEq)]
pub enum Fate {
    Done,
    /// With its approval's state, once that has closed.
    Held(Option<ApprovalState>),
    Refused(String),
    /// It was not finished, or the recording does not say.
    Open,
}

pub enum What<'a> {
    Text(String),
    Keys(&'a str),
    Other(&'a Action),
}

pub struct Input<'a> {
    pub event: usize,
    pub actor: &'a str,
    pub what: What<'a>,
    pub control: Option<&'a Target>,
    pub place: Option<Place>,
    pub fate: Fate,
}

/// Tab and Enter are keys, and the rest is text.
fn pieces(text: &str) -> Vec<What<'static>> {
    let (text, mut pieces) = (text.replace("\r\n", "\n"), Vec::new());
    for piece in text.split_inclusive(['\t', '\n', '\r']) {
        let letters = piece.trim_end_matches(['\t', '\n', '\r']);
        pieces.extend((!letters.is_empty()).then(|| What::Text(letters.into())));
        pieces.extend(
            (letters != piece).then(|| What::Keys(if piece.ends_with('\t') { "Tab" } else { "Enter" })),
        );
    }
    pieces
}

fn parts(action: &Action) -> Vec<What<'_>> {
    match action {
        Action::Type { text } => pieces(text),
        Action::Key { keys } if keys.chars().count() == 1 => vec![What::Text(keys.clone())],
        Action::Key { keys } => vec![What::Keys(keys)],
        Action::Move { .. } | Action::Wait { .. } => Vec::new(),
        _ => vec![What::Other(action)],
    }
}

fn begins_action(kind: &EventKind) -> bool {
    matches!(kind, EventKind::ActionByName { .. } | EventKind::Action { by_name: false, .. })
}

/// How each approval closed. One that went stale has the state of the one that replaced it.
fn closings(events: &[Event]) -> HashMap<&str, ApprovalState> {
    let (mut states, mut asked, mut of_actions) = (HashMap::new(), Vec::new(), HashSet::new());
    for event in events {
        match &event.kind {
            EventKind::ApprovalRequested { approval, .. } => asked.push(approval.as_str()),
            EventKind::ApprovalClosed { approval, state, .. } => _ = states.insert(approval.as_str(), *state),
            EventKind::ActionResult(result) if result.error.is_none() => {
                of_actions.extend(result.approval.as_deref())
            }
            _ => {}
        }
    }
    for &[approval, next] in asked.array_windows().rev() {
        if states.get(approval) == Some(&ApprovalState::Stale) && !of_actions.contains(next) {
            states.remove(approval);
            states.extend(states.get(next).map(|state| (approval, *state)));
        }
    }
    states
}

/// `events` run from an action, which has the index `first`, to the next one.
fn of_action<'a>(
    first: usize,
    events: &'a [Event],
    closings: &HashMap<&str, ApprovalState>,
) -> Vec<Input<'a>> {
    let (EventKind::Action { actor, action, .. } | EventKind::ActionByName { actor, action }) =
        &events[0].kind
    else {
        return Vec::new();
    };
    let is_by_name = matches!(events[0].kind, EventKind::ActionByName { .. });
    // The inputs from `latest` on are those of the last event that brought any.
    let (mut inputs, mut latest, mut is_partial, mut fate) = (Vec::<Input>::new(), 0, false, Fate::Open);
    let mut pressed = &events[0];
    for (index, event) in (first..).zip(events) {
        let (new, control, point) = match &event.kind {
            EventKind::ActionByName { .. } => (parts(action), None, None),
            EventKind::Action { action, focus, .. } => {
                pressed = event;
                (if is_by_name { Vec::new() } else { parts(action) }, focus.as_deref(), action.last_point())
            }
            EventKind::Typed { text, focus } if !is_by_name => {
                pressed = event;
                (pieces(text), focus.as_deref(), None)
            }
            EventKind::Verdict { target, basis, .. } => {
                let control = target.as_ref().filter(|target| target.point.is_some());
                let control =
                    control.or(basis.as_ref().and_then(|basis| basis.control.as_ref())).or(target.as_ref());
                (Vec::new(), control, control.and_then(|control| control.point))
            }
            EventKind::ActionResult(result) => {
                is_partial = result.partial;
                fate = match (result.status, &result.error) {
                    _ if result.unfinished => Fate::Open,
                    _ if result.status == ActionStatus::Done || result.delivered => Fate::Done,
                    (ActionStatus::Held, None) => {
                        Fate::Held(result.approval.as_deref().and_then(|id| closings.get(id)).copied())
                    }
                    (status, error) => Fate::Refused(error.clone().unwrap_or(status.to_string())),
                };
                continue;
            }
            _ => continue,
        };
        latest = if new.is_empty() { latest } else { inputs.len() };
        inputs.extend(new.into_iter().map(|what| Input {
            event: index,
            actor,
            what,
            control: None,
            place: None,
            fate: Fate::Done,
        }));
        // An action by name may take several inputs, of which a click's last is on its target, and a value's is where it is typed.
        let is_main = is_by_name
            && match &pressed.kind {
                EventKind::Action { action: Action::Click { .. }, .. } => {
                    !matches!(action, Action::Set { .. })
                }
                EventKind::Action { action: Action::Type { .. }, .. } => {
                    matches!(event.kind, EventKind::Action { .. })
                }
                _ => false,
            };
        let is_aside = matches!(
            &pressed.kind,
            EventKind::Action { action: Action::Scroll { .. } | Action::Move { .. }, .. }
        ) && is_by_name;
        for input in
            inputs[latest..].iter_mut().filter(|input| (is_main || input.control.is_none()) && !is_aside)
        {
            input.control = control.or(input.control);
            input.place = Place::new(pressed, control.map(|control| control.bounds), point).or(input.place);
        }
    }
    let stopped = if is_partial { inputs.len().saturating_sub(1) } else { 0 };
    // The recording does not say how far the last piece got.
    inputs[latest.min(stopped)..stopped].iter_mut().for_each(|input| input.fate = Fate::Open);
    inputs[stopped..].iter_mut().for_each(|input| input.fate = fate.clone());
    inputs
}

pub fn read(events: &[Event]) -> Vec<Input<'_>> {
    let (mut inputs, mut first, closings) = (Vec::new(), 0, closings(events));
    for action in events.chunk_by(|_, next| !begins_action(&next.kind)) {
        inputs.extend(of_action(first, action, &closings));
        first += action.len();
    }
    inputs
}
