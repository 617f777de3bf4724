//! What a task should enter, and what came of entering it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Source, Timestamp, named_enum};

/// A value that the operator knows a field should have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    #[schemars(length(min = 1, max = 200))]
    pub label: String,
    pub value: ExpectedValue,
    /// For a table: the text of any cell in the row, such as its product.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200))]
    pub row: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an expected `value` is a text or a number")]
pub enum ExpectedValue {
    /// Read by the profile's locale.
    Text(String),
    Number(serde_json::Number),
}

impl std::fmt::Display for ExpectedValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// How a field compares with its expected value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub expected: String,
    pub matches: bool,
}

/// A file inside a JSON body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    #[schemars(length(max = 200))]
    pub name: String,
    pub base64: String,
}

/// The paper that a task is entered from, such as a delivery note.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    pub name: String,
    pub blake3: String,
    pub pages: u32,
}

named_enum! {
    PostingState {
        /// The approved sequence has not come to its end.
        Awaited = "awaited",
        Posted = "posted",
        Failed = "failed",
        Unknown = "unknown",
    }
}

/// What the application made of an approved step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Posting {
    pub state: PostingState,
    /// The ERP's number for it. Unless it was posted, that of the record which it was for.
    pub document: Option<String>,
    pub message: Option<String>,
    /// Where it was read.
    pub source: Option<Source>,
}

impl Posting {
    pub fn new(state: PostingState, message: Option<String>) -> Self {
        Self { state, document: None, message, source: None }
    }

    pub fn describe(&self) -> String {
        let because = self.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        match (self.state, &self.document) {
            (PostingState::Awaited, _) => "Not posted yet".into(),
            (PostingState::Posted, Some(document)) => format!("Posted as {document}"),
            (PostingState::Posted, None) => "Posted".into(),
            (PostingState::Failed, _) => format!("Not posted{because}"),
            (PostingState::Unknown, _) => format!("Not known whether it was posted{because}"),
        }
    }
}

named_enum! {
    /// What an agent wants of a person.
    Ask {
        Question = "question",
        HandOver = "hand_over",
    }
}

/// The body of `POST /v1/sessions/{id}/questions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    #[schemars(length(min = 1, max = 2000))]
    pub text: String,
    /// Asks the person to take the session over.
    #[serde(default)]
    pub hand_over: bool,
}

/// The body of `POST /v1/sessions/{id}/resolution`: what a person found in the ERP.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    /// The document that stands there. Without it, the session's key is free again.
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub posted: Option<String>,
    #[schemars(length(min = 1, max = 2000))]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    pub posted: Option<String>,
    pub reason: String,
    pub by: String,
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
}

impl Resolution {
    /// In place of a person, when the database has said what became of a commit.
    pub const BY_DATABASE: &str = "the database";
}

/// The body of `POST /v1/reports`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportRequest {
    /// A date in UTC, or a time.
    pub since: String,
    /// The same; a date includes its day.
    pub until: String,
    #[serde(default)]
    pub profile: Option<String>,
    /// The ERP's own list of the period's postings, as CSV.
    #[serde(default)]
    pub erp: Option<Attachment>,
    /// The title of its column of document numbers.
    #[serde(default)]
    pub column: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// How many rows there are of each kind.
    pub counts: std::collections::BTreeMap<String, usize>,
    /// A sentence for each thing that does not add up.
    pub discrepancies: Vec<String>,
    /// Each ends in its signature.
    pub html: String,
    pub csv: String,
}

/// The body of `POST /v1/bundles`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BundleRequest {
    #[serde(deserialize_with = "crate::object")]
    pub report: ReportRequest,
    /// The `age` recipients who can open its recordings. Without any, it can only be verified.
    #[serde(default)]
    #[schemars(length(max = 20))]
    pub recipients: Vec<String>,
}
