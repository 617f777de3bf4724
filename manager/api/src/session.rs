//! Sessions, and what is on their screens.

use serde::{Deserialize, Serialize};

use crate::{Rect, Size, Timestamp, named_enum};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    pub profile: String,
    pub task: String,
    /// The caller's business key, such as a delivery note's number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

named_enum! {
    SessionState {
        Starting = "starting",
        Running = "running",
        Held = "held",
        Ended = "ended",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub state: SessionState,
    pub profile: String,
    pub task: String,
    pub key: Option<String>,
    pub started_by: String,
    pub screen: Size,
    pub created: Timestamp,
    pub ended: Option<Timestamp>,
    pub end_reason: Option<String>,
}

/// The answer to `POST /v1/sessions`: the only time that the agent's token is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartedSession {
    #[serde(flatten)]
    pub session: Session,
    pub agent_token: String,
}

/// A control, as the guest reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Element {
    pub role: String,
    pub name: String,
    pub value: Option<String>,
    pub bounds: Rect,
}

/// A file that went into or came out of a guest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    pub name: String,
    pub bytes: u64,
    pub blake3: String,
}
