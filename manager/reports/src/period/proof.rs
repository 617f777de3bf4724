//! Checking a session's rows against its signed recording.

use std::collections::HashMap;
use std::path::Path;

use deskgate_api::{ApprovalState, EventKind, LedgerFact, PostingState};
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

/// What the ledger should keep of a recording that is about to be deleted. Nothing, unless it verifies.
pub fn approvals_to_keep(recording: &Path, trusted: &[PublicKey]) -> Option<Vec<LedgerFact>> {
    let session = Verification::of(std::fs::File::open(recording).ok()?, trusted).closed()?.session.clone();
    let (mut kept, mut approved) =
        (HashMap::<String, (String, Vec<String>, Option<String>)>::new(), Vec::new());
    for event in Player::open(recording).ok()?.events().ok()?.flatten() {
        match event.kind {
            EventKind::ApprovalRequested { approval, evidence_digest, .. } => {
                kept.entry(approval).or_default().0 = evidence_digest
            }
            EventKind::Decision { approval, reviewer, approve: true, .. } => {
                kept.entry(approval).or_default().1.push(reviewer)
            }
            EventKind::ParkedApprovalUsed { approval, decisions, .. } => kept
                .entry(approval)
                .or_default()
                .1
                .extend(decisions.into_iter().map(|decision| decision.reviewer)),
            EventKind::Posting { approval, posting } if posting.state == PostingState::Posted => {
                kept.entry(approval).or_default().2 = posting.document
            }
            EventKind::ApprovalClosed { approval, state: ApprovalState::Approved, .. } => {
                approved.push(approval)
            }
            _ => {}
        }
    }
    let fact = |approval: String| {
        let (evidence_digest, reviewers, document) = kept.remove(&approval)?;
        Some(LedgerFact::ApprovalKept {
            session: session.clone(),
            approval,
            evidence_digest,
            reviewers,
            document,
        })
    };
    Some(approved.into_iter().filter_map(fact).collect())
}

/// The same as [`prove`] for a deleted recording. `kept` has the reviewers that the ledger names, by approval.
pub fn prove_by_ledger(rows: &mut [Row], kept: &HashMap<String, Vec<String>>) -> Vec<String> {
    let mut doubts = Vec::new();
    for row in rows {
        match kept.get(&row.approval) {
            Some(reviewers) if row.people.iter().all(|person| reviewers.contains(person)) => {
                row.recording = "deleted; the ledger keeps its approval".into()
            }
            Some(_) => {
                doubts.push(format!("the ledger names other reviewers for the approval {}", row.approval))
            }
            // An earlier release left no approval to look for.
            None if row.kind == Kind::Posting && !row.approval.is_empty() => doubts.push(format!(
                "the approval of {} is not proven: its recording is deleted, and no ledger keeps the approval",
                row.document
            )),
            None => {}
        }
    }
    doubts
}
