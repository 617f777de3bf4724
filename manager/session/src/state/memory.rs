//! What a session remembers for its later answers and evidence.

use std::collections::{HashMap, HashSet};

use deskgate_api::{Approval, ApprovalState, Evidence, FileInfo};
use deskgate_gate::files::Inputs;

use crate::{Acted, Error};

#[derive(Default)]
pub struct Memory {
    /// The answers to batches that had an idempotency key, with the hash of each batch.
    pub answered: HashMap<String, (blake3::Hash, Acted)>,
    /// It refuses the agent's next action, which was planned for an earlier screen.
    pub hand_back_notice: Option<String>,
    pub hand_back_note: String,
    pub hand_backs: u32,
    /// A request that was held stops the running errand's input, even if it has been decided since.
    pub held_during_errand: Option<String>,
    /// What the agent said with its last batch. Rows are held only after the batch that wrote them.
    pub last_note: Option<String>,
    /// A step that cannot be undone has been claimed.
    pub has_claimed: bool,
    /// How many approvals have taken over a parked one's decisions. All but the last went stale.
    pub adoptions: u32,
    pub files_put: Inputs,
    pub why_pass_ended: Option<String>,
    /// How many times the gateway has refused the guest something.
    pub denials: u64,
    pub denied_destinations: HashSet<String>,
    /// Who rejected each set of changed fields.
    rejected_changes: HashMap<blake3::Hash, String>,
    /// By name and hash, since a decision covers only the bytes that the reviewer could see. A rejection
    /// has its approval and its reason.
    decided_files: HashMap<(String, String), Option<(String, String)>>,
}

/// `None` if no field has changed.
fn digest_of_changes(evidence: &Evidence) -> Option<blake3::Hash> {
    let changed = evidence.fields.iter().filter(|field| field.is_changed());
    let changes: Vec<_> = changed.map(|field| (&field.section, &field.label, &field.after)).collect();
    (!changes.is_empty()).then(|| blake3::hash(format!("{changes:?}").as_bytes()))
}

/// A reason as the end of a sentence.
pub fn because(approval: &Approval) -> String {
    approval.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
}

impl Memory {
    pub fn note_closed(&mut self, approval: &Approval) {
        let rejection = match approval.state {
            ApprovalState::Approved => None,
            ApprovalState::Rejected => Some((approval.id.clone(), because(approval))),
            _ => return,
        };
        if rejection.is_some() {
            let reviewer = approval.decisions.last().map(|decision| decision.reviewer.clone());
            self.rejected_changes.extend(digest_of_changes(&approval.evidence).zip(reviewer));
        }
        self.decided_files
            .extend(approval.evidence.file.clone().map(|file| ((file.name, file.blake3), rejection)));
    }

    pub fn who_rejected(&self, evidence: &Evidence) -> Option<&String> {
        self.rejected_changes.get(&digest_of_changes(evidence)?)
    }

    /// False if nobody has decided on the file, and an error if it was rejected.
    pub fn may_leave(&self, file: &FileInfo) -> Result<bool, Error> {
        match self.decided_files.get(&(file.name.clone(), file.blake3.clone())).cloned() {
            Some(Some((approval, because))) => Err(Error::FileRejected { approval, because }),
            decided => Ok(decided.is_some()),
        }
    }
}
