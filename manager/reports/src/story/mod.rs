//! A session in words, from what the manager observed. Nothing here comes from the agent's notes.

mod inputs;
mod searchable;
mod steps;
mod summary;

use deskgate_api::{Event, EventKind, Verdict};
pub use inputs::Place;
pub use searchable::searchable_texts;
pub use steps::{Step, steps};
pub use summary::summary;

/// A step, or any other event.
pub struct Line {
    /// The index of its event, or of a step's first.
    pub event: usize,
    /// Safe to print.
    pub words: String,
    pub is_step: bool,
    pub place: Option<Place>,
}

impl Line {
    pub fn of_event(event: usize, kind: &EventKind) -> Self {
        Self { event, words: kind.describe(), is_step: false, place: None }
    }
}

/// Whether the steps say all that a reader needs of it.
fn is_told_by_steps(kind: &EventKind) -> bool {
    match kind {
        EventKind::Verdict { verdict, .. } => *verdict != Verdict::Deny,
        EventKind::Action { .. } | EventKind::ActionByName { .. } => true,
        EventKind::Typed { .. } | EventKind::ActionResult(_) => true,
        _ => false,
    }
}

/// The steps, and among them each other event that `is_listed`.
pub fn lines(events: &[Event], is_listed: impl Fn(&EventKind) -> bool) -> Vec<Line> {
    let others = events
        .iter()
        .enumerate()
        .filter(|(_, event)| !is_told_by_steps(&event.kind) && is_listed(&event.kind));
    let others = others.map(|(index, event)| Line::of_event(index, &event.kind));
    let steps = steps(events).into_iter().map(|Step { event, words, place, .. }| Line {
        event,
        words,
        is_step: true,
        place,
    });
    let mut lines: Vec<_> = steps.chain(others).collect();
    lines.sort_by_key(|line| line.event);
    lines
}
