//! Jobs: the documents in a queue.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Attachment, Expected, FieldChange, NewSession, OnStop, Route, ScreenshotSettings, StartedSession,
    Timestamp, Values, named_enum,
};

/// The body of `POST /v1/jobs`. What it shares with a session's start means the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    pub profile: String,
    #[schemars(length(min = 1, max = 200))]
    pub key: String,
    #[serde(default)]
    #[schemars(length(max = 4000))]
    pub task: String,
    /// Without one, the job waits for an agent to claim it.
    #[serde(default)]
    pub procedure: Option<String>,
    #[serde(default)]
    pub values: Values,
    /// With `person`, a run that stops keeps its VM and asks for a takeover.
    #[serde(default)]
    pub on_stop: Option<OnStop>,
    #[serde(default, deserialize_with = "crate::object")]
    pub screenshots: ScreenshotSettings,
    #[serde(default)]
    #[schemars(extend("maxProperties" = 20))]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    #[schemars(length(max = 500))]
    pub expected: Vec<Expected>,
    #[serde(default)]
    pub document: Option<Attachment>,
    /// A higher one runs first.
    #[serde(default)]
    pub priority: i32,
    /// Within a priority, the earliest runs first.
    #[serde(default)]
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub due: Option<Timestamp>,
}

impl From<NewJob> for NewSession {
    fn from(job: NewJob) -> Self {
        let NewJob {
            profile,
            key,
            task,
            procedure,
            values,
            on_stop,
            screenshots,
            labels,
            expected,
            document,
            ..
        } = job;
        Self {
            profile,
            key: Some(key),
            task,
            procedure,
            values,
            on_stop,
            screenshots,
            labels,
            expected,
            document,
        }
    }
}

named_enum! {
    JobState {
        /// It waits for its first run or, once approved, for its second.
        Queued = "queued",
        Running = "running",
        /// Its approval waits, with no VM and no account.
        Parked = "parked",
        /// It has stopped before posting anything.
        NeedsHelp = "needs_help",
        Posted = "posted",
        Rejected = "rejected",
        /// The ERP refused it, or it was cancelled.
        Failed = "failed",
        /// It may have posted. Look in the ERP, and resolve its last session.
        Unknown = "unknown",
    }
}

impl JobState {
    pub const ALL: [Self; 8] = [
        Self::Queued,
        Self::Running,
        Self::Parked,
        Self::NeedsHelp,
        Self::Unknown,
        Self::Posted,
        Self::Rejected,
        Self::Failed,
    ];

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Posted | Self::Rejected | Self::Failed)
    }

    pub fn in_words(self) -> String {
        self.as_str().replace('_', " ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: String,
    pub state: JobState,
    pub profile: String,
    pub key: String,
    pub task: String,
    pub procedure: Option<String>,
    pub values: Values,
    pub priority: i32,
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub due: Option<Timestamp>,
    pub added_by: String,
    #[schemars(with = "crate::TimeSchema")]
    pub created: Timestamp,
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub finished: Option<Timestamp>,
    /// Its runs, oldest first.
    pub sessions: Vec<String>,
    /// The approval that it is parked for, is to use, or was decided by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// The ERP's number for what was posted.
    pub document: Option<String>,
    /// Why it is in its state. It can quote the guest.
    pub reason: Option<String>,
    /// The records that it has written without an approval.
    pub drafts: Vec<String>,
    /// Whoever has added, corrected or driven it, and so cannot approve it.
    pub barred: Vec<String>,
    /// Who approved the steps that its last run delivered.
    #[serde(default)]
    pub approved_by: Vec<String>,
    /// What its procedure's `read` steps have read.
    pub results: BTreeMap<String, String>,
    /// Its latest parked approval, in short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}

/// What a table of waiting jobs shows of one approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub approval: String,
    pub evidence_digest: String,
    /// The session that has its source document.
    pub session: String,
    pub pages: u32,
    pub summary: String,
    pub changes: Vec<FieldChange>,
    /// How many changed columns have no label, and show only in the approval.
    pub unlabelled: usize,
    /// Those columns, or only their table where the row is new.
    #[serde(default)]
    pub unlabelled_places: std::collections::BTreeSet<String>,
    /// Why it has to be opened by itself: mismatches, warnings and unusual values.
    pub concerns: Vec<String>,
    pub reviewers: u32,
    pub approved_by: Vec<String>,
    pub route: Option<Route>,
    pub escalated: bool,
}

impl Job {
    /// For a webhook, which leaves the manager: without the document's content.
    pub fn brief(&self) -> Self {
        Self { values: Values::new(), results: BTreeMap::new(), review: None, ..self.clone() }
    }

    /// Why this person cannot approve its parked approval, if they cannot.
    pub fn why_not_for(&self, reviewer: &str) -> Option<String> {
        let review = self.review.as_ref()?;
        let route = review.route.as_ref().filter(|route| !route.admits(reviewer, review.escalated));
        match route {
            _ if self.barred.iter().any(|person| person == reviewer) => {
                Some("You added, corrected or drove it".into())
            }
            _ if review.approved_by.iter().any(|person| person == reviewer) => {
                Some("You approved; it needs another reviewer".into())
            }
            route => route.map(|route| format!("It is for {}", route.describe(review.escalated))),
        }
    }
}

/// The query of `GET /v1/jobs`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobSearch {
    pub profile: Option<String>,
    pub state: Option<JobState>,
    pub key: Option<String>,
    /// Leaves out what had finished by this date or time.
    pub since: Option<String>,
    /// The last job of the page before.
    pub after: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    pub limit: Option<u32>,
}

/// The body of `POST /v1/jobs/{id}/retry`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Corrected values, which replace those of the same name. Someone else must then approve.
    pub values: Values,
    #[schemars(length(max = 2000))]
    pub reason: String,
    /// Its drafts have been removed from the ERP, so it begins again.
    pub afresh: bool,
    /// If it stops, it keeps its VM and asks for a takeover.
    pub attended: bool,
}

/// The answer to `PUT /v1/batches/{id}/{number}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StagedJob {
    /// The very same job was added before, so this one is left out.
    pub known: bool,
}

/// The body of `POST /v1/batches/{id}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchSize {
    /// How many jobs were staged and not known.
    pub count: u32,
}

/// The answer to `POST /v1/queues/{name}/claim`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimedJob {
    pub job: Job,
    pub session: StartedSession,
}

/// A job as the manager keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub job: Job,
    pub team: String,
    /// The store refuses a record that has changed since it was read.
    #[serde(skip)]
    pub version: i64,
    /// When something is next due for it, such as the expiry of its approval.
    #[serde(skip)]
    pub wake: Option<Timestamp>,
    pub screenshots: ScreenshotSettings,
    pub labels: BTreeMap<String, String>,
    pub expected: Vec<Expected>,
    pub document_name: Option<String>,
    pub is_attended: bool,
    /// The profile's hash at its latest run.
    pub profile_blake3: String,
    /// An agent's steps as a procedure, for the run after its approval.
    pub learned: Option<String>,
    /// It was parked with a draft in the ERP, or may have been.
    pub has_draft: bool,
    /// It stopped halfway, so running it again could make a draft twice.
    pub needs_clearing: bool,
    /// How many of its runs were cut short.
    pub tries: u32,
    /// How many approvals in a row have gone stale.
    pub stale_rounds: u32,
    /// Warnings for its next reviewer.
    pub notes: Vec<String>,
    /// The time of the last resolution that it has followed.
    pub resolved: Option<Timestamp>,
    /// Its content was deleted with a recording.
    pub is_forgotten: bool,
}

impl JobRecord {
    /// The document's file is stored apart.
    pub fn new(id: String, team: String, added_by: String, new: NewJob) -> Self {
        let job = Job {
            id,
            state: JobState::Queued,
            profile: new.profile,
            key: new.key,
            task: new.task,
            procedure: new.procedure,
            values: new.values,
            priority: new.priority,
            due: new.due,
            barred: vec![added_by.clone()],
            added_by,
            created: Timestamp::now(),
            finished: None,
            sessions: Vec::new(),
            approval: None,
            document: None,
            reason: None,
            drafts: Vec::new(),
            approved_by: Vec::new(),
            results: BTreeMap::new(),
            review: None,
        };
        Self {
            job,
            team,
            version: 0,
            wake: None,
            screenshots: new.screenshots,
            labels: new.labels,
            expected: new.expected,
            document_name: new.document.map(|document| document.name),
            is_attended: new.on_stop == Some(OnStop::Person),
            profile_blake3: String::new(),
            learned: None,
            has_draft: false,
            needs_clearing: false,
            tries: 0,
            stale_rounds: 0,
            notes: Vec::new(),
            resolved: None,
            is_forgotten: false,
        }
    }

    pub fn waits_for_agent(&self) -> bool {
        self.job.procedure.is_none() && self.learned.is_none()
    }

    pub fn enter(&mut self, state: JobState, reason: Option<String>, now: Timestamp) {
        (self.job.state, self.job.reason) = (state, reason);
        self.job.finished = state.is_finished().then_some(now);
    }

    pub fn bar(&mut self, person: &str) {
        if !self.job.barred.iter().any(|known| known == person) {
            self.job.barred.push(person.to_owned());
        }
    }
}
