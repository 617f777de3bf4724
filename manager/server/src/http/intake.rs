//! Reading a request's body: only for a role that may send it, and only once there is room for it.

use std::time::Duration;

use anyhow::Context;
use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{MatchedPath, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::access::{Caller, Right};
use super::calls::{Call, MEMORY_WAIT, SMALL_BODY_BYTES};
use super::queues::{self, PARSING};
use super::quota::Quota;
use super::socket::STALL_LIMIT;
use super::{Problem, Shared};
use crate::manager::Manager;

const MAX_JSON_BYTES: usize = 1 << 20;
const MAX_MCP_BYTES: usize = 4 << 20;
/// This leaves room for a file of 10 MiB in base64.
const MAX_BYTES_WITH_FILE: usize = 16 << 20;
/// No profile allows a larger file.
const MAX_FILE_BYTES: usize = 64 << 20;
const MIN_BYTES_PER_SECOND: u64 = 16 << 10;
/// Once parsed, a value of a few bytes can take hundreds, so values are counted too.
const MAX_JSON_VALUES: usize = 100_000;
const FEW_JSON_VALUES: usize = 200;

static BODY_BYTES: Quota = Quota::new("large bodies under way", MAX_FILE_BYTES, 2 * MAX_FILE_BYTES);
/// A call to `/mcp` is counted again when its tool calls the API.
static JSON_VALUES: Quota = Quota::new("large bodies under way", 2 * MAX_JSON_VALUES, 3 * MAX_JSON_VALUES);

#[derive(Clone, Copy)]
pub enum Content {
    /// JSON of at most this many bytes.
    Json(usize),
    File,
}

/// The right that it takes to send a body to this route, and what that holds. Any other route's is never read.
pub fn body_of(method: &str, route: &str) -> Option<(Right, Content)> {
    let json = Content::Json(MAX_JSON_BYTES);
    Some(match (method, route.strip_prefix("/v1/sessions/{id}/").unwrap_or(route)) {
        ("POST", "/v1/auth/token") => (Right::See, Content::Json(SMALL_BODY_BYTES)),
        ("POST", "/mcp") => (Right::See, Content::Json(MAX_MCP_BYTES)),
        ("POST", "/v1/sessions" | "/v1/jobs") | ("PUT", "/v1/batches/{id}/{number}") => {
            (Right::Operate, Content::Json(MAX_BYTES_WITH_FILE))
        }
        ("POST", "/v1/batches/{id}") => (Right::Operate, json),
        ("POST", "/v1/jobs/{id}/retry") => (Right::Freeze, json),
        ("POST", "/v1/reports" | "/v1/bundles") => (Right::Inspect, Content::Json(MAX_BYTES_WITH_FILE)),
        ("PUT", "/v1/presence") => (Right::Inspect, json),
        ("POST", "/v1/approvals/{id}/decision" | "resolution") => (Right::Decide, json),
        ("POST", "actions" | "tool-calls/{vendor}" | "questions" | "procedure" | "procedure/resume") => {
            (Right::Drive, json)
        }
        ("PUT", "files/{name}") => (Right::Drive, Content::File),
        ("POST", "takeover/actions") | ("DELETE", "takeover") => (Right::Freeze, json),
        ("PUT", "legal-hold") | ("DELETE", "recording") => (Right::Administer, json),
        _ => return None,
    })
}

/// This layer stands in front of every route, and of forwarding to another host. Behind it, a body is in
/// memory.
pub async fn read_body(manager: Shared, request: Request, next: Next) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    let route = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let Some((right, content)) = body_of(parts.method.as_str(), route) else {
        parts.headers.remove(header::CONTENT_LENGTH);
        return Ok(next.run(Request::from_parts(parts, Body::empty())).await);
    };
    let (call, declared) = (parts.extensions.get::<Call>().cloned(), body.size_hint().exact());
    let mut chunks = body.into_data_stream();
    let read = async {
        let limit = allowed_bytes(&manager, &parts, right, content).await?;
        collect(&mut chunks, declared, limit, call.as_ref()).await
    };
    let mut bytes = match read.await {
        Ok(bytes) => bytes,
        Err(problem) => {
            // Many clients look for an answer only once they have sent everything.
            if !parts.headers.contains_key(header::EXPECT) && problem.status() != StatusCode::REQUEST_TIMEOUT
            {
                tokio::spawn(timeout(
                    STALL_LIMIT,
                    async move { while let Some(Ok(_)) = chunks.next().await {} },
                ));
            }
            return Err(problem);
        }
    };
    if let Some(call) = &call {
        bytes = call.tied_to(bytes);
        if matches!(content, Content::Json(_)) {
            make_room_for_values(call, bytes.clone()).await?;
        }
    }
    let answer = next.run(Request::from_parts(parts, bytes.into()));
    if !matches!(right, Right::Drive) {
        return Ok(answer.await);
    }
    // The session keeps what it was sent even if the caller hangs up, so that must stay counted.
    let answer = tokio::spawn(async move { (answer.await, call) });
    Ok(answer.await.context("the call was cut off")?.0)
}

async fn allowed_bytes(
    manager: &Manager,
    parts: &Parts,
    right: Right,
    content: Content,
) -> Result<usize, Problem> {
    let Some(caller) = parts.extensions.get::<Caller>() else { return Ok(SMALL_BODY_BYTES) };
    caller.with(right)?;
    if let Content::Json(limit) = content {
        return Ok(limit);
    }
    let id = parts.uri.path().split('/').nth(3).unwrap_or_default();
    caller.session(manager, right, id).await?;
    // Another host's session is held to its profile there.
    Ok(manager.live_session(id).map_or(MAX_FILE_BYTES, |session| session.profile.file_limit_bytes()))
}

async fn collect(
    chunks: &mut BodyDataStream,
    declared: Option<u64>,
    limit: usize,
    mut uncounted: Option<&Call>,
) -> Result<Bytes, Problem> {
    let (mut bytes, mut chunk, mut start) = (Vec::new(), Bytes::new(), Instant::now());
    loop {
        let size = declared.map_or(bytes.len() + chunk.len(), |declared| declared as usize);
        if size > limit {
            return Err(Problem::too_large(format!("the body is larger than the limit of {limit} bytes")));
        }
        if let Some(call) = uncounted.take_if(|_| size > SMALL_BODY_BYTES) {
            let room = if declared.is_some() { size } else { limit };
            call.keep(BODY_BYTES.take(call.holder(), room, MEMORY_WAIT).await?);
            bytes.reserve_exact(room - bytes.len());
            start = Instant::now();
        }
        bytes.extend_from_slice(&chunk);
        let earned = Duration::from_secs(bytes.len() as u64 / MIN_BYTES_PER_SECOND);
        chunk = match timeout_at((start + earned).min(Instant::now()) + STALL_LIMIT, chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => return Ok(bytes.into()),
            Ok(Some(Err(_))) => return Err(Problem::new(StatusCode::BAD_REQUEST, "the body is incomplete")),
            Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrives too slowly")),
        };
    }
}

async fn make_room_for_values(call: &Call, json: Bytes) -> Result<(), Problem> {
    let count = match json.len() {
        ..=SMALL_BODY_BYTES => count_values(&json),
        _ => queues::compute(&PARSING, call, move || count_values(&json)).await?,
    };
    if count > MAX_JSON_VALUES {
        return Err(Problem::too_large(format!("a JSON body is limited to {MAX_JSON_VALUES} values")));
    } else if count > FEW_JSON_VALUES {
        call.keep(JSON_VALUES.take(call.holder(), count, MEMORY_WAIT).await?);
    }
    Ok(())
}

/// The values in lists and objects, without parsing them. An empty list or object counts as holding one.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_text, mut is_escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = is_text,
            b'"' => is_text = !is_text,
            b',' | b'[' | b'{' if !is_text => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_counted_outside_texts_only() {
        assert_eq!(super::count_values(br#"{"a,[\"{": [1, "\\", {"b": 2}]}"#), 5);
    }
}
