//! Checking a session's rows against its signed recording.

use std::path::Path;

use deskgate_api::{ApprovalState, EventKind};
use deskgate_recordings::{Player, PublicKey, Verification};

use super::{Kind, Row};

/// Notes in each row how the recording stands, and gives a sentence for each posting that it does not bear out.
pub fn prove(rows: &mut [Row], recording: &Path, trusted: &[PublicKey], is_live: bool) -> Vec<String> {
    let read = || {
        let found = Verification::of(std::fs::File::open(recording).ok()?, trusted);
        let mut player = Player::open(recording).ok()?;
        let is_sound =
            (is_live || found.closed().is_some()) && rows.iter().all(|row| row.session == player.session());
        let events: Vec<_> = player.events().ok()?.flatten().map(|event| event.kind).collect();
        Some((if is_live { "still being written" } else { found.status() }, is_sound, events))
    };
    let (status, is_sound, events) = read().unwrap_or(("missing or unreadable", false, Vec::new()));
    let mut doubts = Vec::new();
    for row in rows {
        row.recording = format!("{}.dgrec: {status}", row.session);
        let decided = |person: &String| {
            events.iter().any(|event| match event {
                EventKind::Decision { approval, reviewer, approve: true, .. } => {
                    *approval == row.approval && reviewer == person
                }
                EventKind::ParkedApprovalUsed { approval, decisions, .. } => {
                    *approval == row.approval
                        && decisions.iter().any(|one| one.approve && one.reviewer == *person)
                }
                _ => false,
            })
        };
        let has_run = events.iter().any(|event| {
            matches!(event, EventKind::ApprovalClosed { approval, state: ApprovalState::Approved, .. } if *approval == row.approval)
        });
        if row.kind == Kind::Posting && !(is_sound && has_run && row.people.iter().all(decided)) {
            doubts.push(format!(
                "the approval of {} is not proven by its recording ({})",
                row.document, row.recording
            ));
        }
    }
    doubts
}
