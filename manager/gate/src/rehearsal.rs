//! A recorded session, judged again by another profile.

use std::collections::VecDeque;

use deskgate_api::{Action, Basis, Event, EventKind, Gesture, Target, Timestamp, Verdict, WireRequest};

use crate::layout::Layout;
use crate::profile::{FollowUp, Profile};
use crate::screen::{self, Edits, Intent};
use crate::wire::{self, Decoded, RawRequest};

/// A step or a request that would not simply have passed, or that fares otherwise than it did.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Finding {
    pub seq: u64,
    pub time: Timestamp,
    /// `screen` or `wire`.
    pub gate: &'static str,
    pub what: String,
    pub verdict: Verdict,
    pub rule: String,
    pub recorded: Verdict,
    /// The approval of the held step before it names this as a follow-up.
    pub covered: bool,
    /// The verdict depends on arguments that were not recorded.
    pub uncertain: bool,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Rehearsal {
    pub steps: u64,
    pub requests: u64,
    /// Actions that pressed something with no record of what, since no screen rule asked.
    pub unjudged_actions: u64,
    pub findings: Vec<Finding>,
}

/// A step of an event, with the control that it reached. Version 1 recorded only that control.
pub(crate) fn steps(events: &[Event]) -> impl Iterator<Item = (&Event, Option<Basis>)> {
    let mut last_action = None;
    events.iter().map(move |event| match &event.kind {
        EventKind::Action { action, .. } => (event, last_action.replace(action).and(None)),
        EventKind::Verdict { basis: Some(basis), .. } => (event, Some((**basis).clone())),
        EventKind::Verdict { target: target @ Some(_), .. } => {
            (event, guess_basis(last_action, target.clone()))
        }
        _ => (event, None),
    })
}

fn guess_basis(action: Option<&Action>, control: Option<Target>) -> Option<Basis> {
    let point = control.as_ref()?.point;
    let keys = match action? {
        Action::Key { keys } | Action::KeyDown { keys } | Action::HoldKey { keys, .. } => Some(keys.clone()),
        // A character is held on a button, so this verdict was for an Enter.
        Action::Type { .. } if control.as_ref()?.role == deskgate_helper_protocol::role::BUTTON => {
            Some("Enter".into())
        }
        _ => None,
    };
    let gesture = if point.is_some() { Gesture::Click } else { Gesture::Keys };
    Some(Basis { gesture, point, keys, control, default_button: None })
}

pub(crate) fn has_payload(request: &WireRequest) -> bool {
    !request.body_blake3.is_empty()
}

/// Headers are not recorded, so a body is taken for whichever type it can be read as.
pub(crate) fn recall_request(request: &WireRequest, rule: &str) -> Decoded {
    let content = request.body.iter().flat_map(|body| {
        ["application/json", "application/x-www-form-urlencoded"].map(|kind| {
            let headers = vec![("content-type", kind.as_bytes())];
            wire::decode(RawRequest { method: "POST", target: "/", headers, body: body.clone().into() })
                .content
        })
    });
    Decoded {
        shown: request.clone(),
        content: content.into_iter().find(|content| !content.is_null()).unwrap_or_default(),
        doubt: rule.strip_prefix(wire::IN_DOUBT).map(str::to_owned),
        ..Decoded::default()
    }
}

pub fn rehearse(profile: &Profile, events: &[Event]) -> Rehearsal {
    let (mut rehearsal, mut follow_ups, mut layout) = (Rehearsal::default(), VecDeque::new(), Layout::Us);
    let (mut awaits_verdict, mut edits) = (false, Edits::default());
    for (event, basis) in steps(events) {
        let finding = |gate, what, verdict, rule, recorded: &Verdict| Finding {
            seq: event.seq,
            time: event.time,
            gate,
            what,
            verdict,
            rule,
            recorded: *recorded,
            covered: false,
            uncertain: false,
        };
        let found = match (&event.kind, basis.as_ref().and_then(screen::recall)) {
            (EventKind::Verdict { verdict: recorded, .. }, Some((intent, target))) => {
                (rehearsal.steps, awaits_verdict) = (rehearsal.steps + 1, false);
                let judged = edits.judge(profile.screen.as_ref(), layout, &intent, target.as_ref());
                // What would be held is taken to be approved, since the session went on.
                edits.note_delivered(
                    profile.screen.as_ref(),
                    &intent,
                    target.as_ref(),
                    judged.verdict == Verdict::Hold,
                );
                let follows = |next: &mut FollowUp| {
                    let is_next = |target| next.is_step(layout, &intent, target, judged.control.as_ref());
                    judged.verdict != Verdict::Deny && target.as_ref().is_some_and(is_next)
                };
                let covered = follow_ups.pop_front_if(follows).is_some();
                if !covered {
                    let held_by = judged.rule.iter().filter(|_| judged.verdict == Verdict::Hold);
                    follow_ups = held_by.flat_map(|rule| rule.then.clone()).collect();
                    // A dialog's text is not recorded, so it is taken to be the awaited one.
                    follow_ups.retain(|next| !matches!(next, FollowUp::Dialog(_)));
                }
                let what = match (&intent, &basis) {
                    (Intent::Keys(_), Some(Basis { keys: None, .. })) => "Type a character".to_owned(),
                    _ => judged.summary(&intent),
                };
                Finding { covered, ..finding("screen", what, judged.verdict, judged.reason, recorded) }
            }
            (EventKind::Request { verdict: recorded, rule, request }, _) => {
                rehearsal.requests += 1;
                let decoded = recall_request(request, rule);
                let judged = wire::judge(profile.wire.as_ref(), &decoded);
                let follows = |next: &mut FollowUp| matches!(next, FollowUp::Request(name) if judged.verdict == Verdict::Hold && name.0 == judged.reason);
                Finding {
                    covered: follow_ups.pop_front_if(follows).is_some(),
                    uncertain: !has_payload(request)
                        && profile.wire.as_ref().is_some_and(|wire| wire::turns_on_arguments(wire, &decoded)),
                    ..finding("wire", request.headline(), judged.verdict, judged.reason.clone(), recorded)
                }
            }
            (other, _) => {
                match other {
                    EventKind::SessionStarted { keyboard: Some(name), .. } => {
                        layout = name.parse().unwrap_or(layout)
                    }
                    EventKind::Action { action, .. } => {
                        awaits_verdict = !matches!(
                            action,
                            Action::Move { .. }
                                | Action::Wait { .. }
                                | Action::KeyUp { .. }
                                | Action::KeyDown { .. }
                        )
                    }
                    EventKind::ActionResult(result)
                        if std::mem::take(&mut awaits_verdict) && result.error.is_none() =>
                    {
                        rehearsal.unjudged_actions += 1
                    }
                    _ => {}
                }
                continue;
            }
        };
        if found.verdict != Verdict::Allow || found.recorded != Verdict::Allow || found.uncertain {
            rehearsal.findings.push(found);
        }
    }
    rehearsal
}
