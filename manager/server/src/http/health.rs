//! Health, metrics, and the log of requests.

use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Query, Request};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use deskgate_api::JobState;

use super::access::{Caller, Right};
use super::{Problem, Shared};

const READY_LIMIT: Duration = Duration::from_secs(3);

#[derive(serde::Deserialize)]
pub struct Probe {
    ready: Option<String>,
}

/// With `?ready`, the answer also says whether this host would take a session.
pub async fn health(manager: Shared, Query(Probe { ready }): Query<Probe>) -> Result<&'static str, Problem> {
    if ready.is_some() {
        let asked = async { manager.store.ping().await.ok().and(manager.why_unavailable().await.ok()) };
        let reason = tokio::time::timeout(READY_LIMIT, asked).await.ok().flatten();
        reason
            .unwrap_or(Some("the database does not answer"))
            .map_or(Ok(()), |why| Err(Problem::unavailable(why)))?;
    }
    Ok("ok\n")
}

pub async fn metrics(manager: Shared, caller: Caller) -> Result<Response, Problem> {
    caller.with(Right::Inspect)?;
    let (sessions, waiting) = manager.load();
    let unfinished = manager.store.unfinished_jobs().await?;
    let jobs = |state: JobState| unfinished.get(state.as_str()).map_or(0, |count| *count as usize);
    let text = manager.metrics.render(&[
        ("sessions", "Sessions on this host", sessions),
        ("approvals_waiting", "Their open approvals", waiting),
        ("jobs_queued", "Jobs that wait for a run, on any host", jobs(JobState::Queued)),
        ("jobs_running", "Jobs that run, on any host", jobs(JobState::Running)),
        ("jobs_parked", "Jobs that wait for a reviewer", jobs(JobState::Parked)),
        ("jobs_needing_help", "Jobs that have stopped", jobs(JobState::NeedsHelp)),
        ("jobs_unknown", "Jobs that may have posted", jobs(JobState::Unknown)),
        ("warm_clones", "Clones that wait for a session", manager.warm_clones(None)),
        (
            "emulating",
            "1 while guests start without KVM",
            manager.hypervisor.cause_of_emulation().iter().count(),
        ),
        (
            "free_disk_bytes",
            "Where recordings go",
            crate::capacity::free_bytes(manager.archive.folder()) as usize,
        ),
    ]);
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response())
}

pub async fn measure(manager: Shared, request: Request, next: Next) -> Response {
    let (start, path) = (Instant::now(), request.uri().path().to_owned());
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map(|route| format!("{} {}", request.method(), route.as_str()));
    let answer = next.run(request).await;
    let (status, time) = (answer.status().as_u16(), start.elapsed());
    tracing::info!(route, path, status, ms = time.as_millis() as u64, "answered");
    // A stranger's made-up methods and paths must not each get a series.
    let route = route.filter(|route| ![401, 405].contains(&status) && !route.ends_with("/mcp"));
    manager.metrics.time_request(route.unwrap_or_else(|| "other".into()), status, time);
    answer
}
