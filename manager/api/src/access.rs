//! Tokens, and signing in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Me, Role, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    /// The start of its hash.
    pub id: String,
    pub principal: String,
    pub team: String,
    pub role: Role,
    pub profiles: Vec<String>,
    /// The one session that an agent's token drives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub expires: Option<Timestamp>,
}

/// The answer to `POST /v1/auth/device`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceGrant {
    pub device_code: String,
    /// For the person to enter at `verification_uri`.
    pub user_code: String,
    #[serde(alias = "verification_url")]
    pub verification_uri: String,
    pub expires_in: u32,
    /// The seconds between two calls of `POST /v1/auth/token`.
    #[serde(default = "usual_interval")]
    pub interval: u32,
}

fn usual_interval() -> u32 {
    5
}

/// The body of `POST /v1/auth/token`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceCode {
    #[schemars(length(max = 2000))]
    pub device_code: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum SignIn {
    Pending,
    /// Add five seconds to the interval.
    SlowDown,
    Done {
        token: String,
        me: Me,
    },
}
