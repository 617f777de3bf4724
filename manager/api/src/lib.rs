//! Wire types of the deskgate HTTP API. Recordings store the same types, so a field or variant
//! may be added (with a default) but never renamed or removed.

mod access;
mod action;
mod agent_messages;
mod alert;
mod approval;
mod as_meant;
mod event;
mod geometry;
mod job;
mod job_run;
mod ledger;
mod picture;
mod posting;
mod procedure;
mod queue;
mod routing;
mod search;
mod selector;
mod session;
mod source;
mod text;
mod write;

pub use access::*;
pub use action::*;
pub use alert::*;
pub use approval::*;
pub use as_meant::{as_meant, plain_schema, unquoted};
pub use event::*;
pub use geometry::*;
pub use jiff::Timestamp;
pub use job::*;
pub use job_run::*;
pub use ledger::*;
pub use picture::*;
pub use posting::*;
pub use procedure::*;
pub use queue::*;
pub use routing::*;
pub use search::*;
pub use selector::*;
pub use session::*;
pub use source::*;
pub use text::{drop_idle_marks, visible};
pub use write::*;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The body of every error, as `application/problem+json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub status: u16,
    pub title: String,
    pub detail: String,
    /// The approval that the call waits for or, with 403, that was rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// The session that has the business key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The job that has the business key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

/// serde would also take a list for a struct, by position, and so `[]` for all of its defaults.
fn object<'de, T: serde::de::DeserializeOwned, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    serde_json::from_value(serde_json::Map::deserialize(deserializer)?.into())
        .map_err(serde::de::Error::custom)
}

/// Describes a [`Timestamp`], which schemars does not know.
#[derive(JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
struct TimeSchema(#[expect(dead_code, reason = "only its type is used")] String);

/// Declares an enum whose variants have one spelling, in JSON, in the database and in messages.
#[doc(hidden)]
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("{text:?} is not one of {}", [$($text),+].join(", "))),
                }
            }
        }
    };
}

named_enum! {
    /// What a token may do.
    Role {
        /// Everything.
        Admin = "admin",
        /// Starts, drives and ends sessions.
        Operator = "operator",
        /// Watches and decides.
        Reviewer = "reviewer",
        /// Reads.
        Auditor = "auditor",
        /// Drives one session.
        Agent = "agent",
    }
}

/// The answer to `GET /v1/me`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Me {
    pub principal: String,
    pub team: String,
    pub role: Role,
}
