//! The loop that settles jobs and starts the next ones. Every host runs it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_api::Timestamp;
use deskgate_gate::profile::Profile;
use deskgate_store::QueueState;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::following::follow;
use super::settling::{owner, settle};
use super::starting::{NotStarted, launch};
use crate::admission::AdmissionError;
use crate::host_access::probe;
use crate::launch::StartError;
use crate::manager::Manager;

const TICK: Duration = Duration::from_secs(1);
/// Changes that come closer together are looked at as one.
const PAUSE: Duration = Duration::from_millis(50);
const TIDY_EVERY: Duration = Duration::from_secs(3600);
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// With more guests than this on each core, their steps would run into their time limits.
const RUNS_PER_CORE: usize = 2;

/// Why the queue's own settings let no job start now.
pub fn why_closed(state: &QueueState, profile: &Profile, now: Timestamp) -> Option<String> {
    let hours = || Vec::from_iter(profile.queue.hours.0.iter().map(|hours| hours.text.as_str())).join(", ");
    let paused = state.paused_by.as_ref().map(|person| format!("{person} has paused it"));
    paused.or_else(|| (!profile.queue.is_open(now)).then(|| format!("its hours are {}", hours())))
}

/// Each failure in a row doubles the wait. Without one, the queue only has to take its turn.
async fn wait_after(manager: &Manager, team: &str, name: &str, why: String, is_failure: bool) -> Result<()> {
    let state = manager.store.queue_state(team, name).await?;
    let failures = state.failures + u32::from(is_failure);
    let wait = (FIRST_WAIT * (1 << failures.saturating_sub(1).min(10))).min(LONGEST_WAIT);
    manager.store.note_queue_trouble(team, name, &why, failures, Timestamp::now() + wait).await?;
    if state.trouble.as_ref() != Some(&why) {
        tracing::warn!(profile = name, "the queue waits: {}", deskgate_api::visible(&why));
        manager.changed();
    }
    Ok(())
}

/// Starts one job if it can. True if another try may start one too.
async fn start_next(
    manager: &Arc<Manager>,
    team: &str,
    name: &str,
    profile: &Arc<Profile>,
    runs: &Arc<Semaphore>,
) -> Result<bool> {
    let (store, now) = (&manager.store, Timestamp::now());
    let state = store.queue_state(team, name).await?;
    // After trouble, one run finds out whether it is over.
    let at_once = if state.failures > 0 { 1 } else { profile.jobs_at_once() };
    if why_closed(&state, profile, now).is_some()
        || now < state.retry_at
        || store.running_jobs(team, name).await? >= at_once
    {
        return Ok(false);
    }
    let (Ok(turn), Some(record)) =
        (runs.clone().try_acquire_owned(), store.next_job(team, name, false).await?)
    else {
        return Ok(false);
    };
    let (owner, is_attended) = (owner(&record), record.is_attended);
    if manager.catalog.profile(&owner, name).is_err() {
        return Ok(false);
    } else if state.failures > 0
        && let Err(error) = probe(profile, &manager.authority).await
    {
        return wait_after(manager, team, name, format!("the ERP cannot be reached: {error:#}"), true)
            .await
            .map(|()| false);
    }
    let launched = match launch(manager, owner.clone(), record, profile.clone()).await {
        Ok(launched) => launched,
        Err(NotStarted::Moved | NotStarted::NoJob) => return Ok(true),
        // Another host may have room, and must not be told to wait.
        Err(NotStarted::Refused(StartError::HostUnavailable(_) | StartError::NoRoom(_)))
            if manager.cluster.is_some() =>
        {
            return Ok(false);
        }
        Err(NotStarted::Refused(error)) => {
            let is_failure = matches!(
                error,
                StartError::GuestFailed(_)
                    | StartError::Internal(_)
                    | StartError::NotAdmitted(AdmissionError::Store(_))
            );
            return wait_after(manager, team, name, format!("{error:#}"), is_failure).await.map(|()| false);
        }
    };
    let (manager, name, profile, began) = (manager.clone(), name.to_owned(), profile.clone(), Instant::now());
    tokio::spawn(async move {
        let noted = match follow(&manager, launched, &owner, &profile, is_attended).await {
            Ok(()) => {
                manager.store.note_queue_run(&owner.team, &name, began.elapsed()).await.map_err(Into::into)
            }
            Err(_) if manager.stopping.is_cancelled() => Ok(()),
            Err(trouble) => wait_after(&manager, &owner.team, &name, format!("{trouble:#}"), true).await,
        };
        noted.unwrap_or_else(|error| tracing::warn!("cannot note how a job's run went: {error:#}"));
        drop(turn);
        manager.changed();
    });
    Ok(true)
}

async fn settle_due_jobs(manager: &Manager) -> Result<()> {
    for record in manager.store.woken_jobs(Timestamp::now()).await? {
        let id = record.job.id.clone();
        match settle(manager, record).await {
            Ok(()) => manager.changed(),
            Err(error) if matches!(error.downcast_ref(), Some(deskgate_store::Error::JobChanged)) => {}
            Err(error) => tracing::error!(job = id, "cannot bring a job up to date: {error:#}"),
        }
    }
    Ok(())
}

/// Each queue gets one start in turn, so that a long one holds up no other.
async fn start_jobs(manager: &Arc<Manager>, runs: &Arc<Semaphore>, round: usize) -> Result<()> {
    let mut queues = Vec::new();
    for (name, profile) in manager.catalog.profiles() {
        queues.extend(
            manager
                .store
                .teams_with_queued_jobs(&name)
                .await?
                .into_iter()
                .map(|team| (team, name.clone(), profile.clone())),
        );
    }
    if queues.is_empty() || manager.why_unavailable().await?.is_some() {
        return Ok(());
    }
    let first = round % queues.len();
    queues.rotate_left(first);
    for (team, name, profile) in queues {
        if start_next(manager, &team, &name, &profile, runs).await? {
            manager.changes.send_replace(());
        }
    }
    Ok(())
}

/// Does `work` after each change, and at least once a tick.
async fn keep_doing<F: Future<Output = Result<()>>>(manager: &Manager, work: impl Fn(usize) -> F) {
    let mut changes = manager.changes.subscribe();
    for round in 0.. {
        work(round)
            .await
            .unwrap_or_else(|error| tracing::warn!("the queue cannot go on just now: {error:#}"));
        sleep(PAUSE).await;
        let _ = timeout(TICK, changes.changed()).await;
    }
}

/// Returns when the manager stops. A start can take minutes if it builds an image, so settling runs beside it.
pub async fn run(manager: Arc<Manager>) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runs = Arc::new(Semaphore::new(RUNS_PER_CORE * cores));
    let tidy = async {
        loop {
            manager.store.delete_old_batches().await.unwrap_or_else(|error| tracing::warn!("{error}"));
            sleep(TIDY_EVERY).await;
        }
    };
    let settling = keep_doing(&manager, |_| settle_due_jobs(&manager));
    let starting = keep_doing(&manager, |round| start_jobs(&manager, &runs, round));
    manager.stopping.run_until_cancelled(async { tokio::join!(settling, starting, tidy) }).await;
}
