//! What one guest may still send, and how much of its requests and answers the gateway holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_HELD_BYTES: usize = 2 * MAX_ANSWER_BYTES;
/// Request bodies may take this much memory, unpacked. Further requests wait their turn.
const MAX_REQUEST_BYTES: usize = 80 << 20;

/// For all of a guest's connections together.
pub struct Allowance {
    sendable: AtomicU64,
    holdable: Arc<Semaphore>,
    requestable: Semaphore,
}

/// An answer that counts against the allowance until the guest has read it.
pub struct Held {
    pub bytes: Vec<u8>,
    room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Held> for Bytes {
    fn from(held: Held) -> Self {
        Self::from_owner(held)
    }
}

impl Allowance {
    pub fn new(max_sent_bytes: Option<u64>) -> Self {
        Self {
            sendable: max_sent_bytes.unwrap_or(u64::MAX).into(),
            holdable: Semaphore::new(MAX_HELD_BYTES).into(),
            requestable: Semaphore::new(MAX_REQUEST_BYTES),
        }
    }

    pub fn sendable(&self) -> usize {
        self.sendable.load(Relaxed).try_into().unwrap_or(usize::MAX)
    }

    /// False if less was left.
    pub fn spend(&self, bytes: usize) -> bool {
        self.sendable.update(Relaxed, Relaxed, |left| left.saturating_sub(bytes as u64)) >= bytes as u64
    }

    pub async fn room_for_request(&self, bytes: usize) -> SemaphorePermit<'_> {
        self.requestable.acquire_many(bytes as u32).await.expect("it is never closed")
    }

    pub fn hold(&self, bytes: Vec<u8>) -> Result<Held> {
        Ok(Held { room: self.room_for_answer(bytes.len())?, bytes })
    }

    /// For an answer that may have grown since it was read.
    pub fn resize(&self, mut held: Held) -> Result<Held> {
        held.room.merge(self.room_for_answer(held.bytes.len().saturating_sub(held.room.num_permits()))?);
        Ok(held)
    }

    fn room_for_answer(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let room = self.holdable.clone().try_acquire_many_owned(bytes as u32);
        room.ok().context("too many large answers are unread")
    }

    pub async fn read_whole(&self, mut body: Incoming) -> Result<Held> {
        let mut held = self.hold(Vec::new())?;
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            ensure!(
                held.bytes.len() + data.len() <= MAX_ANSWER_BYTES,
                "an answer that has to be read whole is limited to 64 MiB"
            );
            held.room.merge(self.room_for_answer(data.len())?);
            held.bytes.extend_from_slice(&data);
        }
        Ok(held)
    }
}
