//! A session in a few sentences.

use std::collections::{BTreeSet, HashMap};

use deskgate_api::{ApprovalState, Event, EventKind, PostingState, Purpose, Verdict, visible};

use super::steps::Step;

const MAX_APPROVALS: usize = 5;

fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

/// What came of each approval, by its id.
fn outcomes(events: &[Event]) -> HashMap<&str, Vec<String>> {
    let mut all: HashMap<&str, Vec<String>> = HashMap::new();
    for event in events {
        let (approval, words) = match &event.kind {
            EventKind::Decision { approval, reviewer, approve, reason, .. } => {
                let reason = reason.as_ref().map(|reason| format!(": “{reason:.200}”")).unwrap_or_default();
                (
                    approval,
                    format!("{reviewer} {} it{reason}", if *approve { "approved" } else { "rejected" }),
                )
            }
            EventKind::ParkedApprovalUsed { approval, .. } => (approval, event.kind.describe()),
            EventKind::ApprovalParked { approval } => (approval, "It was parked for a reviewer".into()),
            EventKind::ApprovalClosed {
                state: ApprovalState::Approved | ApprovalState::Rejected, ..
            } => continue,
            EventKind::ApprovalClosed { approval, state, .. } => {
                (approval, format!("The approval was {state}"))
            }
            EventKind::Posting { approval, posting } if posting.state != PostingState::Awaited => {
                (approval, posting.describe())
            }
            _ => continue,
        };
        all.entry(approval).or_default().push(words);
    }
    all
}

fn troubles(events: &[Event]) -> Vec<String> {
    let count = |is_one: fn(&EventKind) -> bool| events.iter().filter(|event| is_one(&event.kind)).count();
    let denied = count(|kind| match kind {
        EventKind::Verdict { verdict, .. } | EventKind::Request { verdict, .. } => *verdict == Verdict::Deny,
        _ => matches!(kind, EventKind::SqlDenied { .. }),
    });
    let counts = [
        (denied, "denied step"),
        (count(|kind| matches!(kind, EventKind::EgressDenied { noise: false, .. })), "refused connection"),
        (count(|kind| matches!(kind, EventKind::Alert { .. })), "alert"),
        (count(|kind| matches!(kind, EventKind::SessionFrozen { .. })), "freeze"),
        (count(|kind| matches!(kind, EventKind::TakenOver { .. })), "takeover"),
        (
            count(
                |kind| matches!(kind, EventKind::ApprovalRequested { evidence, .. } if !evidence.faint_texts.is_empty()),
            ),
            "faint-text warning",
        ),
    ];
    counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| counted(count, what)).collect()
}

/// Each sentence is safe to print.
pub fn summary(events: &[Event], steps: &[Step]) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(Purpose { key, started_by, .. }) = Purpose::of(events) {
        let key = key.map(|key| format!(" for {key}")).unwrap_or_default();
        sentences.push(format!("{started_by} started this session{key}."));
    }
    let actors = Vec::from_iter(BTreeSet::from_iter(steps.iter().map(|step| step.actor.as_str())));
    sentences.push(match steps.len() {
        0 => "No step was taken.".into(),
        count => format!("It has {}, by {:.200}.", counted(count, "step"), actors.join(" and ")),
    });
    let (outcomes, mut held) = (outcomes(events), 0);
    for event in events {
        let EventKind::ApprovalRequested { approval, evidence, .. } = &event.kind else { continue };
        held += 1;
        if held <= MAX_APPROVALS {
            let outcome = outcomes
                .get(approval.as_str())
                .map_or("No decision is recorded".into(), |all| all.join(". "));
            sentences.push(format!("Held: {:.400}. {outcome}.", evidence.headline()));
        }
    }
    match held {
        0 => sentences.push("Nothing was held.".into()),
        1..=MAX_APPROVALS => {}
        _ => sentences.push(format!("{} more were held.", held - MAX_APPROVALS)),
    }
    let troubles = troubles(events);
    sentences.extend((!troubles.is_empty()).then(|| format!("It had {}.", troubles.join(", "))));
    if let Some(EventKind::SessionEnded { reason }) = events.last().map(|event| &event.kind) {
        let start = if reason.starts_with("ended by") { "It was" } else { "It ended:" };
        sentences.push(format!("{start} {reason:.200}."));
    }
    sentences.iter().map(|sentence| visible(sentence)).collect()
}
