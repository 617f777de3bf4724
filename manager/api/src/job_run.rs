//! A session as one run of a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::named_enum;

named_enum! {
    /// What ended a run.
    RunEnd {
        /// A person, its procedure, a decision or a limit.
        Deliberate = "deliberate",
        /// The ERP could not be reached.
        Outage = "outage",
        /// A fault of the VM or of the manager.
        Fault = "fault",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobRun {
    /// The job's id.
    pub id: String,
    /// The job's earlier sessions, oldest first.
    pub earlier_sessions: Vec<String>,
    /// The parked approval that this run is to use.
    pub approval: Option<String>,
    /// Whoever has added, corrected or driven the job, and so cannot approve it.
    pub barred: Vec<String>,
    /// The records that this run has written without an approval.
    pub drafts: Vec<String>,
    /// It got past its set-up.
    pub was_ready: bool,
    /// Missing while it runs, and after a crash.
    pub end: Option<RunEnd>,
    /// A limit ended it.
    pub reached_limit: bool,
}
