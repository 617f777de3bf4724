//! What becomes of a job, going only by what the store holds. So any manager can work it out after any crash.

use std::collections::BTreeSet;

use deskgate_api::{
    Approval, ApprovalState, JobRecord, JobRun, JobState, Lapse, PostingState, ProcedureState, Resolution,
    RunEnd, Session, Timestamp,
};
use deskgate_gate::approval::OpenApproval;
use deskgate_gate::profile::{Procedure, Profile};

use crate::review;
use crate::run::{self, lapse};

/// A job that is cut short this often may be the cause.
const MAX_TRIES: u32 = 5;
const MAX_NOTES: usize = 10;

pub struct Facts<'a> {
    /// `None` if it has gone.
    pub profile: Option<&'a Profile>,
    /// The job's latest run, and that session's approvals.
    pub session: &'a Session,
    pub approvals: &'a [Approval],
    /// The one that the job names.
    pub approval: Option<&'a Approval>,
    pub now: Timestamp,
}

pub fn add_note(record: &mut JobRecord, note: String) {
    record.notes.push(note);
    record.notes.drain(..record.notes.len().saturating_sub(MAX_NOTES));
}

/// Brings the job up to date. Store it together with the lapse that this gives.
pub fn advance(record: &mut JobRecord, facts: &Facts) -> Option<Lapse> {
    record.wake = None;
    let resolution = facts.session.resolution.as_ref().filter(|found| Some(found.time) != record.resolved);
    match (record.job.state, resolution) {
        (JobState::Running, _) if facts.session.ended.is_none() => None,
        (JobState::Running, _) => {
            // The approval may have been decided, or the session resolved, before the run was looked at.
            record.wake = Some(facts.now);
            after_run(record, facts)
        }
        (_, Some(resolution)) => follow_resolution(record, resolution, facts),
        (JobState::Parked, None) => follow_approval(record, facts.approval?, facts),
        _ => None,
    }
}

fn follow_resolution(record: &mut JobRecord, found: &Resolution, facts: &Facts) -> Option<Lapse> {
    let (reason, now) = (format!("{} found: {}", found.by, found.reason), facts.now);
    let procedure = facts.profile.and_then(|profile| run::procedure_of(record, profile).ok().flatten());
    (record.resolved, record.wake) = (Some(found.time), Some(now));
    match (&found.posted, record.job.state) {
        // The database knows of one commit, and not whether the document needs another.
        (Some(_), JobState::Unknown)
            if found.by == Resolution::BY_DATABASE
                && may_have_steps_left(facts.session, procedure.as_deref(), true) =>
        {
            record.enter(JobState::Unknown, Some(format!("{reason}, but a later step may be missing")), now);
        }
        (Some(document), _) => {
            record.job.document = Some(document.clone());
            record.enter(JobState::Posted, Some(reason.clone()), now);
        }
        (None, JobState::Posted) => {
            record.job.document = None;
            record.enter(JobState::Failed, Some(reason.clone()), now);
        }
        (None, JobState::Unknown) if record.needs_clearing => {
            record.enter(
                JobState::NeedsHelp,
                Some(format!("{reason}. Remove any draft that it has left, and retry it afresh")),
                now,
            );
        }
        (None, JobState::Unknown) => record.enter(JobState::Queued, None, now),
        (None, _) => return None,
    }
    lapse(record, ApprovalState::Withdrawn, &reason)
}

fn rejection(approval: &Approval) -> String {
    let reviewer = approval.decisions.last().map_or("", |last| &last.reviewer);
    let reason = approval.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{reviewer} rejected it{reason}")
}

fn follow_approval(record: &mut JobRecord, approval: &Approval, facts: &Facts) -> Option<Lapse> {
    let now = facts.now;
    record.job.review = Some(review::of(approval));
    match approval.state {
        ApprovalState::Pending if now >= approval.expires => {
            record.enter(JobState::NeedsHelp, Some("nobody decided in time".into()), now);
            return lapse(record, ApprovalState::Expired, "nobody decided in time");
        }
        ApprovalState::Pending => {
            let escalates = OpenApproval::new(approval.clone()).and_then(|open| open.escalates(None));
            record.wake = escalates.into_iter().chain([approval.expires]).min();
        }
        ApprovalState::Approved => record.enter(JobState::Queued, Some("it is approved".into()), now),
        ApprovalState::Rejected => {
            add_note(record, format!("Earlier, {}", rejection(approval)));
            record.enter(JobState::Rejected, Some(rejection(approval)), now);
        }
        _ => {
            record.job.approval = None;
            record.enter(JobState::Queued, approval.reason.clone(), now);
        }
    }
    None
}

fn after_run(record: &mut JobRecord, facts: &Facts) -> Option<Lapse> {
    let Facts { session, approvals, now, .. } = *facts;
    let run = session.job.clone().unwrap_or_default();
    if !run.was_ready && approvals.is_empty() {
        record.job.sessions.retain(|id| *id != session.id);
        record.enter(JobState::Queued, session.end_reason.clone(), now);
        return None;
    }
    let new_drafts: Vec<_> =
        run.drafts.iter().filter(|draft| !record.job.drafts.contains(draft)).cloned().collect();
    record.job.drafts.extend(new_drafts);
    session.driven_by.iter().for_each(|person| record.bar(person));
    record.job.results.extend(session.procedure.iter().flat_map(|run| run.results.clone()));
    let claimed = approvals.iter().filter(|one| one.state == ApprovalState::Approved && one.may_post());
    let approvers = claimed.flat_map(|approval| &approval.decisions).filter(|decision| decision.approve);
    record.job.approved_by =
        BTreeSet::from_iter(approvers.map(|one| one.reviewer.clone())).into_iter().collect();
    let may_have_saved =
        !run.drafts.is_empty() || facts.profile.is_none_or(|profile| !profile.sees_all_writes());

    if let Some(parked) = approvals.iter().find(|approval| approval.parked) {
        let stale = lapse(record, ApprovalState::Stale, "the next run arrived at another change");
        record.stale_rounds = if stale.is_some() { record.stale_rounds + 1 } else { 0 };
        (record.job.approval, record.job.review) = (Some(parked.id.clone()), Some(review::of(parked)));
        (record.has_draft, record.tries) = (record.has_draft || may_have_saved, 0);
        record.enter(JobState::Parked, None, now);
        return stale.map(|lapse| Lapse { replaced_by: Some(parked.id.clone()), ..lapse });
    }
    let procedure = facts.profile.and_then(|profile| run::procedure_of(record, profile).ok().flatten());
    let follows_draft =
        record.has_draft && procedure.as_ref().is_some_and(|procedure| procedure.can_follow_draft());
    let is_repeatable = follows_draft || procedure.as_ref().is_some_and(|procedure| procedure.repeatable);
    record.needs_clearing |= may_have_saved && !is_repeatable;
    let (state, reason) = conclusion(record, facts, &run, procedure.as_deref());
    record.enter(state, reason, now);

    let was_met =
        approvals.iter().any(|approval| approval.evidence.asks.is_none() && approval.uses.is_none());
    match facts.approval.filter(|approval| approval.awaits_use()) {
        Some(_) if !was_met && matches!(state, JobState::Queued | JobState::NeedsHelp) => None,
        Some(_) => lapse(record, ApprovalState::Stale, "the next run arrived at another change"),
        None => {
            let last = record.job.approval.take().or(approvals.last().map(|last| last.id.clone()));
            record.job.approval = last.filter(|_| state.is_finished() || state == JobState::Unknown);
            None
        }
    }
}

/// Whether an ended run may have had more to send. With `has_stop_run`, the step that it stopped at went through.
fn may_have_steps_left(session: &Session, procedure: Option<&Procedure>, has_stop_run: bool) -> bool {
    let Some((procedure, ran)) = procedure.zip(session.procedure.as_ref()) else {
        return session
            .job
            .as_ref()
            .is_none_or(|run| run.end != Some(RunEnd::Deliberate) || run.reached_limit);
    };
    let stop = ran.step.as_ref().filter(|stop| stop.document_line.is_none());
    ran.state != ProcedureState::Done
        && stop.is_none_or(|stop| !procedure.only_looks_from(stop.line + usize::from(has_stop_run)))
}

/// For a run that has not parked.
fn conclusion(
    record: &mut JobRecord,
    facts: &Facts,
    run: &JobRun,
    procedure: Option<&Procedure>,
) -> (JobState, Option<String>) {
    let Facts { session, approvals, profile, .. } = *facts;
    let looks_last = record.learned.is_none() && procedure.is_some_and(Procedure::ends_with_a_look);
    let is_done = session.procedure.as_ref().is_some_and(|run| run.state == ProcedureState::Done)
        && !record.waits_for_agent();
    let stop = session
        .procedure
        .as_ref()
        .filter(|run| run.state == ProcedureState::Stopped)
        .map(|run| run.describe());
    let why = stop.or(session.end_reason.clone());
    let claimed = || {
        approvals.iter().filter(|approval| approval.state == ApprovalState::Approved && approval.may_post())
    };
    let failed = session.posting.as_ref().filter(|posting| posting.state == PostingState::Failed);
    let is_ungated = profile.is_none_or(|profile| !profile.has_gate());

    if let Some(doubt) = claimed().find(|approval| approval.is_in_doubt()) {
        (JobState::Unknown, doubt.posting.as_ref().map(|posting| posting.describe()).or(why))
    } else if let Some(posting) = claimed().filter_map(|approval| approval.posting.as_ref()).next_back() {
        let last =
            approvals.iter().rfind(|last| last.evidence.asks.is_none() && last.evidence.file.is_none());
        if last.is_some_and(|last| !last.has_run() || !last.may_post())
            || may_have_steps_left(session, procedure, false)
        {
            let (posted, why) = (posting.describe(), why.unwrap_or_default());
            return (JobState::Unknown, Some(format!("{posted}, but a later step may be missing: {why}")));
        }
        record.job.document = posting.document.clone();
        (JobState::Posted, None)
    } else if claimed().next().is_some() {
        let blind = "an approved step ran, and nothing says what the ERP made of it. Give its rule an `outcome`, or end the procedure with a `wait_for`";
        match (is_done && failed.is_none(), looks_last) {
            (true, true) => (JobState::Posted, None),
            (true, false) => (JobState::Unknown, Some(blind.into())),
            (false, _) => (JobState::Unknown, why),
        }
    } else if let Some(rejected) = approvals.last().filter(|last| {
        last.state == ApprovalState::Rejected && last.evidence.asks.is_none() && last.evidence.file.is_none()
    }) {
        add_note(record, format!("Earlier, {}", rejection(rejected)));
        (JobState::Rejected, Some(rejection(rejected)))
    } else if run.end == Some(RunEnd::Deliberate) {
        let was_approved = approvals
            .iter()
            .any(|approval| approval.state == ApprovalState::Approved && approval.posting.is_some());
        let has_written = !run.drafts.is_empty()
            || profile.is_some_and(|profile| profile.egress().is_none() || !profile.sees_all_writes());
        match failed {
            Some(posting) => {
                (if was_approved { JobState::Failed } else { JobState::NeedsHelp }, Some(posting.describe()))
            }
            None if is_done && has_written && looks_last => {
                (JobState::Posted, Some("no step needed an approval".into()))
            }
            None if is_done && has_written => {
                (JobState::Unknown, Some("its procedure ended with no approval, and no `wait_for`".into()))
            }
            None if is_done => (JobState::NeedsHelp, Some("its procedure ended, and wrote nothing".into())),
            None => (if is_ungated { JobState::Unknown } else { JobState::NeedsHelp }, why),
        }
    } else if record.needs_clearing || is_ungated {
        let cause = session.end_reason.as_deref().unwrap_or_default();
        (JobState::Unknown, Some(format!("its run was cut short, and may have saved something: {cause}")))
    } else {
        record.tries += 1;
        let cause = session.end_reason.as_deref().unwrap_or_default();
        match record.tries < MAX_TRIES {
            true => (JobState::Queued, Some(format!("its last run was cut short: {cause}"))),
            false => (
                JobState::NeedsHelp,
                Some(format!("{MAX_TRIES} runs were cut short, the last one as {cause}")),
            ),
        }
    }
}
