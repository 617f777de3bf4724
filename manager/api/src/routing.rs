//! Which reviewers an approval is for.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub name: String,
    pub members: Vec<String>,
}

/// Only these people may approve. Any reviewer may reject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    pub group: Group,
    /// How long the approval waits before it is overdue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalate_seconds: Option<u32>,
    /// Who may approve too from then on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalate_to: Option<Group>,
}

impl Route {
    pub fn escalates(&self, held: Timestamp) -> Option<Timestamp> {
        self.escalate_seconds.map(|seconds| held + Duration::from_secs(seconds.into()))
    }

    fn groups(&self, is_escalated: bool) -> impl Iterator<Item = &Group> {
        [&self.group].into_iter().chain(self.escalate_to.iter().filter(move |_| is_escalated))
    }

    pub fn admits(&self, reviewer: &str, is_escalated: bool) -> bool {
        self.groups(is_escalated).any(|group| group.members.iter().any(|member| member == reviewer))
    }

    /// Such as `buyers or finance`.
    pub fn describe(&self, is_escalated: bool) -> String {
        self.groups(is_escalated).map(|group| group.name.as_str()).collect::<Vec<_>>().join(" or ")
    }
}
