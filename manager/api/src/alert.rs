//! What a person should look at, although nothing waits for a decision.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Timestamp, named_enum};

named_enum! {
    AlertCause {
        EgressDenied = "egress_denied",
        LimitReached = "limit_reached",
        /// The one host's review date is near.
        EgressReview = "egress_review",
        /// A brokered credential may still be valid, or a tear-down step failed.
        LogoutFailed = "logout_failed",
        ApprovalOverdue = "approval_overdue",
        PostingUnknown = "posting_unknown",
        /// Too many logins have failed.
        ProfileStopped = "profile_stopped",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub session: String,
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
    pub cause: AlertCause,
    /// It can quote the guest: show it through [`crate::visible`].
    pub detail: String,
}
