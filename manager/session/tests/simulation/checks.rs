//! What must hold whatever happens, judged by the fake application and the fake ERP and not by the session.

use std::collections::HashSet;

use deskgate_api::{AlertCause, Approval, ApprovalState, EventKind, Evidence, PostingState, Verdict};

use crate::world::{Call, Facts, RequestId};

macro_rules! require {
    ($facts:expr, $holds:expr, $($why:tt)*) => {
        if !$holds {
            $facts.violations.push(format!($($why)*));
        }
    };
}

fn shown_quantity(evidence: &Evidence) -> Option<u8> {
    evidence.fields.iter().find(|field| field.label == "Quantity")?.after.as_ref()?.parse().ok()
}

impl Facts {
    /// The last approval that the recording shows as approved, with the evidence that it recorded for it.
    fn last_approved(
        &mut self,
        session: usize,
        is_wanted: impl Fn(&Evidence) -> bool,
    ) -> Option<(String, Evidence)> {
        let recording = &self.desktops[session].recording;
        let (id, digest, evidence) = recording.iter().rev().find_map(|event| {
            let EventKind::ApprovalClosed { approval: id, state: ApprovalState::Approved, .. } = event else {
                return None;
            };
            recording.iter().find_map(|event| match event {
                EventKind::ApprovalRequested { approval, evidence_digest, evidence }
                    if approval == id && is_wanted(evidence) =>
                {
                    Some((id.clone(), evidence_digest, (**evidence).clone()))
                }
                _ => None,
            })
        })?;
        let (mut approvers, mut drivers) = (HashSet::new(), HashSet::from(["starter"]));
        for event in recording {
            match event {
                EventKind::Action { actor, .. } => _ = drivers.insert(actor),
                EventKind::Decision { approval, reviewer, approve: true, evidence_digest, .. }
                    if *approval == id =>
                {
                    approvers.extend(
                        (evidence_digest == digest && !drivers.contains(&**reviewer)).then_some(reviewer),
                    )
                }
                _ => {}
            }
        }
        let needed =
            if evidence.target.as_ref().is_some_and(|target| target.name == "Delete") { 2 } else { 1 };
        require!(self, approvers.len() >= needed, "{id} lacks the decisions of enough others");
        require!(self, self.store.approvals[&id].state == ApprovalState::Approved, "{id} was not claimed");
        Some((id, evidence))
    }

    fn check_may_act(&mut self, session: usize) {
        let desktop = &self.desktops[session];
        let is_frozen = desktop.recording.iter().rev().find_map(|event| match event {
            EventKind::SessionFrozen { .. } => Some(true),
            EventKind::SessionResumed { .. } => Some(false),
            _ => None,
        });
        require!(self, is_frozen != Some(true), "something was done in a frozen session");
        require!(self, !desktop.has_journal_failed, "something was done after the journal failed");
    }

    /// Each action of the simulation is one click or one key.
    pub fn check_press(&mut self, session: usize, control: &str) {
        self.check_may_act(session);
        self.desktops[session].presses += 1;
        let desktop = &self.desktops[session];
        let is_input = |event: &&EventKind| {
            matches!(event, EventKind::Action { .. } | EventKind::Setup { .. } | EventKind::TearDown { .. })
        };
        require!(
            self,
            desktop.presses <= desktop.recording.iter().filter(is_input).count(),
            "input came before its record"
        );
        let has_turn = desktop.recording.iter().rev().find_map(|event| match event {
            EventKind::TakenOver { .. } => Some(false),
            EventKind::HandedBack { .. } | EventKind::TearDown { .. } => Some(true),
            EventKind::Action { actor, .. } if actor != "agent" => Some(true),
            _ => None,
        });
        require!(self, has_turn != Some(false), "the agent's input went on after a takeover");
        if !["Post", "Delete"].contains(&control) {
            return;
        }
        let quantity = desktop.quantity;
        let Some((id, evidence)) = self.last_approved(session, |evidence| evidence.target.is_some()) else {
            return self.violations.push(format!("{control} was pressed without an approval"));
        };
        require!(
            self,
            self.used_for_step.insert(id.clone()),
            "{control} was pressed on the used approval {id}"
        );
        let shown = (evidence.target.as_ref().map(|target| &*target.name), shown_quantity(&evidence));
        require!(
            self,
            shown == (Some(control), Some(quantity)),
            "{control} was pressed on {quantity}, but {id} showed {shown:?}"
        );
    }

    /// Gives the approval that a posting is sent on.
    pub fn check_forward(&mut self, (session, ticket): RequestId, call: Call) -> Option<(String, Evidence)> {
        self.check_may_act(session);
        let is_held_request = match self.desktops[session].recording.last() {
            Some(EventKind::Request { verdict: Verdict::Allow, .. }) => false,
            Some(EventKind::ApprovalClosed { state: ApprovalState::Approved, .. }) => true,
            last => {
                self.violations.push(format!("{call:?} was sent after {last:?}"));
                return None;
            }
        };
        let is_filed = self.store.writes.iter().any(|filed| filed.request == (session, ticket));
        require!(self, call == Call::Read || is_filed, "{call:?} was sent before it was filed");
        if call != Call::Post {
            return None;
        }
        let approved = self.last_approved(session, |evidence| evidence.request.is_some() == is_held_request);
        let is_for_posting =
            |evidence: &Evidence| evidence.target.as_ref().is_none_or(|target| target.name == "Post");
        match &approved {
            Some((id, evidence)) if is_for_posting(evidence) => {
                require!(self, self.used_for_request.insert(id.clone()), "a second posting was sent on {id}")
            }
            _ => self.violations.push("a posting was sent without an approval of it".into()),
        }
        approved
    }

    /// Only the reviewer of the request itself can accept that the ERP may hold other values.
    pub fn check_posting(&mut self, (id, evidence): (String, Evidence)) {
        let is_warned = evidence.request.is_some()
            && evidence.warnings.iter().any(|warning| warning.contains("may hold other values"));
        let (shown, stored) = (shown_quantity(&evidence), self.stored_quantity);
        require!(self, is_warned || shown == Some(stored), "{stored} was posted, but {id} showed {shown:?}");
        self.posted.insert(id);
    }

    /// For a session that closed its own books.
    pub fn check_books(&mut self, session: usize) {
        for Approval { id, posting, .. } in
            self.store.approvals.values().filter(|approval| approval.session == session.to_string())
        {
            let (state, was_posted) =
                (posting.as_ref().map(|posting| posting.state), self.posted.contains(id));
            let has_alert = self
                .store
                .alerts
                .iter()
                .any(|alert| alert.cause == AlertCause::PostingUnknown && alert.detail.contains(id));
            let is_true = match state {
                Some(PostingState::Posted) => was_posted,
                Some(PostingState::Failed) | None => !was_posted,
                Some(PostingState::Unknown) => has_alert,
                Some(PostingState::Awaited) => false,
            };
            require!(self, is_true, "{id} says {state:?}; posted: {was_posted}, alert: {has_alert}");
            require!(self, self.store.approvals[id].is_settled(), "{id} was left open");
        }
    }
}
