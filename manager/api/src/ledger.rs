//! What a host's ledger says happened.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Role, Timestamp, visible};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEntry {
    pub seq: u64,
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
    pub host: String,
    /// The hash of the line before; empty in the first.
    pub previous: String,
    #[serde(flatten)]
    pub fact: LedgerFact,
}

/// An entry, by its number and the hash of its line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerLink {
    pub seq: u64,
    pub blake3: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum LedgerFact {
    /// The first entry that a key signs.
    KeyInUse {
        public_key: String,
    },
    SessionStarted {
        session: String,
        team: String,
        by: String,
        profile: String,
        profile_blake3: String,
        image_digest: String,
    },
    /// A session that logged in ahead of its task was given one.
    SessionAssigned {
        session: String,
        team: String,
        by: String,
    },
    /// `last_hash` is the recording's last 32 bytes.
    SessionClosed {
        session: String,
        bytes: u64,
        last_hash: String,
    },
    /// Without a hash, the profile is gone.
    ProfileChanged {
        folder: String,
        name: String,
        blake3: Option<String>,
    },
    ImageChanged {
        name: String,
        digest: String,
    },
    RoleGranted {
        principal: String,
        team: String,
        role: Role,
        profiles: Vec<String>,
        by: String,
    },
    /// `how` is `events`, `live`, `download`, `key`, `bundle`, `document`, `evidence` or `export FORMAT`.
    RecordingRead {
        session: String,
        by: String,
        how: String,
    },
    HoldPlaced {
        session: String,
        by: String,
        reason: String,
    },
    HoldReleased {
        session: String,
        by: String,
    },
    RecordingDeleted {
        session: String,
        by: String,
        reason: String,
    },
    /// Without `posted`, the session's business key is free again.
    Resolved {
        session: String,
        by: String,
        posted: Option<String>,
        reason: String,
    },
    /// A decision that came after its session's recording was sealed.
    ParkedDecision {
        session: String,
        job: String,
        approval: String,
        evidence_digest: String,
        by: String,
        approve: bool,
    },
    /// `what` is `retried`, `corrected` or `cancelled`.
    JobChanged {
        job: String,
        by: String,
        what: String,
    },
    TokenRevoked {
        token: String,
        principal: String,
        by: String,
    },
    ProfileReopened {
        name: String,
        by: String,
    },
    /// `blake3` is that of its CSV file.
    ReportMade {
        by: String,
        period: String,
        blake3: String,
    },
    /// This home was restored from a backup. With `tokens_revoked`, so was its database.
    Restored {
        by: String,
        tokens_revoked: bool,
    },
    /// The team has said how many business keys were posted between a backup and its restore.
    CaughtUp {
        team: String,
        by: String,
        posted_keys: u64,
        reason: String,
    },
    /// An approval of a recording that is about to be deleted, as that recording had it.
    ApprovalKept {
        session: String,
        approval: String,
        evidence_digest: String,
        reviewers: Vec<String>,
        /// The ERP's number for what was posted.
        document: Option<String>,
    },
    /// `stamp` is an RFC 3161 answer in base64, for the text of the head's hash.
    Timestamped {
        head: LedgerLink,
        stamp: String,
    },
    /// This host encrypts its later recordings to the `age` recipient that starts like this.
    RecordingKeyRotated {
        recipient: String,
        by: String,
    },
    /// A kind from a later release.
    #[serde(other)]
    Unknown,
}

impl LedgerFact {
    pub fn session(&self) -> Option<&str> {
        match self {
            Self::SessionStarted { session, .. }
            | Self::SessionAssigned { session, .. }
            | Self::SessionClosed { session, .. }
            | Self::RecordingRead { session, .. }
            | Self::HoldPlaced { session, .. }
            | Self::HoldReleased { session, .. }
            | Self::Resolved { session, .. }
            | Self::ParkedDecision { session, .. }
            | Self::ApprovalKept { session, .. }
            | Self::RecordingDeleted { session, .. } => Some(session),
            _ => None,
        }
    }

    pub fn team(&self) -> Option<&str> {
        match self {
            Self::SessionStarted { team, .. }
            | Self::SessionAssigned { team, .. }
            | Self::RoleGranted { team, .. }
            | Self::CaughtUp { team, .. } => Some(team),
            _ => None,
        }
    }

    /// One line for a person, safe to print.
    pub fn describe(&self) -> String {
        visible(&match self {
            Self::KeyInUse { public_key } => format!("From here on the key is {public_key}"),
            Self::SessionStarted { session, by, profile, .. } => {
                format!("{by} started session {session} ({profile})")
            }
            Self::SessionAssigned { session, by, .. } => format!("{by} took session {session} from the pool"),
            Self::SessionClosed { session, bytes, .. } => {
                format!("Closed the recording of {session}, {bytes} bytes")
            }
            Self::ProfileChanged { folder, name, blake3: Some(hash) } => {
                format!("The profile {name} in {folder} is now {hash:.16}")
            }
            Self::ProfileChanged { folder, name, .. } => format!("The profile {name} in {folder} is gone"),
            Self::ImageChanged { name, digest } => format!("The image {name} is now {digest:.16}"),
            Self::RoleGranted { principal, team, role, profiles, by } => {
                format!("{by} gave {principal} the role {role} in team {team}, for {}", profiles.join(", "))
            }
            Self::RecordingRead { session, by, how } => format!("{by} read {session}: {how}"),
            Self::HoldPlaced { session, by, reason } => format!("{by} put {session} on legal hold: {reason}"),
            Self::HoldReleased { session, by } => format!("{by} released the legal hold on {session}"),
            Self::RecordingDeleted { session, by, reason } => {
                format!("{by} deleted the recording of {session}: {reason}")
            }
            Self::Resolved { session, by, posted: Some(document), reason } => {
                format!("{by} found {session} posted as {document}: {reason}")
            }
            Self::Resolved { session, by, reason, .. } => {
                format!("{by} freed the key of {session}: {reason}")
            }
            Self::ParkedDecision { job, approval, by, approve, .. } => {
                format!(
                    "{by} {} the parked {approval} of job {job}",
                    if *approve { "approved" } else { "rejected" }
                )
            }
            Self::JobChanged { job, by, what } => format!("{by} {what} job {job}"),
            Self::TokenRevoked { token, principal, by } => {
                format!("{by} revoked the token {token} of {principal}")
            }
            Self::ProfileReopened { name, by } => format!("{by} reopened the profile {name}"),
            Self::ReportMade { by, period, .. } => format!("{by} made a report for {period}"),
            Self::Restored { by, tokens_revoked } => {
                format!(
                    "{by} restored a backup{}",
                    if *tokens_revoked { ", and revoked every token" } else { "" }
                )
            }
            Self::CaughtUp { team, by, posted_keys, reason } => {
                format!("{by} found {posted_keys} keys of team {team} posted since the backup: {reason}")
            }
            Self::ApprovalKept { session, approval, reviewers, document, .. } => {
                let posted = document.as_ref().map(|document| format!(", posted as {document}"));
                format!(
                    "{} approved {approval} in {session}{}",
                    reviewers.join(" and "),
                    posted.unwrap_or_default()
                )
            }
            Self::Timestamped { head, .. } => {
                format!("An authority timestamped the entries up to {}", head.seq)
            }
            Self::RecordingKeyRotated { recipient, by } => {
                format!("{by} had later recordings encrypted to {recipient}")
            }
            Self::Unknown => "An entry from a later release".to_owned(),
        })
    }
}
