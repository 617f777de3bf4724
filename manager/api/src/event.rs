//! What a recording says happened.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Action, ActionResult, AlertCause, ApprovalState, Document, Evidence, Expected, FileInfo, JobRun,
    LedgerLink, ListedFile, Outcome, Point, Posting, ProcedureRun, RecordedDecision, Rendering, Source,
    Target, Timestamp, WireRequest, named_enum, visible,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub seq: u64,
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What a session was for, and who asked for it.
pub struct Purpose<'a> {
    pub task: &'a str,
    pub key: Option<&'a str>,
    pub started_by: &'a str,
    pub labels: &'a BTreeMap<String, String>,
}

impl<'a> Purpose<'a> {
    pub fn of(events: &'a [Event]) -> Option<Self> {
        events.iter().rev().find_map(|event| match &event.kind {
            EventKind::SessionStarted { task, key, started_by, labels, .. }
            | EventKind::SessionAssigned { task, key, started_by, labels } => {
                Some(Self { task, key: key.as_deref(), started_by, labels })
            }
            _ => None,
        })
    }
}

named_enum! {
    Verdict {
        Allow = "allow",
        Hold = "hold",
        Deny = "deny",
    }
}

named_enum! {
    /// What a step does.
    Gesture {
        Click = "click",
        DoubleClick = "double_click",
        Press = "press",
        Release = "release",
        Wheel = "wheel",
        SideButton = "side_button",
        Keys = "keys",
    }
}

/// All that the screen gate knew of a step. The controls are as the guest reports them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Basis {
    pub gesture: Gesture,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<Point>,
    /// Left out for a character that goes into a password field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    /// Under the pointer or in focus; `None` if the guest could not tell.
    pub control: Option<Target>,
    /// What Enter activates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_button: Option<Target>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    SessionStarted {
        profile: String,
        task: String,
        key: Option<String>,
        started_by: String,
        image: String,
        image_digest: String,
        /// `kvm` or `tcg`.
        accelerator: String,
        /// The profile's file, as it was in force.
        profile_source: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        labels: BTreeMap<String, String>,
        /// The session's entry in the host's ledger.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ledger: Option<Box<LedgerLink>>,
        /// The guest's keyboard layout.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        keyboard: Option<String>,
    },
    /// A session that logged in ahead of its task is given that task.
    SessionAssigned {
        task: String,
        key: Option<String>,
        started_by: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        labels: BTreeMap<String, String>,
    },
    /// What the operator gave to check the work against.
    Reference {
        expected: Vec<Expected>,
        document: Option<Document>,
    },
    /// The session is a run of this job.
    JobRun(JobRun),
    AccountLeased {
        user: String,
    },
    /// One of the profile's set-up steps. A secret appears by name only.
    Setup {
        step: String,
    },
    SessionReady,
    TearDown {
        step: String,
    },
    /// Written before any of it is judged or delivered. What goes into a password field is masked.
    Action {
        actor: String,
        action: Action,
        /// The text goes on after a Tab or Enter, in `typed` events.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        continues: bool,
        /// For keys: the control that had the focus, as the guest reports it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        focus: Option<Box<Target>>,
        /// It is input of the last action by name.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_name: bool,
    },
    /// The `action` events of the input that it took follow, and then a result of its own.
    ActionByName {
        actor: String,
        action: Action,
    },
    /// A procedure has begun, is held, has stopped, goes on or is done.
    Procedure(ProcedureRun),
    /// More of the last action's text, written once it is known which field it goes into.
    Typed {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        focus: Option<Box<Target>>,
    },
    /// The screen gate's verdict on one step of the last action, and its basis.
    Verdict {
        verdict: Verdict,
        rule: String,
        target: Option<Target>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        basis: Option<Box<Basis>>,
    },
    ActionResult(ActionResult),
    /// The wire gate's verdict. The payload is left out where a rule merely allows a read.
    Request {
        verdict: Verdict,
        rule: String,
        request: WireRequest,
    },
    /// The gateway itself sent a request, or sent an earlier one again.
    GatewayRequest {
        request: String,
        why: String,
    },
    /// The gateway answered 502, since it could not get the host's answer.
    RequestFailed {
        request: String,
        error: String,
    },
    /// A message on a WebSocket that a rule allowed.
    WebsocketMessage {
        path: String,
        from_guest: bool,
        /// Its start, unless it is binary.
        text: Option<String>,
        bytes: u64,
        blake3: String,
    },
    /// A statement that the database ran for the guest, with its parameters.
    Sql {
        statement: String,
        /// How many it gave back.
        rows: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// The database gate refused a statement, or rolled back what the guest wanted to commit.
    SqlDenied {
        reason: String,
    },
    /// Rules allow all of these rows, so they are about to be committed without an approval.
    RowsAllowed {
        rule: String,
        fields: Vec<crate::FieldChange>,
    },
    /// Exactly this frame was handed out.
    Screenshot {
        actor: String,
        frame: u64,
        /// How it was drawn, unless as a plain PNG.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rendering: Option<Rendering>,
    },
    ApprovalRequested {
        approval: String,
        evidence_digest: String,
        evidence: Box<Evidence>,
    },
    Decision {
        approval: String,
        reviewer: String,
        approve: bool,
        reason: Option<String>,
        evidence_digest: String,
    },
    /// The approval stays open when the session ends. Its decision goes into the ledger.
    ApprovalParked {
        approval: String,
    },
    /// The evidence shows the same change as that of a parked approval, whose decisions now count for it.
    ParkedApprovalUsed {
        approval: String,
        parked: String,
        /// The session and the digest of the evidence that the reviewers saw.
        session: String,
        evidence_digest: String,
        decisions: Vec<RecordedDecision>,
    },
    /// With the state `approved`, this is the intent to run the step.
    ApprovalClosed {
        approval: String,
        state: ApprovalState,
        reason: Option<String>,
    },
    StepFinished {
        approval: String,
        outcome: Outcome,
    },
    Posting {
        approval: String,
        posting: Posting,
    },
    FilePut(FileInfo),
    FileFetched(FileInfo),
    /// Files that programs in the guest wrote, by their paths. The source is always the guest.
    FilesWritten {
        source: Source,
        files: Vec<ListedFile>,
        /// Others may have been written too.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        incomplete: bool,
    },
    /// The screen changed faster than it could be stored. The agent was given none of these frames.
    FramesSkipped {
        count: u64,
    },
    EgressAllowed {
        protocol: String,
        destination: String,
        /// The address and port that the name was pinned to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        address: Option<String>,
    },
    EgressClosed {
        destination: String,
        bytes_sent: u64,
        bytes_received: u64,
        error: Option<String>,
    },
    /// `count` is above 1 where a flood was summarised.
    EgressDenied {
        protocol: String,
        destination: String,
        count: u64,
        /// The image is known to try this by itself.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        noise: bool,
    },
    /// The gateway put a secret into a request, in place of its placeholder.
    SecretPut {
        name: String,
    },
    /// The gateway kept a credential that the host gave, and gave the guest a placeholder.
    CredentialKept {
        name: String,
    },
    LoggedOut {
        name: String,
        error: Option<String>,
    },
    Alert {
        cause: AlertCause,
        detail: String,
    },
    SessionFrozen {
        reason: String,
    },
    SessionResumed {
        by: String,
    },
    TakenOver {
        by: String,
    },
    HandedBack {
        by: String,
        note: String,
    },
    SessionEnded {
        reason: String,
    },
    /// A kind from a later release.
    #[serde(other)]
    Unknown,
}

impl EventKind {
    /// Whether it says only that things went as usual.
    pub fn is_routine(&self) -> bool {
        match self {
            Self::Verdict { verdict, .. } | Self::Request { verdict, .. } => *verdict == Verdict::Allow,
            Self::ActionResult(result) => result.error.is_none(),
            Self::Sql { error, .. } => error.is_none(),
            Self::EgressDenied { noise, .. } => *noise,
            Self::EgressAllowed { .. } | Self::EgressClosed { .. } | Self::Screenshot { .. } => true,
            Self::SecretPut { .. } | Self::CredentialKept { .. } | Self::FilesWritten { .. } => true,
            Self::GatewayRequest { .. } | Self::WebsocketMessage { .. } => true,
            _ => false,
        }
    }

    /// One line for a person, safe to print.
    pub fn describe(&self) -> String {
        let because = |reason: &Option<String>| reason.as_ref().map(|r| format!(": {r}")).unwrap_or_default();
        visible(&match self {
            Self::SessionStarted { profile, started_by, .. } => {
                format!("{started_by} started a {profile} session")
            }
            Self::SessionAssigned { started_by, .. } => {
                format!("{started_by} took the session from the pool")
            }
            Self::Setup { step } => format!("Set-up: {step}"),
            Self::Reference { expected, document } => {
                let document = document.as_ref().map(|document| format!(" and {}", document.name));
                format!(
                    "The operator attached {} expected values{}",
                    expected.len(),
                    document.unwrap_or_default()
                )
            }
            Self::JobRun(JobRun { id, earlier_sessions, .. }) => match earlier_sessions.last() {
                Some(last) => format!("A run of job {id}, after session {last}"),
                None => format!("The first run of job {id}"),
            },
            Self::ApprovalParked { approval } => format!("Approval {approval} is parked"),
            Self::ParkedApprovalUsed { parked, session, decisions, .. } => {
                let reviewers: Vec<_> = decisions.iter().map(|decision| decision.reviewer.as_str()).collect();
                format!(
                    "{} approved the same change in session {session}, as {parked}",
                    reviewers.join(" and ")
                )
            }
            Self::AccountLeased { user } => format!("Leased the account {user}"),
            Self::TearDown { step } => format!("Tear-down: {step}"),
            Self::Posting { posting, .. } => posting.describe(),
            Self::SessionReady => "Ready for the agent".to_owned(),
            Self::Action { actor, action, .. } | Self::ActionByName { actor, action } => {
                format!("{actor}: {action}")
            }
            Self::Procedure(run) => run.describe(),
            Self::Typed { text, .. } => format!("…and {}", Action::type_text(text)),
            Self::Verdict { verdict, rule, target: Some(target), .. } => {
                format!("Screen gate: {verdict} {} “{}” ({rule})", target.role, target.name)
            }
            Self::Verdict { verdict, rule, target: None, .. } => format!("Screen gate: {verdict} ({rule})"),
            Self::ActionResult(result) => format!("Action {}{}", result.status, because(&result.error)),
            Self::Request { verdict, rule, request } => {
                format!("Wire gate: {verdict} {} ({rule})", request.headline())
            }
            Self::GatewayRequest { request, why } => format!("The gateway sent {request}, {why}"),
            Self::RequestFailed { request, error } => format!("No answer to {request}: {error}"),
            Self::WebsocketMessage { path, from_guest, text, bytes, .. } => {
                let content = text.as_ref().map_or(format!("{bytes} bytes"), |text| format!("{text:.200}"));
                format!("WebSocket message {} {path}: {content}", if *from_guest { "to" } else { "from" })
            }
            Self::Sql { statement, rows, error: None } => format!("SQL, {rows} rows: {statement:.200}"),
            Self::Sql { statement, error, .. } => format!("SQL {statement:.200} failed{}", because(error)),
            Self::SqlDenied { reason } => format!("Database gate: deny ({reason})"),
            Self::RowsAllowed { rule, fields } => {
                let changed = fields.iter().filter(|field| field.is_changed()).count();
                format!("Database gate: allow {changed} changed values ({rule})")
            }
            Self::Screenshot { actor, frame, .. } => format!("{actor} was given frame {frame}"),
            Self::ApprovalRequested { evidence, .. } => format!("Held: {}", evidence.summary),
            Self::Decision { reviewer, approve, reason, .. } => {
                format!("{reviewer} {}{}", if *approve { "approved" } else { "rejected" }, because(reason))
            }
            Self::ApprovalClosed { state, reason, .. } => {
                format!("Approval closed as {state}{}", because(reason))
            }
            Self::StepFinished { outcome, .. } => format!("Approved step: {outcome}"),
            Self::FilePut(file) => format!("File in: {} ({} bytes)", file.name, file.bytes),
            Self::FileFetched(file) => format!("File out: {} ({} bytes)", file.name, file.bytes),
            Self::FilesWritten { files, incomplete, .. } => {
                let mut names: Vec<_> = files.iter().take(3).map(|file| file.name.clone()).collect();
                names.extend((files.len() > 3).then(|| format!("{} more", files.len() - 3)));
                names.extend(incomplete.then(|| "perhaps files that it cannot list".to_owned()));
                format!("The guest reports writing {}", names.join(", "))
            }
            Self::FramesSkipped { count } => format!("{count} frames came too fast to be stored"),
            Self::EgressAllowed { destination, .. } => format!("Connected to {destination}"),
            Self::EgressClosed { destination, bytes_sent, bytes_received, error } => {
                format!("Closed {destination}, {bytes_sent} bytes out, {bytes_received} in{}", because(error))
            }
            Self::EgressDenied { protocol, destination, count: 1, .. } => {
                format!("Refused {protocol} to {destination}")
            }
            Self::EgressDenied { protocol, destination, count, .. } => {
                format!("Refused {protocol} to {destination}, {count} times")
            }
            Self::SecretPut { name } => format!("The gateway put in the secret {name}"),
            Self::CredentialKept { name } => format!("The gateway kept the credential {name}"),
            Self::LoggedOut { name, error: None } => format!("Logged {name} out"),
            Self::LoggedOut { name, error } => format!("Could not log {name} out{}", because(error)),
            Self::Alert { detail, .. } => format!("Alert: {detail}"),
            Self::SessionFrozen { reason } => format!("Frozen: {reason}"),
            Self::SessionResumed { by } => format!("{by} resumed the session"),
            Self::TakenOver { by } => format!("{by} took over"),
            Self::HandedBack { by, note } => format!("{by} handed back: {note}"),
            Self::SessionEnded { reason } => format!("Ended: {reason}"),
            Self::Unknown => "An event from a later release".to_owned(),
        })
    }
}

impl WireRequest {
    /// Its RPC methods, or else its HTTP method and path.
    pub fn headline(&self) -> String {
        match self.calls.as_slice() {
            [] => format!("{} {}", self.method, self.path),
            calls => calls.iter().map(|call| call.method.as_str()).collect::<Vec<_>>().join(", "),
        }
    }
}
