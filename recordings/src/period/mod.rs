//! The report on a period: what was posted on whose approval, and how that compares with the ERP's own list.

mod erp_list;
mod writing;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use deskgate_api::{Approval, ApprovalState, PostingState, Session, Timestamp, named_enum};
pub use erp_list::{ErpList, read_list};
pub use writing::{Heading, write};

named_enum! {
    Kind {
        Unapproved = "posting without approval",
        Unposted = "approval without posting",
        Posting = "posting",
        Unknown = "unknown outcome",
        Failure = "failed posting",
        OtherStep = "other approved step",
        Rejection = "rejection",
        Expiry = "expiry",
        Takeover = "takeover",
        Resolution = "resolution",
        Deletion = "deleted recording",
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
    let (kind, time) = match (approval.state, approval.posting.as_ref().map(|posting| posting.state)) {
        _ if approval.evidence.asks.is_some() => return None,
        (ApprovalState::Expired, _) => {
            (Kind::Expiry, Some(approval.expires.min(session.ended.unwrap_or(approval.expires))))
        }
        (ApprovalState::Rejected, _) => (Kind::Rejection, None),
        (ApprovalState::Approved, Some(PostingState::Posted)) => (Kind::Posting, None),
        (ApprovalState::Approved, Some(PostingState::Failed)) => (Kind::Failure, None),
        (ApprovalState::Approved, None) if approval.has_run() => (Kind::OtherStep, None),
        (ApprovalState::Approved, _) => (Kind::Unknown, None),
        _ => return None,
    };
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
            .collect::<Vec<_>>()
            .join("; "),
        approval: approval.id.clone(),
        ..Row::new(
            kind,
            time.or(approval.decisions.last().map(|decision| decision.time)).or(Some(approval.created)),
            Some(session),
        )
    })
}

/// What of one session falls into the period.
pub fn rows_of(session: &Session, approvals: &[Approval], period: &Range<Timestamp>) -> Vec<Row> {
    let mut rows: Vec<_> = approvals.iter().filter_map(|approval| row_of(session, approval)).collect();
    let by = |kind, time, person: &String| Row {
        people: vec![person.clone()],
        ..Row::new(kind, Some(time), Some(session))
    };
    rows.extend(session.takeovers.iter().map(|takeover| by(Kind::Takeover, takeover.time, &takeover.by)));
    // An earlier release kept only who had sent input.
    let drivers = session.driven_by.iter().filter(|_| session.takeovers.is_empty());
    rows.extend(drivers.map(|person| by(Kind::Takeover, session.created, person)));
    if let Some(resolution) = &session.resolution {
        let document = resolution.posted.clone().unwrap_or_default();
        let found = if document.is_empty() { "nothing stands posted" } else { "posted" };
        if let Some(open) = rows.iter_mut().rfind(|row| [Kind::Unknown, Kind::OtherStep].contains(&row.kind))
        {
            open.kind = if document.is_empty() { Kind::Failure } else { Kind::Posting };
            open.document = resolution.posted.clone().unwrap_or(open.document.clone());
            open.detail += &format!("; {} found: {found}", resolution.by);
        }
        let detail = format!("{found}: {}", resolution.reason);
        rows.push(Row { document, detail, ..by(Kind::Resolution, resolution.time, &resolution.by) });
    }
    rows.extend(session.recording_deleted.then(|| Row {
        detail: "its approvals went with it, so any posting of it is missing here".into(),
        ..Row::new(Kind::Deletion, Some(session.created), Some(session))
    }));
    rows.retain(|row| row.time.is_some_and(|time| period.contains(&time)));
    rows
}

/// Adds a row for each document that only one side has.
pub fn reconcile(rows: &mut Vec<Row>, list: &ErpList) {
    let listed: HashSet<_> = list.documents.iter().map(|document| erp_list::folded(document)).collect();
    let (mut approved, mut added) = (HashMap::new(), Vec::new());
    rows.sort_by_key(|row| (row.kind != Kind::Posting, row.time));
    for row in rows.iter_mut().filter(|row| [Kind::Posting, Kind::Unknown].contains(&row.kind)) {
        let document = erp_list::folded(if row.document.is_empty() { &row.key } else { &row.document });
        let detail = match (listed.contains(&document), approved.get(&document)) {
            (false, _) => "the ERP's list does not have it".to_owned(),
            (true, Some(first)) => format!("session {first} accounts for this document already"),
            (true, None) => {
                approved.insert(document, row.session.clone());
                row.detail += if row.kind == Kind::Unknown { "; the ERP's list has it" } else { "" };
                continue;
            }
        };
        added.push(Row { kind: Kind::Unposted, detail, ..row.clone() });
    }
    for document in &list.documents {
        if approved.insert(erp_list::folded(document), String::new()).is_none() {
            let detail = "no approval in this period accounts for it".into();
            added.push(Row { document: document.clone(), detail, ..Row::new(Kind::Unapproved, None, None) });
        }
    }
    rows.extend(added);
}
