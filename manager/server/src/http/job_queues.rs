//! The routes under `/v1/queues`.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Path;
use deskgate_api::{ClaimedJob, JobSearch, JobState, Queue, Timestamp};
use deskgate_store::Identity;

use super::access::{Caller, Right};
use super::bodies::Created;
use super::{Problem, Shared};
use crate::manager::Manager;
use crate::queue::{self, why_closed};

type Result<T> = std::result::Result<T, Problem>;

const RETRY_WHEN_CLOSED_SECONDS: u64 = 60;

async fn status(
    manager: &Manager,
    viewer: &Identity,
    name: String,
    (counts, overdue): (BTreeMap<String, u32>, u32),
) -> Result<Queue> {
    let (state, profile) =
        (manager.store.queue_state(&viewer.team, &name).await?, manager.catalog.profile(viewer, &name));
    let mut queue =
        Queue { profile: name, counts, overdue, paused_by: state.paused_by.clone(), ..Queue::default() };
    let Ok(profile) = profile else {
        return Ok(Queue { waits: Some("its profile has gone".into()), ..queue });
    };
    let (queued, running) = (queue.count(JobState::Queued), queue.count(JobState::Running));
    let has_own_work = manager.store.next_job(&viewer.team, &queue.profile, false).await?.is_some();
    let trouble = state.trouble.clone().filter(|_| has_own_work && running == 0);
    let mut for_others = None;
    if queued > 0 && running == 0 && !has_own_work {
        let search = JobSearch {
            profile: Some(queue.profile.clone()),
            state: Some(JobState::Queued),
            limit: Some(1),
            ..JobSearch::default()
        };
        for_others = manager.store.jobs(viewer, &search).await?.pop().and_then(|first| {
            match first.waits_for_agent() {
                true => Some("no agent has claimed its jobs".to_owned()),
                false => first.job.reason,
            }
        });
    }
    queue.waits = why_closed(&state, &profile, Timestamp::now()).or(trouble).or(for_others);
    let rounds = f64::from(queued + running) / f64::from(profile.jobs_at_once().min(queued + running).max(1));
    queue.seconds_left =
        state.run_ms.filter(|_| rounds > 0.0).map(|each| (rounds * each as f64 / 1000.0).ceil() as u32);
    Ok(queue)
}

pub async fn list(manager: Shared, caller: Caller) -> Result<Json<Vec<Queue>>> {
    let viewer = caller.with(Right::Inspect)?;
    let (mut counts, mut queues) = (manager.store.job_counts(&viewer.team).await?, Vec::new());
    counts.retain(|name, _| viewer.may_use(name));
    manager.catalog.profiles_of(viewer).into_keys().for_each(|name| _ = counts.entry(name).or_default());
    for (name, counts) in counts {
        queues.push(status(&manager, viewer, name, counts).await?);
    }
    queues.retain(|queue| !queue.counts.is_empty() || queue.paused_by.is_some());
    Ok(Json(queues))
}

async fn set_pause(
    manager: &Manager,
    caller: &Caller,
    name: String,
    by: Option<String>,
) -> Result<Json<Queue>> {
    let viewer = caller.with(Right::Freeze)?;
    manager.catalog.profile(viewer, &name)?;
    manager.store.pause_queue(&viewer.team, &name, by).await?;
    manager.changed();
    let counts = manager.store.job_counts(&viewer.team).await?.remove(&name).unwrap_or_default();
    status(manager, viewer, name, counts).await.map(Json)
}

pub async fn pause(manager: Shared, caller: Caller, Path(name): Path<String>) -> Result<Json<Queue>> {
    set_pause(&manager, &caller, name, Some(caller.principal())).await
}

pub async fn resume(manager: Shared, caller: Caller, Path(name): Path<String>) -> Result<Json<Queue>> {
    set_pause(&manager, &caller, name, None).await
}

pub async fn claim(manager: Shared, caller: Caller, Path(name): Path<String>) -> Result<Created<ClaimedJob>> {
    let operator = caller.with(Right::Operate)?;
    let (profile, state) =
        (manager.catalog.profile(operator, &name)?, manager.store.queue_state(&operator.team, &name).await?);
    if let Some(why) = why_closed(&state, &profile, Timestamp::now()) {
        return Err(
            Problem::unavailable(format!("the queue waits: {why}")).retry_after(RETRY_WHEN_CLOSED_SECONDS)
        );
    }
    Ok(Created(queue::claim(&manager, operator.clone(), &name).await?))
}
