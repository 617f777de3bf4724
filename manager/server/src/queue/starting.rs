//! Starting a job's next run.

use std::sync::Arc;
use std::time::Duration;

use deskgate_api::{Attachment, ClaimedJob, JobRecord, JobRun, JobState, NewSession, OnStop, Timestamp};
use deskgate_gate::profile::Profile;
use deskgate_queue::run;
use deskgate_session::JobTerms;
use deskgate_store::Identity;

use super::settling::{approval_of, owner};
use crate::admission::AdmissionError;
use crate::launch::{JobOrder, Launched, StartError};
use crate::manager::Manager;
use crate::procedures::Run;

const LOOK_FOR_REVIEWER: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum NotStarted {
    /// It was changed, or taken by another host. Another job may well start.
    #[error("the job has moved on")]
    Moved,
    #[error("no job waits for an agent")]
    NoJob,
    #[error(transparent)]
    Refused(#[from] StartError),
}

impl From<deskgate_store::Error> for NotStarted {
    fn from(error: deskgate_store::Error) -> Self {
        match error {
            deskgate_store::Error::JobChanged => Self::Moved,
            error => Self::Refused(AdmissionError::Store(error).into()),
        }
    }
}

impl From<anyhow::Error> for NotStarted {
    fn from(error: anyhow::Error) -> Self {
        Self::Refused(error.into())
    }
}

/// For a job that cannot run as it is.
async fn set_aside(manager: &Manager, mut record: JobRecord, why: impl ToString) -> NotStarted {
    record.enter(JobState::NeedsHelp, Some(why.to_string()), Timestamp::now());
    let saved = manager.store.save_job(&record, JobState::Queued, None).await;
    manager.changed();
    saved.map_or_else(NotStarted::from, |()| NotStarted::Moved)
}

/// Gives the session, and the procedure to run once that is ready.
pub async fn launch(
    manager: &Arc<Manager>,
    starter: Identity,
    queued: JobRecord,
    profile: Arc<Profile>,
) -> Result<(Launched, Option<Run>), NotStarted> {
    let (mut record, now) = (queued.clone(), Timestamp::now());
    let approved = approval_of(manager, &record, record.job.approval.as_ref()).await?;
    if let Some(lapse) =
        approved.as_ref().and_then(|approved| run::check_approval(&mut record, approved, &profile, now))
    {
        record.job.reason = Some(format!("its approval has lapsed: {}", lapse.reason));
        manager.store.save_job(&record, JobState::Queued, Some(&lapse)).await?;
        manager.changed();
        return Err(NotStarted::Moved);
    }
    let procedure = match run::procedure_of(&record, &profile) {
        Ok(procedure) => procedure,
        Err(why) => return Err(set_aside(manager, queued, why).await),
    };
    let may_leave_draft = procedure.as_ref().is_some_and(|procedure| procedure.can_follow_draft());
    if record.has_draft && !may_leave_draft {
        let why = "it has saved a draft, and its procedure has no `resume` steps any more";
        return Err(set_aside(manager, JobRecord { needs_clearing: true, ..queued }, why).await);
    }
    let (name, on_stop) = (
        record.job.procedure.as_deref().unwrap_or(run::LEARNED),
        if record.is_attended { OnStop::Person } else { OnStop::Agent },
    );
    let run = match procedure
        .map(|procedure| Run::of(procedure, name, &run::values_of(&record), on_stop))
        .transpose()
    {
        Ok(run) => run,
        Err(why) => return Err(set_aside(manager, queued, why).await),
    };
    let may_park = run::may_park(&record) && (profile.sees_all_writes() || may_leave_draft);
    // Its first held step would wait with its VM until it expires.
    if !may_park
        && run.is_some()
        && profile.has_gate()
        && !manager.store.has_reviewer(&starter, &record.job.profile).await?
    {
        let (mut waiting, why) = (queued, "the job cannot be parked, and no reviewer has the console open");
        // The jobs behind it may be able to park.
        (waiting.wake, waiting.job.reason) = (Some(now + LOOK_FOR_REVIEWER), Some(why.into()));
        manager.store.save_job(&waiting, JobState::Queued, None).await?;
        return Err(NotStarted::Moved);
    }
    let last_parked = record.job.review.as_ref().map(|review| &review.approval).filter(|_| record.has_draft);
    let draft = approval_of(manager, &record, last_parked).await?.map(|parked| parked.evidence);
    let file = manager.store.job_document(&record.job.id).await?;
    let new = NewSession {
        profile: record.job.profile.clone(),
        task: record.job.task.clone(),
        key: Some(record.job.key.clone()),
        screenshots: record.screenshots,
        labels: record.labels.clone(),
        expected: record.expected.clone(),
        document: record.document_name.clone().zip(file).map(|(name, base64)| Attachment { name, base64 }),
        ..NewSession::default()
    };
    record.bar(&starter.principal);
    record.enter(JobState::Running, None, now);
    record.profile_blake3 = profile.blake3();
    let job = &record.job;
    let order = JobOrder {
        run: JobRun {
            id: job.id.clone(),
            earlier_sessions: job.sessions.clone(),
            approval: job.approval.clone(),
            barred: job.barred.clone(),
            ..JobRun::default()
        },
        terms: JobTerms { approved, draft, may_park, may_leave_draft, notes: record.notes.clone() },
        record,
    };
    use deskgate_store::Error::{JobChanged, KeyQueued, KeyTaken};
    match manager.launch(starter, new, profile, Some(order)).await {
        Ok(launched) => {
            manager.changed();
            Ok((launched, run))
        }
        Err(StartError::NotAdmitted(AdmissionError::Store(JobChanged))) => Err(NotStarted::Moved),
        Err(
            error @ (StartError::BadDocument(_)
            | StartError::NotAdmitted(
                AdmissionError::KeyTaken { .. } | AdmissionError::Store(KeyTaken(_) | KeyQueued(_)),
            )),
        ) => Err(set_aside(manager, queued, error).await),
        Err(error) => Err(error.into()),
    }
}

/// Starts a session for the next job that waits for an agent.
pub async fn claim(manager: &Arc<Manager>, caller: Identity, name: &str) -> Result<ClaimedJob, NotStarted> {
    let profile = manager.catalog.profile(&caller, name).map_err(StartError::from)?;
    loop {
        let record = manager.store.next_job(&caller.team, name, true).await?.ok_or(NotStarted::NoJob)?;
        let (id, viewer) = (record.job.id.clone(), owner(&record));
        match launch(manager, caller.clone(), record, profile.clone()).await {
            Err(NotStarted::Moved) => {}
            launched => {
                let session = manager.until_ready(launched?.0, None).await?;
                let job = manager.store.job(&id, &viewer).await?.ok_or(NotStarted::Moved)?.job;
                return Ok(ClaimedJob { job, session });
            }
        }
    }
}
