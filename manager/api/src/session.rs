//! Sessions, and what is on their screens.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Attachment, Expected, JobRun, OnStop, Posting, ProcedureRun, Rect, Resolution, ScreenshotSettings, Size,
    Timestamp, Values, named_enum,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    pub profile: String,
    #[serde(default)]
    #[schemars(length(max = 4000))]
    pub task: String,
    /// The caller's business key, such as a delivery note's number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub key: Option<String>,
    #[serde(
        default,
        deserialize_with = "crate::object",
        skip_serializing_if = "ScreenshotSettings::is_plain"
    )]
    pub screenshots: ScreenshotSettings,
    /// The caller's own names and values, such as a purchase order's number, to find the session by.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 20))]
    pub labels: BTreeMap<String, String>,
    /// What each approval's fields are compared with. The agent does not see it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub expected: Vec<Expected>,
    /// A PDF, PNG or JPEG that reviewers see beside the fields. The agent does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<Attachment>,
    /// One of the profile's procedures, which runs once the session is ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub procedure: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: Values,
    /// By default a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_stop: Option<OnStop>,
}

named_enum! {
    SessionState {
        Starting = "starting",
        Running = "running",
        Held = "held",
        /// The VM is paused until a reviewer resumes it.
        Frozen = "frozen",
        /// A person has the desktop, and the agent's input is refused.
        TakenOver = "taken_over",
        Ended = "ended",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub id: String,
    pub state: SessionState,
    pub profile: String,
    pub task: String,
    pub key: Option<String>,
    pub started_by: String,
    /// The size of screenshots, which is also the space of the agent's coordinates.
    pub screen: Size,
    #[serde(default, skip_serializing_if = "ScreenshotSettings::is_plain")]
    pub screenshots: ScreenshotSettings,
    #[schemars(with = "crate::TimeSchema")]
    pub created: Timestamp,
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub ended: Option<Timestamp>,
    pub end_reason: Option<String>,
    /// `kvm`, or `tcg` for slow software emulation. It is known once the session is ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accelerator: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Why its recording may not be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub legal_hold: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recording_deleted: bool,
    /// Who has taken it over, also while it is held or frozen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_over_by: Option<String>,
    /// Everyone who has sent input during a takeover. None of them can approve its steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub driven_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub takeovers: Vec<Takeover>,
    /// The ERP account that it has leased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// What came of its latest approved posting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posting: Option<Posting>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// Those that a later one has replaced, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_resolutions: Vec<Resolution>,
    /// Its latest procedure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub procedure: Option<ProcedureRun>,
    /// The job that it is a run of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRun>,
    /// It has logged in ahead of any task, and has not been given one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub standby: bool,
}

impl Session {
    /// As it is before it has a desktop.
    pub fn starting(id: String, started_by: String, new: NewSession, screen: Size) -> Self {
        Self {
            id,
            state: SessionState::Starting,
            profile: new.profile,
            task: new.task,
            key: new.key,
            started_by,
            screen: new.screenshots.scale(screen).shown,
            screenshots: new.screenshots,
            created: Timestamp::now(),
            ended: None,
            end_reason: None,
            accelerator: None,
            labels: new.labels,
            legal_hold: None,
            recording_deleted: false,
            taken_over_by: None,
            driven_by: Vec::new(),
            takeovers: Vec::new(),
            account: None,
            posting: None,
            resolution: None,
            earlier_resolutions: Vec::new(),
            procedure: None,
            job: None,
            standby: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Takeover {
    pub by: String,
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProfileState {
    pub name: String,
    /// Why it starts no sessions until an admin reopens it.
    pub stopped: Option<String>,
    /// Clones that wait on this host, paused or logged in.
    pub warm: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub procedures: Vec<crate::ProcedureInfo>,
    /// How the application writes numbers and dates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
}

/// The answer to `POST /v1/sessions`: the only time that the agent's token is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StartedSession {
    #[serde(flatten)]
    pub session: Session,
    pub agent_token: String,
}

/// The body of `DELETE /v1/sessions/{id}/takeover`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HandBack {
    /// What the agent is told.
    #[schemars(length(min = 1, max = 2000))]
    pub note: String,
}

/// A recent event of a live session, in short.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Glimpse {
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
    pub text: String,
    /// In the screen's own pixels, if the event moved it.
    pub pointer: Option<crate::Point>,
}

/// A control, as the guest reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Element {
    pub role: String,
    pub name: String,
    pub value: Option<String>,
    pub bounds: Rect,
}

/// The answer to `GET /v1/sessions/{id}/outline`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Outline {
    /// The front window in short, as the guest reports it.
    pub outline: String,
}

/// A file that went into or came out of a guest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileInfo {
    pub name: String,
    pub bytes: u64,
    pub blake3: String,
    /// For an input: the hash over all of the session's inputs, this one included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_blake3: Option<String>,
}

/// The answer to `GET /v1/sessions/{id}/files`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    pub inputs: Vec<FileInfo>,
    /// Of the lines `HASH  NAME`, sorted by name, as `b3sum` prints them.
    pub inputs_blake3: String,
    /// The outbox, as the guest reports it. Empty if the profile lets nothing leave.
    pub results: Vec<ListedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListedFile {
    pub name: String,
    pub bytes: u64,
}
