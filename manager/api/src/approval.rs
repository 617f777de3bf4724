//! Held steps, their evidence, and the decisions on them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Action, ActionResult, Ask, Check, Document, FileInfo, Point, Posting, PostingState, Rect, Route, Source,
    Timestamp, Write, named_enum,
};

named_enum! {
    ApprovalState {
        /// The step is held and its evidence is being gathered.
        Preparing = "preparing",
        Pending = "pending",
        /// Claimed for its one run, or parked until that; [`Approval::outcome`] says how it went.
        Approved = "approved",
        Rejected = "rejected",
        Expired = "expired",
        /// The target or the fields changed before the step ran; see [`Approval::replaced_by`].
        Stale = "stale",
        /// The session ended, or the request's client went away.
        Withdrawn = "withdrawn",
    }
}

named_enum! {
    Outcome {
        /// The step was delivered. [`Approval::posting`] says what the application made of it.
        Done = "done",
        /// The step may or may not have been delivered. It is never tried again.
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: String,
    pub session: String,
    pub state: ApprovalState,
    #[schemars(with = "crate::TimeSchema")]
    pub created: Timestamp,
    #[schemars(with = "crate::TimeSchema")]
    pub expires: Timestamp,
    /// When it was decided, expired, went stale or was withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::TimeSchema>")]
    pub closed: Option<Timestamp>,
    /// Names exactly this evidence. Empty while it is being gathered.
    pub evidence_digest: String,
    #[serde(flatten)]
    pub evidence: Evidence,
    pub decisions: Vec<RecordedDecision>,
    /// Why it closed: the reviewer's reason, or the manager's.
    pub reason: Option<String>,
    pub outcome: Option<Outcome>,
    pub replaced_by: Option<String>,
    /// If the action did not simply finish after its approved step: why not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest: Option<ActionResult>,
    /// Where the rule says how to read that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posting: Option<Posting>,
    /// It has waited longer than the profile likes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub escalated: bool,
    /// Its session's business key, and the start of its task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// It outlives its session. Once approved, it is used by a later run of its job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parked: bool,
    /// For a parked one: the approval of the run that used it, whose outcome it shows too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_by: Option<String>,
    /// The parked approval whose decisions it carries, since it is for the same change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<String>,
}

/// How a parked approval closes if it is never used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lapse {
    pub approval: String,
    pub state: ApprovalState,
    pub reason: String,
    pub replaced_by: Option<String>,
}

/// Opens the approval in the console. It names no manager, so it cannot lead a token astray.
pub const APPROVAL_LINK: &str = "deskgate://approval/";

/// The body of `PUT /v1/presence`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Presence {
    /// The approval that the caller has on view.
    pub approval: Option<String>,
}

/// For each approval, who else has it on view.
pub type Viewers = std::collections::BTreeMap<String, Vec<String>>;

impl Approval {
    pub fn preparing(id: String, session: String, evidence: Evidence, lasts: std::time::Duration) -> Self {
        let created = Timestamp::now();
        Self {
            id,
            session,
            state: ApprovalState::Preparing,
            created,
            expires: created + lasts,
            closed: None,
            evidence_digest: String::new(),
            evidence,
            decisions: Vec::new(),
            reason: None,
            outcome: None,
            replaced_by: None,
            rest: None,
            posting: None,
            escalated: false,
            key: None,
            task: String::new(),
            job: None,
            parked: false,
            used_by: None,
            uses: None,
        }
    }

    /// When it closed, as far as its other fields tell if `closed` is not set. `None` while it is open.
    pub fn closing_time(&self) -> Option<Timestamp> {
        self.closed.or(match self.state {
            // Its decisions are older than it is.
            ApprovalState::Approved if self.uses.is_some() => Some(self.created),
            ApprovalState::Approved | ApprovalState::Rejected => self.decisions.last().map(|last| last.time),
            ApprovalState::Expired => Some(self.expires),
            _ => None,
        })
    }

    /// With `closed` set, if it is not open any more.
    pub fn stamped(mut self, now: Timestamp) -> Self {
        if !matches!(self.state, ApprovalState::Preparing | ApprovalState::Pending) {
            self.closed = Some(self.closing_time().map_or(now, |time| time.min(now)));
        }
        self
    }

    /// Whether it is parked, and may still be decided or used.
    pub fn awaits_use(&self) -> bool {
        self.parked
            && self.used_by.is_none()
            && matches!(self.state, ApprovalState::Pending | ApprovalState::Approved)
    }

    /// Whether it can have changed anything in the application, if it was approved.
    pub fn may_post(&self) -> bool {
        !self.parked
            && self.evidence.file.is_none()
            && self.evidence.asks.is_none()
            && self.posting.as_ref().is_none_or(|posting| posting.state != PostingState::Failed)
    }

    /// For the agent, whose work is checked against the expected values: nothing here depends on them.
    /// A mismatch can demand more reviewers, and the true digest could be tried against guesses.
    /// A parked approval shows as withdrawn, since its step never runs in the agent's session.
    pub fn shown_to_agent(mut self) -> Self {
        if self.parked {
            let reason = "it is parked for a reviewer, and the work on this job is done".into();
            (self.state, self.reason, self.replaced_by) = (ApprovalState::Withdrawn, Some(reason), None);
            (self.outcome, self.posting) = (None, None);
        }
        let evidence = &mut self.evidence;
        evidence.fields.retain(|field| field.before.is_some() || field.after.is_some());
        evidence.fields.iter_mut().for_each(|field| field.check = None);
        (evidence.document, evidence.reviewers) = (None, 1);
        // A model that overlooked a hidden instruction must not be handed it in plain words.
        evidence.faint_texts.clear();
        if !self.evidence_digest.is_empty() {
            self.evidence_digest = self.evidence.digest(&self.id);
        }
        let is_decided = matches!(self.state, ApprovalState::Approved | ApprovalState::Rejected);
        self.decisions = self.decisions.pop().filter(|_| is_decided).into_iter().collect();
        self
    }

    /// Whether it was approved, may have posted, and nobody can say if it did.
    pub fn is_in_doubt(&self) -> bool {
        let posting = self.posting.as_ref().map(|posting| posting.state);
        self.state == ApprovalState::Approved
            && self.may_post()
            && match posting {
                Some(state) => state != PostingState::Posted,
                None => self.outcome != Some(Outcome::Done),
            }
    }

    /// For a list: of its evidence, only the summary, the warnings and the first changed fields.
    pub fn brief(self) -> Self {
        let Evidence { summary, rule, reviewers, route, warnings, mut fields, asks, .. } = self.evidence;
        fields.sort_by_key(|field| !field.is_mismatch());
        fields =
            fields.into_iter().filter(|field| field.is_changed() || field.is_mismatch()).take(3).collect();
        Self {
            evidence: Evidence {
                summary,
                rule,
                reviewers,
                route,
                warnings,
                fields,
                asks,
                ..Evidence::default()
            },
            ..self
        }
    }

    /// Whether nothing more will happen to it.
    pub fn is_settled(&self) -> bool {
        match self.state {
            ApprovalState::Preparing | ApprovalState::Pending => false,
            ApprovalState::Approved => self.outcome.is_some(),
            _ => true,
        }
    }
}

/// What the manager observed. Its text is as observed: show it through [`crate::visible`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evidence {
    /// What will happen, in one sentence.
    pub summary: String,
    /// Why the step was held.
    pub rule: String,
    /// How many different reviewers must approve.
    pub reviewers: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
    pub target: Option<Target>,
    /// The held key or click in words. It reads the same in another run of that step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The whole action that the step is part of. An approval also lets the rest of it be judged and run.
    pub action: Option<Action>,
    /// The later actions of a call that its vendor flagged. They may run too, each judged as usual.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub later_actions: Vec<Action>,
    /// Changed and unchanged fields, in the form's order.
    pub fields: Vec<FieldChange>,
    /// The screen when the record was first seen since it was last posted.
    pub before: Option<Screenshot>,
    pub now: Option<Screenshot>,
    /// Where the two screenshots differ.
    pub changed_regions: Vec<Rect>,
    /// The request itself, when the wire gate held it.
    pub request: Option<WireRequest>,
    /// The database's number for the transaction that an approval commits. Its rows are the `fields`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction: Option<String>,
    /// What tells that database's server from any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Earlier writes to the record, and this session's writes that no reviewer has seen.
    pub writes: Vec<Write>,
    pub warnings: Vec<String>,
    /// The agent's own words: unverified.
    pub agent_note: Option<String>,
    /// The file that would leave the guest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<FileInfo>,
    /// The operator's source document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document: Option<Document>,
    /// No step is held: the agent wants something of a person, and says what in `agent_note`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asks: Option<Ask>,
    /// Text on the screens that the agent was given, which a person would overlook.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faint_texts: Vec<FaintText>,
}

/// One line of text with very little contrast.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FaintText {
    /// Where the recording first has it.
    pub frame: u64,
    pub area: Rect,
    /// As OCR read it; empty if it could not.
    pub text: String,
    /// The area with its contrast raised, as a PNG in base64.
    pub enhanced: String,
}

impl FaintText {
    pub const WARNING: &str =
        "The agent was given a screen with text that is too faint for a person to notice";

    pub fn describe(&self) -> String {
        let Self { frame, area: Rect { x, y, .. }, text, .. } = self;
        let read =
            if text.is_empty() { "it could not be read".into() } else { format!("OCR reads “{text}”") };
        crate::visible(&format!("Faint text in frame {frame}, at ({x}, {y}): {read}"))
    }
}

impl Evidence {
    /// What will happen, with the changes if they are few.
    pub fn headline(&self) -> String {
        let changed: Vec<_> =
            self.fields.iter().filter(|field| field.is_changed() && field.source != Source::File).collect();
        let brief =
            |text: &str| if text.chars().count() > 30 { format!("{text:.29}…") } else { text.to_owned() };
        let one = |field: &&FieldChange| match field.after.as_deref() {
            Some("") => format!("{} emptied", brief(&field.label)),
            Some(after) => format!("{} set to {}", brief(&field.label), brief(after)),
            None => format!("{} removed", brief(&field.label)),
        };
        let changes = match changed.len() {
            0 => return self.summary.clone(),
            1 | 2 => changed.iter().map(one).collect::<Vec<_>>().join(" and "),
            many => format!("{many} fields changed"),
        };
        format!("{}, with {changes}", self.summary)
    }

    /// A click names its control, in place of its coordinates.
    pub fn action_in_words(&self) -> Option<String> {
        let mut action = self.action.clone()?;
        if let (Action::Click { x, y, target, .. }, Some(hit)) = (&mut action, &self.target)
            && !hit.name.is_empty()
        {
            (*x, *y, *target) = (None, None, Some(crate::Selector::new(&hit.role, &hit.name)));
        }
        Some(action.to_string())
    }

    /// Lines for the reviewer on the input that an approval lets through besides its step.
    pub fn covered_actions(&self) -> impl Iterator<Item = String> {
        let whole = self.action_in_words().into_iter().map(|action| format!("The agent's action: {action}"));
        whole.chain(self.later_actions.iter().map(|action| format!("Then, in the same call: {action}")))
    }

    /// The digest that a decision on approval `id` must name.
    pub fn digest(&self, id: &str) -> String {
        let json = serde_json::to_vec(&(id, self)).expect("evidence holds nothing that JSON lacks");
        blake3::hash(&json).to_string()
    }
}

/// The control that a step would activate, as the guest reports it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub window: String,
    pub role: String,
    pub name: String,
    pub bounds: Rect,
    /// Where the pointer would act; `None` for keys.
    pub point: Option<Point>,
    /// Of a table's cell under the pointer: its column, and the texts of its row.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub column: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row: Vec<String>,
    /// Of a control under the pointer: the outermost tab around it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tab: String,
    /// Of the field that has the focus: it held something already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_text: bool,
}

/// A frame of the session's recording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Screenshot {
    pub frame: u64,
    /// Of the frame's RGB bytes.
    pub blake3: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FieldChange {
    pub label: String,
    /// `None` for a field or row that was added.
    pub before: Option<String>,
    /// `None` for a field or row that was removed.
    pub after: Option<String>,
    pub source: Source,
    /// The tab, dialog or table that holds it; empty on the form itself.
    #[serde(default)]
    pub section: String,
    /// For a table cell, its row, such as `1 · Hex bolt`.
    #[serde(default)]
    pub row: Option<String>,
    /// Its place on the `now` screenshot. A value from the pixels is shown with this crop.
    #[serde(default)]
    pub bounds: Option<Rect>,
    /// An expected field that is not there has this, and no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// Why the value cannot be trusted. Show it with its crops. No pass covers evidence that has such a field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// How it may differ when a parked job runs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub varies: Option<Variance>,
    /// A database column as it is stored, in a profile that labels the ones that matter.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlabelled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Variance {
    /// The key of a new row of this table, or a link to one. A random key has no table.
    NewKey(String),
    /// A number that is given at posting.
    Provisional,
    /// Other postings move it too, so only its difference counts.
    Counter,
    /// The time of the run.
    Clock,
    /// The profile says that it changes by itself.
    Volatile,
}

impl FieldChange {
    pub fn new(label: &str, before: Option<String>, after: Option<String>, source: Source) -> Self {
        Self {
            label: label.to_owned(),
            before,
            after,
            source,
            section: String::new(),
            row: None,
            bounds: None,
            check: None,
            doubt: None,
            varies: None,
            unlabelled: false,
        }
    }

    pub fn is_mismatch(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.matches)
    }

    /// Whether the posting may come to have another value here.
    pub fn is_provisional(&self) -> bool {
        matches!(self.varies, Some(Variance::NewKey(_) | Variance::Provisional))
    }

    pub fn is_changed(&self) -> bool {
        self.before != self.after
    }

    /// Its section and its row.
    pub fn place(&self) -> String {
        let parts = [self.section.as_str(), self.row.as_deref().unwrap_or_default()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }
}

/// An HTTP request to the ERP, decoded. Headers are left out: they carry credentials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WireRequest {
    pub method: String,
    pub path: String,
    pub calls: Vec<RpcCall>,
    /// A body that is not RPC or could not be read. Of a request that was denied, perhaps only its start.
    pub body: Option<String>,
    pub body_blake3: String,
    /// Left out for JSON, XML-RPC and bodies that were not read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<BodyFormat>,
    /// The action that a SOAP call names beside its element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// It asks to open a WebSocket.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub websocket: bool,
}

named_enum! {
    /// A kind of body that is named fields throughout.
    BodyFormat {
        Soap = "soap",
        Xml = "xml",
        Form = "form",
        Multipart = "multipart",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RpcCall {
    pub method: String,
    pub params: serde_json::Value,
}

/// The body of `POST /v1/approvals/{id}/decision`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub approve: bool,
    pub evidence_digest: String,
    #[serde(default)]
    #[schemars(length(max = 2000))]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedDecision {
    pub reviewer: String,
    pub approve: bool,
    pub reason: Option<String>,
    #[schemars(with = "crate::TimeSchema")]
    pub time: Timestamp,
}

named_enum! {
    /// One of an approval's two screenshots.
    Moment {
        Before = "before",
        Now = "now",
    }
}
