//! The life of one approval.
//!
//! ```text
//! preparing ──▶ pending ──▶ approved (claimed once) | rejected
//! (either of the first two) ──▶ expired | stale | withdrawn
//! ```
//! All of its state is in the stored [`Approval`], so it needs no session to be decided.

use std::time::Duration;

use deskgate_api::{Approval, ApprovalState, Decision, Evidence, RecordedDecision, Session, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the approval is already closed")]
    Closed,
    #[error("the evidence is still being gathered")]
    NotReady,
    #[error("the approval has expired")]
    Expired,
    #[error("the digest is not that of this approval's evidence")]
    OtherEvidence,
    #[error("whoever started a session cannot approve its steps")]
    OwnSession,
    #[error("whoever has sent input to a session cannot approve its steps")]
    OwnInput,
    #[error("you have already approved this; it needs a different reviewer")]
    SameReviewer,
    #[error("whoever added, corrected or drove a job cannot approve it")]
    OwnJob,
    #[error("only someone in the group {0} can approve this")]
    OtherGroup(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Rejected,
    NeedsMore,
    Agreed,
}

/// Proof that enough reviewers approved, in time. Making it uses up the open approval.
#[derive(Debug)]
pub struct Claim(());

/// An approval that is being prepared or is pending.
#[derive(Debug)]
pub struct OpenApproval(Approval);

impl std::ops::Deref for OpenApproval {
    type Target = Approval;

    fn deref(&self) -> &Approval {
        &self.0
    }
}

impl OpenApproval {
    /// `None` if it has closed.
    pub fn new(stored: Approval) -> Option<Self> {
        matches!(stored.state, ApprovalState::Preparing | ApprovalState::Pending).then_some(Self(stored))
    }

    /// Evidence is published once, so a digest never changes its meaning.
    pub fn publish(&mut self, evidence: Evidence) {
        if self.state == ApprovalState::Preparing {
            self.0.evidence_digest = evidence.digest(&self.id);
            (self.0.evidence, self.0.state) = (evidence, ApprovalState::Pending);
        }
    }

    /// From now on it outlives its session, for this long.
    pub fn park(&mut self, lasts: Duration) {
        (self.0.parked, self.0.expires) = (true, self.created + lasts);
    }

    /// Takes over the decisions on a parked approval. The caller has found it to be for the same change.
    pub fn adopt(&mut self, parked: &Approval) {
        (self.0.uses, self.0.decisions) = (Some(parked.id.clone()), parked.decisions.clone());
    }

    /// When it becomes overdue, unless it is already. `patience` counts where its route has none.
    pub fn escalates(&self, patience: Option<Duration>) -> Option<Timestamp> {
        let by_route = self.evidence.route.as_ref().and_then(|route| route.escalates(self.created));
        by_route.or(patience.map(|patience| self.created + patience)).filter(|_| !self.escalated)
    }

    /// The alert for an approval that is overdue.
    pub fn reminder(&self) -> String {
        let Approval { id, expires, evidence, .. } = &self.0;
        let group = evidence.route.as_ref().map(|route| format!(" for {}", route.describe(true)));
        format!(
            "approval {id} still waits{}, and expires at {expires:.0}: {}",
            group.unwrap_or_default(),
            evidence.summary
        )
    }

    pub fn escalate(&mut self) {
        self.0.escalated = true;
    }

    pub fn tally(&self) -> Tally {
        if self.decisions.iter().any(|decision| !decision.approve) {
            Tally::Rejected
        } else if self.decisions.len() >= self.evidence.reviewers.max(1) as usize {
            Tally::Agreed
        } else {
            Tally::NeedsMore
        }
    }

    /// `session` is the one that raised it, whose own people may reject but not approve.
    pub fn vote(
        &mut self,
        session: &Session,
        reviewer: String,
        Decision { approve, evidence_digest, reason }: Decision,
        now: Timestamp,
    ) -> Result<Tally, Refusal> {
        let route = self.evidence.route.as_ref();
        let is_escalated =
            route.and_then(|route| route.escalates(self.created)).is_some_and(|time| time <= now);
        let refusals = [
            (self.tally() != Tally::NeedsMore, Refusal::Closed),
            (self.state == ApprovalState::Preparing, Refusal::NotReady),
            (now >= self.expires, Refusal::Expired),
            (evidence_digest != self.evidence_digest, Refusal::OtherEvidence),
            (approve && reviewer == session.started_by, Refusal::OwnSession),
            (approve && session.driven_by.contains(&reviewer), Refusal::OwnInput),
            (approve && session.job.iter().any(|job| job.barred.contains(&reviewer)), Refusal::OwnJob),
            (
                approve && route.is_some_and(|route| !route.admits(&reviewer, is_escalated)),
                Refusal::OtherGroup(route.map(|route| route.describe(is_escalated)).unwrap_or_default()),
            ),
            (
                approve && self.decisions.iter().any(|earlier| earlier.reviewer == reviewer),
                Refusal::SameReviewer,
            ),
        ];
        if let Some((_, refusal)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return Err(refusal);
        }
        self.0.decisions.push(RecordedDecision { reviewer, approve, reason, time: now });
        Ok(self.tally())
    }

    /// Closes it in order to run its step. There is no claim unless enough reviewers agreed in time.
    pub fn claim(self, now: Timestamp) -> (Approval, Option<Claim>) {
        let claim = (self.tally() == Tally::Agreed && now < self.expires).then_some(Claim(()));
        let (state, reason) = match claim {
            Some(_) => (ApprovalState::Approved, self.decisions.last().and_then(|last| last.reason.clone())),
            None => (ApprovalState::Expired, Some("the time ran out before the step could run".into())),
        };
        (self.close(state, reason), claim)
    }

    /// A parked approval as its votes leave it. Its claim comes with the run that uses it.
    pub fn count_votes(self) -> Approval {
        let reason = self.decisions.last().and_then(|last| last.reason.clone());
        match self.tally() {
            Tally::NeedsMore => self.0,
            Tally::Agreed => self.close(ApprovalState::Approved, reason),
            Tally::Rejected => self.close(ApprovalState::Rejected, reason),
        }
    }

    /// Closes it without running its step.
    pub fn close(self, state: ApprovalState, reason: Option<String>) -> Approval {
        Approval { state, reason, ..self.0 }
    }
}
