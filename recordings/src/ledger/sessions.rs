//! What a ledger says of each session.

use std::collections::BTreeMap;

use deskgate_api::{LedgerEntry, LedgerFact, Timestamp};
use serde::{Deserialize, Serialize};

/// Whose sessions, and from when.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    pub since: Timestamp,
    pub until: Timestamp,
    pub team: String,
    /// `None` stands for all.
    pub profiles: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Listed {
    pub started: Option<Timestamp>,
    closed: Option<Timestamp>,
    team: String,
    profile: String,
    pub last_hash: Option<String>,
    pub is_held: bool,
    /// Who deleted it, when and why.
    pub deletion: Option<String>,
}

impl Listed {
    pub fn belongs_to(&self, Scope { team, profiles, .. }: &Scope) -> bool {
        self.team == *team && profiles.as_ref().is_none_or(|names| names.contains(&self.profile))
    }

    pub fn is_within(&self, scope: &Scope) -> bool {
        self.belongs_to(scope)
            && self.started.is_some_and(|started| started < scope.until)
            && self.closed.is_none_or(|closed| closed >= scope.since)
    }
}

#[derive(Default)]
pub struct Sessions(pub BTreeMap<String, Listed>);

impl Sessions {
    pub fn note(&mut self, LedgerEntry { seq, time, fact, .. }: LedgerEntry) {
        let Some(session) = fact.session().filter(|_| !matches!(fact, LedgerFact::RecordingRead { .. }))
        else {
            return;
        };
        let listed = self.0.entry(session.to_owned()).or_default();
        match fact {
            LedgerFact::SessionStarted { team, profile, .. } => {
                (listed.started, listed.team, listed.profile) = (Some(time), team, profile)
            }
            LedgerFact::SessionAssigned { team, .. } => listed.team = team,
            LedgerFact::HoldPlaced { .. } => listed.is_held = true,
            LedgerFact::HoldReleased { .. } => listed.is_held = false,
            LedgerFact::SessionClosed { last_hash, .. } if listed.last_hash.is_none() => {
                (listed.closed, listed.last_hash) = (Some(time), Some(last_hash))
            }
            LedgerFact::RecordingDeleted { by, reason, .. } => {
                listed.deletion = Some(format!("in entry {seq}, at {time:.0}, by {by}: {reason}"))
            }
            _ => {}
        }
    }
}
