//! Where the pointer was. It is never part of a frame, so it is taken from the actions.

use deskgate_api::{ActionResult, ActionStatus, Event, EventKind, Point, Timestamp};

pub struct PointerTrack(Vec<(Timestamp, Point)>);

impl PointerTrack {
    pub fn of(events: &[Event]) -> Self {
        let (mut moves, mut before_action) = (Vec::new(), 0);
        for event in events {
            match &event.kind {
                EventKind::Action { action, .. } => {
                    before_action = moves.len();
                    moves.extend(action.last_point().map(|point| (event.time, point)));
                }
                // A step that is judged had the pointer moved there, whatever the verdict.
                EventKind::Verdict { .. } => before_action = moves.len(),
                EventKind::ActionResult(ActionResult { status, delivered, .. }) => {
                    if matches!(status, ActionStatus::Denied | ActionStatus::Failed) && !delivered {
                        moves.truncate(before_action);
                    }
                    before_action = moves.len();
                }
                _ => {}
            }
        }
        Self(moves)
    }

    /// Gives the place, and the time when the pointer got there.
    pub fn at(&self, time: Timestamp) -> Option<(Timestamp, Point)> {
        self.0[..self.0.partition_point(|(moved, _)| *moved <= time)].last().copied()
    }
}
