//! The report on a period: what was posted on whose approval, and how that compares with the ERP's own list.

mod erp_list;
mod proof;
mod writing;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use deskgate_api::{Approval, ApprovalState, Job, PostingState, Resolution, Session, Timestamp, named_enum};
pub use erp_list::{ErpList, read_list};
pub use proof::{approvals_to_keep, prove, prove_by_ledger};
pub use writing::{Heading, write};

const NO_APPROVALS: &str = "no approval of it is on file";

named_enum! {
    Kind {
        Unapproved = "posting without approval",
        Unposted = "approval without posting",
        Posting = "posting",
        Unknown = "unknown outcome",
        Possible = "possible posting",
        Failure = "failed posting",
        OtherStep = "other approved step",
        Parked = "parked approval",
        Rejection = "rejection",
        Expiry = "expiry",
        Takeover = "takeover",
        Resolution = "resolution",
        Deletion = "deleted recording",
        Job = "job",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub kind: Kind,
    pub time: Option<Timestamp>,
    pub key: String,
    pub document: String,
    /// The reviewers, or whoever took over or resolved.
    pub people: Vec<String>,
    pub detail: String,
    pub profile: String,
    pub account: String,
    pub session: String,
    pub approval: String,
    /// What its recording proves; the caller fills this in.
    pub recording: String,
}

impl Row {
    fn new(kind: Kind, time: Option<Timestamp>, session: Option<&Session>) -> Self {
        let of = |part: fn(&Session) -> Option<&String>| session.and_then(part).cloned().unwrap_or_default();
        Self {
            kind,
            time,
            key: of(|session| session.key.as_ref()),
            profile: of(|session| Some(&session.profile)),
            account: of(|session| session.account.as_ref()),
            session: of(|session| Some(&session.id)),
            document: String::new(),
            people: Vec::new(),
            detail: String::new(),
            approval: String::new(),
            recording: String::new(),
        }
    }
}

fn row_of(session: &Session, approval: &Approval) -> Option<Row> {
    let kind = match (approval.state, approval.posting.as_ref().map(|posting| posting.state)) {
        _ if approval.evidence.asks.is_some() => return None,
        (ApprovalState::Expired, _) => Kind::Expiry,
        (ApprovalState::Rejected, _) => Kind::Rejection,
        (ApprovalState::Approved, _) if approval.parked => Kind::Parked,
        (ApprovalState::Approved, Some(PostingState::Posted)) => Kind::Posting,
        (ApprovalState::Approved, Some(PostingState::Failed)) => Kind::Failure,
        (ApprovalState::Approved, _) if !approval.may_post() => Kind::OtherStep,
        (ApprovalState::Approved, None) if approval.has_run() => Kind::Possible,
        (ApprovalState::Approved, _) => Kind::Unknown,
        _ => return None,
    };
    let time = approval.closing_time().unwrap_or(approval.created);
    let time = session
        .ended
        .filter(|_| kind == Kind::Expiry && !approval.parked)
        .map_or(time, |ended| time.min(ended));
    let deciders = approval.decisions.iter().filter(|decision| decision.approve == (kind != Kind::Rejection));
    let message =
        approval.posting.as_ref().and_then(|posting| posting.message.clone()).or(approval.reason.clone());
    let mismatches = approval.evidence.fields.iter().filter(|field| field.is_mismatch());
    let mismatches = mismatches.map(|field| format!("{} was not as expected", field.label));
    Some(Row {
        document: approval.posting.as_ref().and_then(|posting| posting.document.clone()).unwrap_or_default(),
        people: deciders.map(|decision| decision.reviewer.clone()).collect(),
        detail: [approval.evidence.summary.clone()]
            .into_iter()
            .chain(mismatches)
            .chain(message)
            .chain(approval.uses.iter().map(|parked| format!("approved as {parked}")))
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("; "),
        approval: approval.id.clone(),
        ..Row::new(kind, Some(time), Some(session))
    })
}

impl Row {
    /// Whether an approved step may have posted, with nothing to say that it did.
    fn is_open(&self) -> bool {
        [Kind::Unknown, Kind::Possible].contains(&self.kind)
    }

    fn add_detail(&mut self, more: &str) {
        self.detail += &format!("{}{more}", if self.detail.is_empty() { "" } else { "; " });
    }
}

fn finding(resolution: &Resolution) -> &'static str {
    if resolution.posted.is_some() { "posted" } else { "nothing stands posted" }
}

/// Puts what a person found in the ERP in place of what the manager could not tell.
fn apply(resolution: &Resolution, rows: &mut [Row]) {
    let note = format!("{} found: {}", resolution.by, finding(resolution));
    let Some(document) = &resolution.posted else {
        // A posting that was reversed was still made.
        for row in rows.iter_mut().filter(|row| row.is_open() || row.kind == Kind::Posting) {
            row.kind = if row.is_open() { Kind::Failure } else { row.kind };
            row.add_detail(&note);
        }
        return;
    };
    let fit = |row: &Row| match row.kind {
        Kind::Posting if erp_list::folded(&row.document) == erp_list::folded(document) => Some(4),
        Kind::Posting if row.document.is_empty() => Some(3),
        Kind::Unknown | Kind::Possible => Some(2),
        Kind::Failure => Some(1),
        _ => None,
    };
    if let Some(row) = rows.iter_mut().filter(|row| fit(row).is_some()).max_by_key(|row| fit(row)) {
        (row.kind, row.document) = (Kind::Posting, document.clone());
        row.add_detail(&note);
    }
}

/// An earlier release deleted a recording's approvals outright. The session still tells of its last posting.
fn row_without_approval(session: &Session) -> Option<Row> {
    let posting = session.posting.as_ref()?;
    let kind = match posting.state {
        PostingState::Posted => Kind::Posting,
        PostingState::Failed => Kind::Failure,
        PostingState::Awaited | PostingState::Unknown => Kind::Unknown,
    };
    Some(Row {
        document: posting.document.clone().unwrap_or_default(),
        detail: "its approval was deleted with the recording".into(),
        ..Row::new(kind, Some(session.created), Some(session))
    })
}

/// What of one session falls into the period.
pub fn rows_of(session: &Session, approvals: &[Approval], period: &Range<Timestamp>) -> Vec<Row> {
    let mut rows: Vec<_> = approvals.iter().filter_map(|approval| row_of(session, approval)).collect();
    let has_lost_approvals = session.recording_deleted && approvals.is_empty();
    rows.extend(row_without_approval(session).filter(|_| has_lost_approvals));
    let by = |kind, time, person: &String| Row {
        people: vec![person.clone()],
        ..Row::new(kind, Some(time), Some(session))
    };
    rows.extend(session.takeovers.iter().map(|takeover| by(Kind::Takeover, takeover.time, &takeover.by)));
    // An earlier release kept only who had sent input.
    let drivers = session.driven_by.iter().filter(|_| session.takeovers.is_empty());
    rows.extend(drivers.map(|person| by(Kind::Takeover, session.created, person)));
    if let Some(resolution) = &session.resolution {
        apply(resolution, &mut rows);
    }
    rows.extend(session.earlier_resolutions.iter().chain(&session.resolution).map(|resolution| Row {
        document: resolution.posted.clone().unwrap_or_default(),
        detail: format!("{}: {}", finding(resolution), resolution.reason),
        ..by(Kind::Resolution, resolution.time, &resolution.by)
    }));
    if session.recording_deleted {
        let detail = if has_lost_approvals { NO_APPROVALS } else { "its evidence went with it" }.into();
        rows.push(Row { detail, ..Row::new(Kind::Deletion, Some(session.created), Some(session)) });
        rows.iter_mut().for_each(|row| row.recording = "deleted".into());
    }
    rows.retain(|row| row.time.is_some_and(|time| period.contains(&time)));
    rows
}

/// A job counts in the period in which it finished, and in each one until then.
pub fn row_of_job(job: &Job, period: &Range<Timestamp>) -> Option<Row> {
    let is_within = job.created < period.end && job.finished.is_none_or(|time| time >= period.start);
    let reason = job.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    is_within.then(|| Row {
        key: job.key.clone(),
        document: job.document.clone().unwrap_or_default(),
        people: vec![job.added_by.clone()],
        detail: format!("job {} is {}{reason}", job.id, job.state.in_words()),
        profile: job.profile.clone(),
        session: job.sessions.join(" "),
        approval: job.approval.clone().unwrap_or_default(),
        ..Row::new(Kind::Job, Some(job.finished.unwrap_or(job.created)), None)
    })
}

/// Adds a row for each document that only one side has.
pub fn reconcile(rows: &mut Vec<Row>, list: &ErpList) {
    let listed: HashSet<_> = list.documents.iter().map(|document| erp_list::folded(document)).collect();
    let (mut approved, mut added) = (HashMap::new(), Vec::new());
    // These may stand behind a document in the list, though they do not name it.
    let mut unnamed =
        rows.iter().filter(|row| row.kind == Kind::Deletion && row.detail == NO_APPROVALS).count();
    rows.sort_by_key(|row| (row.kind != Kind::Posting, row.time));
    for row in rows.iter_mut().filter(|row| row.kind == Kind::Posting || row.is_open()) {
        let document = erp_list::folded(if row.document.is_empty() { &row.key } else { &row.document });
        let detail = match (listed.contains(&document), approved.get(&document)) {
            (false, _) => "the ERP's list does not have it".to_owned(),
            (true, Some(first)) => format!("session {first} accounts for this document already"),
            (true, None) => {
                approved.insert(document, row.session.clone());
                if row.is_open() {
                    row.add_detail("the ERP's list has it");
                }
                continue;
            }
        };
        unnamed += usize::from(row.document.is_empty() && !listed.contains(&document));
        // Nothing says that a possible posting was one, so the list need not have it.
        if row.kind != Kind::Possible {
            added.push(Row { kind: Kind::Unposted, detail, ..row.clone() });
        }
    }
    for document in &list.documents {
        if approved.insert(erp_list::folded(document), String::new()).is_none() {
            let detail = match unnamed {
                0 => "no approval in this period accounts for it".into(),
                _ => format!(
                    "no approval in this period names it, but it may belong to an approved step or a \
                     deleted recording with no document number, of which there are {unnamed}"
                ),
            };
            added.push(Row { document: document.clone(), detail, ..Row::new(Kind::Unapproved, None, None) });
        }
    }
    for (line, text) in &list.unnumbered {
        let detail = format!("line {line} of the ERP's list has no document number: {text}");
        added.push(Row { detail, ..Row::new(Kind::Unapproved, None, None) });
    }
    rows.extend(added);
}
