//! Finding sessions, and what can be done with their recordings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::named_enum;

/// The query of `GET /v1/sessions`. A session must match all that is given; letter case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Search {
    /// Started at or after this time, or on or after this date in UTC.
    pub since: Option<String>,
    /// Started before this time, or on or before this date in UTC.
    pub until: Option<String>,
    pub profile: Option<String>,
    /// Part of the task.
    pub task: Option<String>,
    /// A label's value, `NAME=VALUE`, or the business key.
    pub label: Option<String>,
    /// Someone who decided on one of its steps.
    pub reviewer: Option<String>,
    /// Part of a value in its evidence or its writes, or `LABEL=VALUE` for a whole value.
    pub field: Option<String>,
    /// Part of a destination that the guest was refused; `*` for any.
    pub denied: Option<String>,
    /// Part of its id or profile, of any of the above, or of what was typed or shown in its evidence.
    pub text: Option<String>,
    /// Only those that have not ended.
    pub live: Option<bool>,
    /// Only the sessions that logged in ahead of a task and got none. Otherwise these are left out.
    pub standby: Option<bool>,
    /// For the next page: the id of the last session on this one.
    pub after: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<u32>,
}

/// The body of a legal hold or a deletion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    #[schemars(length(min = 1, max = 2000))]
    pub reason: String,
}

/// What opens one recording, and no other.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecordingKey {
    /// The text of a key file. `null` for a recording that is not encrypted.
    pub key: Option<String>,
}

named_enum! {
    ExportFormat {
        Html = "html",
        Mp4 = "mp4",
        Jsonl = "jsonl",
        Csv = "csv",
        Png = "png",
        /// The source document, as the operator gave it.
        Document = "document",
    }
}
