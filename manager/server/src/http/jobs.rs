//! The routes under `/v1/jobs` and `/v1/batches`.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use deskgate_api::{
    BatchSize, Job, JobRecord, JobSearch, JobState, Lapse, LedgerFact, NewJob, NewSession, OnStop, Retry,
    StagedJob, Timestamp,
};
use deskgate_queue::intake::MAX_DOCUMENTS;
use deskgate_queue::review::Usual;
use deskgate_store::{Identity, JobFile};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::access::{Caller, Right, is_id};
use super::bodies::{Created, JsonBody, check_text};
use super::sessions::check_terms;
use super::{Problem, Shared};
use crate::home::new_id;
use crate::launch::StartError;
use crate::manager::Manager;
use crate::procedures::Run;
use crate::session::Reference;

type Result<T> = std::result::Result<T, Problem>;

const MAX_WAIT_SECONDS: u64 = 60;
const MAX_VALUES_BYTES: usize = 256 << 10;
/// How many posted jobs, beside the waiting ones, say what is usual.
const PEERS: i64 = 100;

fn check_size(values: &deskgate_api::Values) -> Result<()> {
    let is_small = serde_json::json!(values).to_string().len() <= MAX_VALUES_BYTES;
    is_small.then_some(()).ok_or_else(|| Problem::too_large("a job's `values` are limited to 256 KiB"))
}

/// Refuses now whatever would keep its runs from starting.
async fn checked(manager: &Manager, caller: &Identity, mut new: NewJob) -> Result<JobFile> {
    let (profile, document) = (manager.catalog.profile(caller, &new.profile)?, new.document.take());
    check_size(&new.values)?;
    check_terms(&NewSession { document: document.clone(), ..new.clone().into() })?;
    match (&new.procedure, new.on_stop) {
        (_, Some(OnStop::Agent)) | (None, Some(_)) => {
            return Err(Problem::invalid("a job's `on_stop` can only be `person`, and needs a `procedure`"));
        }
        (Some(name), _) => drop(Run::new(&profile, name, &new.values, OnStop::Agent)?),
        (None, None) => {}
    }
    let drawn = Reference::prepare(Vec::new(), document.clone()).await.map_err(StartError::BadDocument)?;
    let content = (
        &new.profile,
        &new.procedure,
        &new.task,
        &new.values,
        &new.expected,
        drawn.document.map(|document| document.blake3),
    );
    let fingerprint = blake3::hash(serde_json::json!(content).to_string().as_bytes()).to_string();
    let (name, document) = document.map(|document| (document.name, document.base64)).unzip();
    let record = JobRecord::new(new_id()?, caller.team.clone(), caller.principal.clone(), new);
    Ok(JobFile { record: JobRecord { document_name: name, ..record }, fingerprint, document })
}

pub async fn add(manager: Shared, caller: Caller, JsonBody(new): JsonBody<NewJob>) -> Result<Created<Job>> {
    let file = checked(&manager, caller.with(Right::Operate)?, new).await?;
    manager.store.add_job(&file).await?;
    manager.metrics.count("job", "added");
    manager.changed();
    Ok(Created(file.record.job))
}

fn check_batch(id: &str) -> Result<()> {
    is_id(id).then_some(()).ok_or_else(|| Problem::invalid("name a batch with up to 64 letters and digits"))
}

pub async fn stage(
    manager: Shared,
    caller: Caller,
    Path((id, number)): Path<(String, u16)>,
    JsonBody(new): JsonBody<NewJob>,
) -> Result<Json<StagedJob>> {
    let operator = caller.with(Right::Operate)?;
    check_batch(&id)?;
    if usize::from(number) > MAX_DOCUMENTS {
        return Err(Problem::invalid(format!("a batch is limited to {MAX_DOCUMENTS} jobs")));
    }
    let file = checked(&manager, operator, new).await?;
    Ok(Json(StagedJob { known: !manager.store.stage_job(operator, &id, number.into(), &file).await? }))
}

/// Gives the ids of the jobs.
pub async fn add_batch(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    JsonBody(BatchSize { count }): JsonBody<BatchSize>,
) -> Result<Json<Vec<String>>> {
    check_batch(&id)?;
    let added = manager.store.add_batch(caller.with(Right::Operate)?, &id, count).await?;
    added.iter().for_each(|_| manager.metrics.count("job", "added"));
    manager.changed();
    Ok(Json(added))
}

/// Parked jobs are compared with the others in the list, and with the latest that were posted.
pub async fn list(
    manager: Shared,
    caller: Caller,
    Query(search): Query<JobSearch>,
) -> Result<Json<Vec<Job>>> {
    let viewer = caller.with(Right::Inspect)?;
    let mut jobs: Vec<_> =
        manager.store.jobs(viewer, &search).await?.into_iter().map(|record| record.job).collect();
    let (is_parked, mut usual) = (|job: &Job| job.state == JobState::Parked, HashMap::new());
    for name in BTreeSet::from_iter(jobs.iter().filter(|job| is_parked(job)).map(|job| &job.profile)) {
        let posted = manager.store.posted_jobs(&viewer.team, name, PEERS).await?;
        let waiting = jobs.iter().filter(|job| is_parked(job) && job.profile == *name);
        let peers = waiting.chain(posted.iter().map(|record| &record.job));
        usual.insert(name.clone(), Usual::of(peers.filter_map(|job| job.review.as_ref())));
    }
    for job in jobs.iter_mut().filter(|job| is_parked(job)) {
        job.review.iter_mut().for_each(|review| usual[&job.profile].compare(review));
    }
    Ok(Json(jobs))
}

async fn find(manager: &Manager, caller: &Caller, right: Right, id: &str) -> Result<JobRecord> {
    let viewer = caller.with(right)?;
    let record = if is_id(id) { manager.store.job(id, viewer).await? } else { None };
    record.ok_or_else(|| Problem::not_found("there is no such job"))
}

#[derive(Deserialize, JsonSchema)]
pub struct JobQuery {
    /// Seconds to wait until it is neither queued nor running.
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    wait: Option<u64>,
}

pub async fn one(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    Query(JobQuery { wait }): Query<JobQuery>,
) -> Result<Json<Job>> {
    if wait > Some(MAX_WAIT_SECONDS) {
        return Err(Problem::invalid(format!("`wait` is limited to {MAX_WAIT_SECONDS} seconds")));
    }
    let (deadline, mut changes) =
        (Instant::now() + Duration::from_secs(wait.unwrap_or(0)), manager.changes.subscribe());
    loop {
        let JobRecord { job, wake, .. } = find(&manager, &caller, Right::Inspect, &id).await?;
        // A decision that has just come has yet to move it.
        let is_moving = matches!(job.state, JobState::Queued | JobState::Running)
            || wake.is_some_and(|time| time <= Timestamp::now());
        if !is_moving || timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(Json(job));
        }
    }
}

async fn save(
    manager: &Manager,
    caller: &Caller,
    record: JobRecord,
    from: JobState,
    lapse: Option<Lapse>,
    what: &str,
) -> Result<Json<Job>> {
    manager.store.save_job(&record, from, lapse.as_ref()).await?;
    manager.changed();
    let fact =
        LedgerFact::JobChanged { job: record.job.id.clone(), by: caller.principal(), what: what.into() };
    manager.archive.enter(fact).await?;
    Ok(Json(record.job))
}

pub async fn retry(
    manager: Shared,
    caller: Caller,
    Path(id): Path<String>,
    wish: Result<JsonBody<Retry>>,
) -> Result<Json<Job>> {
    let (mut record, wish) = (find(&manager, &caller, Right::Freeze, &id).await?, wish?.0);
    check_text("reason", &wish.reason, 2000)?;
    let (from, profile) =
        (record.job.state, manager.catalog.profile(caller.with(Right::Freeze)?, &record.job.profile)?);
    let (is_corrected, lapse) =
        deskgate_queue::retry::retry(&mut record, wish, &caller.principal(), &profile, Timestamp::now())?;
    check_size(&record.job.values)?;
    save(&manager, &caller, record, from, lapse, if is_corrected { "corrected" } else { "retried" }).await
}

pub async fn cancel(manager: Shared, caller: Caller, Path(id): Path<String>) -> Result<Json<Job>> {
    let mut record = find(&manager, &caller, Right::Freeze, &id).await?;
    let from = record.job.state;
    let lapse = deskgate_queue::retry::cancel(&mut record, &caller.principal(), Timestamp::now())?;
    save(&manager, &caller, record, from, lapse, "cancelled").await
}
