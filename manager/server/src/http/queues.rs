//! Work that takes much time or memory waits its turn, and runs off the async threads.

use std::time::Duration;

use anyhow::Context;
use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;

use super::calls::{Call, SMALL_BODY_BYTES, size_of_answer};
use super::quota::{Quota, Share};
use super::{Problem, Shared};

const TURN_WAIT: Duration = Duration::from_secs(600);

pub static PARSING: Quota = Quota::new("large bodies waiting", 1, 2);
pub static SCREENSHOTS: Quota = Quota::new("screenshots waiting", 2, 4);
static EVIDENCE: Quota = Quota::new("pictures and documents waiting", 1, 2);
static HISTORIES: Quota = Quota::new("readings of recordings waiting", 1, 2);
static LISTINGS: Quota = Quota::new("listings waiting", 1, 2);
static PRESENCE: Quota = Quota::new("announcements waiting", 1, 2);
static EXPORTS: Quota = Quota::new("exports waiting", 1, 2);
static REPORTS: Quota = Quota::new("reports waiting", 1, 1);
// These mostly wait, for the database or for a session, so more of them may be under way.
static SEARCHES: Quota = Quota::new("searches waiting", 1, 8);
static FILES: Quota = Quota::new("downloads waiting", 2, 8);
static LARGE_MCP_CALLS: Quota = Quota::new("large MCP calls waiting", 2, 16);

pub async fn turn(queue: &Quota, call: &Call) -> Result<Share, Problem> {
    queue.take(call.holder(), 1, TURN_WAIT).await
}

/// The turn lasts until the work is done, even if the caller hangs up.
pub async fn compute<T: Send + 'static>(
    queue: &Quota,
    call: &Call,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Problem> {
    let turn = turn(queue, call).await?;
    let done = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    Ok(done.await.context("the work was cut off")?)
}

/// A plain page of the newest sessions, or of the live ones, is no search.
fn is_search(query: &str) -> bool {
    let is_filter =
        |pair: &str| !(pair.is_empty() || pair.starts_with("limit=") || pair.starts_with("after="));
    query.split('&').any(is_filter) && !query.split('&').any(|pair| pair == "live=true")
}

fn queue_of(request: &Request) -> Option<&'static Quota> {
    let route = request.extensions().get::<MatchedPath>()?.as_str();
    let is_reading = [Method::GET, Method::HEAD].contains(request.method());
    Some(match route.strip_prefix("/v1/sessions/{id}/").unwrap_or(route) {
        "/v1/reports" => &REPORTS,
        "/v1/presence" => &PRESENCE,
        "/mcp" if request.body().size_hint().lower() > SMALL_BODY_BYTES as u64 => &LARGE_MCP_CALLS,
        _ if !is_reading => return None,
        "/v1/sessions" if is_search(request.uri().query().unwrap_or_default()) => &SEARCHES,
        "/v1/sessions" | "/v1/approvals" | "/v1/jobs" | "/v1/alerts" | "/v1/tokens" => &LISTINGS,
        "/v1/approvals/{id}/screenshots/{moment}" | "document" | "document/{page}" => &EVIDENCE,
        "/v1/approvals/{id}/file" | "files/{name}" => &FILES,
        "events" | "ledger" => &HISTORIES,
        "export/{format}" if request.uri().path().ends_with("/png") => &HISTORIES,
        "export/{format}" => &EXPORTS,
        _ => return None,
    })
}

/// Runs a heavy route's whole handler in its queue's turn, including the writing of its JSON.
pub async fn take_turn(manager: Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let Some((queue, call)) = queue_of(&request).zip(request.extensions().get::<Call>().cloned()) else {
        return Ok(next.run(request).await);
    };
    let own = call.clone();
    let work = async move {
        let answer = next.run(request).await;
        // This waits within the turn, so that a caller who reads nothing gets nothing more made.
        own.make_room_for(size_of_answer(&answer)).await.map(|()| answer)
    };
    let run = move || tokio::runtime::Handle::current().block_on(manager.aborting.run_until_cancelled(work));
    compute(queue, &call, run).await?.ok_or_else(|| Problem::unavailable("this manager is stopping"))?
}
