//! Requests that changed a record in the ERP, or may have.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Timestamp, named_enum};

named_enum! {
    /// What the host's answer says of a write.
    WriteOutcome {
        Confirmed = "confirmed",
        Refused = "refused",
        /// No answer has come, or it says neither.
        Unknown = "unknown",
    }
}

/// A write that was sent to the ERP: one that the profile lets pass freely, or an approved one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Write {
    /// When it was sent.
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
    pub session: String,
    /// The record on the wire, such as `shipment 1`.
    pub record: String,
    pub values: Vec<WrittenValue>,
    /// Left out until the host has answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<WriteOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub answered: Option<Timestamp>,
    /// The call's name, if a reviewer approved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_call: Option<String>,
    /// The call does not say in one way only which value goes to which record or line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ambiguous: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct WrittenValue {
    pub field: String,
    pub value: String,
    /// The value is the id of a line that a nested command acts on.
    #[serde(default)]
    pub is_line_id: bool,
}

impl Write {
    /// Whether both tell of one call to one record, before its answer or after.
    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.time, &self.session, &self.record, &self.values)
            == (other.time, &other.session, &other.record, &other.values)
    }

    /// One line for a person. It quotes the guest: show it through [`crate::visible`].
    pub fn describe(&self) -> String {
        let fate = match self.outcome {
            Some(WriteOutcome::Confirmed) => "Written to",
            Some(WriteOutcome::Refused) => "Refused by the ERP, for",
            Some(WriteOutcome::Unknown) | None => "Sent, but not confirmed, to",
        };
        let how = self
            .approved_call
            .as_ref()
            .map_or("without an approval".to_owned(), |call| format!("as the approved {call}"));
        let values: Vec<_> =
            self.values.iter().map(|value| format!("{} = {}", value.field, value.value)).collect();
        let colon = if values.is_empty() { "" } else { ": " };
        format!("{fate} {} by session {}, {how}{colon}{}", self.record, self.session, values.join(", "))
    }
}
