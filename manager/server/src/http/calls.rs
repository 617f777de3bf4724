//! What a call holds from its arrival until its answer has been read.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::Context;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;

use super::Problem;
use super::access::{Caller, Right};
use super::connections::Connection;
use super::quota::{Holder, Quota, Share};

const MAX_CALLS_PER_HOLDER: usize = 256;
/// Smaller bodies are bounded by the number of calls, and never wait behind an upload.
pub const SMALL_BODY_BYTES: usize = 16 << 10;
/// Smaller answers are bounded by the number of calls.
const SMALL_ANSWER_BYTES: usize = 64 << 10;
const MAX_COUNTED_STREAM_BYTES: u64 = 16 << 20;
/// This is longer than it takes to drop a stalled caller who has the memory.
pub const MEMORY_WAIT: Duration = Duration::from_secs(30);

pub static UNREAD_BYTES: Quota = Quota::new("unread answers", 80 << 20, 128 << 20);

/// Four groups of roles each get a fifth of the connections, which leaves one for new arrivals.
pub fn quota(connections: usize) -> Quota {
    Quota::new("calls and streams open", (connections / 8).min(MAX_CALLS_PER_HOLDER), connections / 5)
}

struct Held {
    holder: Arc<Holder>,
    shares: Mutex<Vec<Share>>,
    answer_bytes: AtomicUsize,
}

/// A call in progress. Its shares are given back when the last clone is dropped.
#[derive(Clone)]
pub struct Call(Arc<Held>);

impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(parts.extensions.get().cloned().context("the call was not counted")?)
    }
}

impl Call {
    pub fn holder(&self) -> &Arc<Holder> {
        &self.0.holder
    }

    pub fn keep(&self, share: Share) {
        self.0.shares.lock().expect("no holder panics").push(share);
    }

    /// Waits until the caller's earlier answers leave room for this much more.
    pub async fn add_to_answer(&self, bytes: usize) -> Result<(), Problem> {
        self.keep(UNREAD_BYTES.take(self.holder(), bytes, MEMORY_WAIT).await?);
        self.0.answer_bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// Waits for room for whatever of an answer of this size has not been added yet.
    pub async fn make_room_for(&self, size: usize) -> Result<(), Problem> {
        match size.saturating_sub(self.0.answer_bytes.load(Relaxed)) {
            ..=SMALL_ANSWER_BYTES => Ok(()),
            rest => self.add_to_answer(rest).await,
        }
    }

    /// Gives bytes that keep the call open for as long as they are in memory.
    pub fn tied_to(&self, bytes: Bytes) -> Bytes {
        struct Tied {
            bytes: Bytes,
            _call: Call,
        }
        impl AsRef<[u8]> for Tied {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        Bytes::from_owner(Tied { bytes, _call: self.clone() })
    }
}

/// The bytes that an answer counts for. A streamed one takes disk space or a file, but little memory.
pub fn size_of_answer(answer: &Response) -> usize {
    let declared =
        answer.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let streamed = declared.unwrap_or(0).min(MAX_COUNTED_STREAM_BYTES);
    answer.body().size_hint().exact().unwrap_or(streamed) as usize
}

/// Counts each call that has a token against its holder, and keeps its connection from being evicted.
pub async fn count(
    State(calls): State<Arc<Quota>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let Some(caller) = request.extensions().get::<Caller>() else { return Ok(next.run(request).await) };
    let holder = Arc::new(Holder::from(caller.with(Right::See)?));
    let shares = vec![calls.take(&holder, 1, Duration::ZERO).await?].into();
    let call = Call(Arc::new(Held { holder, shares, answer_bytes: AtomicUsize::new(0) }));
    let connection = request.extensions().get::<Weak<Connection>>().and_then(Weak::upgrade);
    let connection = connection
        .filter(|connection| connection.begin(call.holder().clone(), Arc::downgrade(&call.0) as Weak<Held>));
    let connection = connection.ok_or_else(|| Problem::unavailable("this host has too many connections"))?;
    request.extensions_mut().insert(call.clone());

    let answer = next.run(request).await;
    if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
        connection.keep(call.0);
        return Ok(answer);
    }
    call.make_room_for(size_of_answer(&answer)).await?;
    let (parts, body) = answer.into_parts();
    let body = match body.size_hint().exact() {
        Some(_) => {
            call.tied_to(axum::body::to_bytes(body, usize::MAX).await.context("the answer broke off")?).into()
        }
        None => Body::from_stream(
            body.into_data_stream().map(move |chunk| chunk.map(|bytes| call.tied_to(bytes))),
        ),
    };
    Ok(Response::from_parts(parts, body))
}
