//! The state of one session and of its open approvals.
//!
//! ```text
//! session:   starting ──▶ running ◀──▶ held        (any of them) ──▶ ended
//!            running | held ──▶ frozen ──▶ running
//!            running ◀──▶ taken over, which can be held and frozen too
//! approval:  preparing ──▶ pending ──▶ approved (claimed once) | rejected
//!            (either of the first two) ──▶ expired | stale | withdrawn
//! ```
//! An approval leaves the inbox when it closes, taking its held step `T` with it, so nothing can
//! run that step again.

use std::collections::BTreeMap;

use deskgate_api::{ApprovalState, Decision, SessionState, Timestamp};

/// More requests than this are refused while the earlier ones wait.
pub const MAX_OPEN_APPROVALS: usize = 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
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
}

#[derive(Debug, PartialEq, Eq)]
pub enum Tally {
    Rejected,
    NeedsMore,
    Agreed,
}

/// Proof that enough reviewers approved, in time. There is at most one for each approval.
#[derive(Debug)]
pub struct Claim(());

struct Open<T> {
    held: T,
    expires: Timestamp,
    /// The evidence's digest, and how many reviewers it needs.
    published: Option<(String, u32)>,
    approvers: Vec<String>,
    rejected: bool,
}

impl<T> Open<T> {
    fn is_agreed(&self) -> bool {
        !self.rejected
            && self
                .published
                .as_ref()
                .is_some_and(|(_, needed)| self.approvers.len() >= *needed.max(&1) as usize)
    }
}

pub struct Inbox<T> {
    started_by: String,
    /// Who has taken over.
    pub driver: Option<String>,
    /// Everyone who has sent input in a takeover.
    pub driven_by: Vec<String>,
    /// Never `Held` or `TakenOver`: those follow from `open` and `driver`.
    phase: SessionState,
    open: BTreeMap<String, Open<T>>,
}

impl<T> Inbox<T> {
    pub fn new(started_by: &str) -> Self {
        Self {
            started_by: started_by.to_owned(),
            driver: None,
            driven_by: Vec::new(),
            phase: SessionState::Starting,
            open: BTreeMap::new(),
        }
    }

    pub fn state(&self) -> SessionState {
        match self.phase {
            SessionState::Running if !self.open.is_empty() => SessionState::Held,
            SessionState::Running if self.driver.is_some() => SessionState::TakenOver,
            phase => phase,
        }
    }

    pub fn ready(&mut self) {
        if self.phase == SessionState::Starting {
            self.phase = SessionState::Running;
        }
    }

    /// Ends the session, and gives up what was still open.
    pub fn end(&mut self) -> Vec<(String, T)> {
        self.phase = SessionState::Ended;
        std::mem::take(&mut self.open).into_iter().map(|(id, open)| (id, open.held)).collect()
    }

    /// Gives up what was open. `None` unless the session was running.
    pub fn freeze(&mut self) -> Option<Vec<(String, T)>> {
        (self.phase == SessionState::Running).then(|| {
            let open = self.end();
            self.phase = SessionState::Frozen;
            open
        })
    }

    /// Gives up what was open, or says why nobody can take over.
    pub fn take_over(&mut self, by: &str) -> Result<Vec<(String, T)>, String> {
        match &self.driver {
            _ if ![SessionState::Running, SessionState::Frozen].contains(&self.phase) => {
                Err("only a session that is ready can be taken over".into())
            }
            Some(driver) => Err(format!("{driver} has taken it over")),
            None => {
                self.driver = Some(by.to_owned());
                Ok(std::mem::take(&mut self.open).into_iter().map(|(id, open)| (id, open.held)).collect())
            }
        }
    }

    /// Whether `person` has the session. From then on they cannot approve its steps.
    pub fn admit_input(&mut self, person: &str) -> bool {
        let is_driver = self.driver.as_deref() == Some(person);
        if is_driver && !self.driven_by.iter().any(|known| known == person) {
            self.driven_by.push(person.to_owned());
        }
        is_driver
    }

    pub fn resume(&mut self) {
        if self.phase == SessionState::Frozen {
            self.phase = SessionState::Running;
        }
    }

    /// Gives `held` back if the session is not the agent's, or too many approvals are open.
    pub fn hold(&mut self, id: &str, held: T, expires: Timestamp) -> Result<(), T> {
        if self.phase != SessionState::Running || self.open.len() >= MAX_OPEN_APPROVALS {
            return Err(held);
        }
        self.open.insert(
            id.to_owned(),
            Open { held, expires, published: None, approvers: Vec::new(), rejected: false },
        );
        Ok(())
    }

    /// Evidence is published once, so a digest never changes its meaning.
    pub fn publish(&mut self, id: &str, digest: &str, reviewers: u32) {
        if let Some(open) = self.open.get_mut(id) {
            open.published.get_or_insert((digest.to_owned(), reviewers));
        }
    }

    pub fn approval_state(&self, id: &str) -> Option<ApprovalState> {
        self.open.get(id).map(|open| {
            if open.published.is_some() { ApprovalState::Pending } else { ApprovalState::Preparing }
        })
    }

    pub fn held(&self, id: &str) -> Option<&T> {
        self.open.get(id).map(|open| &open.held)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.open.values().map(|open| &open.held)
    }

    pub fn held_mut(&mut self, id: &str) -> Option<&mut T> {
        self.open.get_mut(id).map(|open| &mut open.held)
    }

    /// The open approval that expires first.
    pub fn oldest(&self) -> Option<(&str, Timestamp)> {
        self.open.iter().map(|(id, open)| (id.as_str(), open.expires)).min_by_key(|(_, expires)| *expires)
    }

    pub fn unpublished(&self) -> Option<&str> {
        self.open.iter().find(|(_, open)| open.published.is_none()).map(|(id, _)| id.as_str())
    }

    pub fn vote(
        &mut self,
        id: &str,
        reviewer: &str,
        decision: &Decision,
        now: Timestamp,
    ) -> Result<Tally, Refusal> {
        let open = self
            .open
            .get_mut(id)
            .filter(|open| !open.rejected && !open.is_agreed())
            .ok_or(Refusal::Closed)?;
        let (digest, _) = open.published.as_ref().ok_or(Refusal::NotReady)?;
        if now >= open.expires {
            return Err(Refusal::Expired);
        } else if *digest != decision.evidence_digest {
            return Err(Refusal::OtherEvidence);
        } else if !decision.approve {
            open.rejected = true;
            return Ok(Tally::Rejected);
        } else if reviewer == self.started_by {
            return Err(Refusal::OwnSession);
        } else if self.driven_by.iter().any(|person| person == reviewer) {
            return Err(Refusal::OwnInput);
        } else if open.approvers.iter().any(|known| known == reviewer) {
            return Err(Refusal::SameReviewer);
        }
        open.approvers.push(reviewer.to_owned());
        Ok(if open.is_agreed() { Tally::Agreed } else { Tally::NeedsMore })
    }

    /// Closes an approval in order to run its step.
    pub fn claim(&mut self, id: &str, now: Timestamp) -> Option<(T, Claim)> {
        self.open.get(id).filter(|open| open.is_agreed() && now < open.expires)?;
        self.close(id).map(|held| (held, Claim(())))
    }

    /// Closes an approval without running its step.
    pub fn close(&mut self, id: &str) -> Option<T> {
        self.open.remove(id).map(|open| open.held)
    }
}
