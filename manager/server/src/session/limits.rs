//! The limits that are watched from outside the guest.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Error;
use deskgate_api::AlertCause;
use deskgate_gate::profile::Limits;
use deskgate_gate::rate::Rate;
use tokio::time::Instant;

use super::Handle;
use super::desk::News;
use crate::capacity::{MIN_FREE_BYTES, free_bytes};
use crate::http::Problem;

/// On a disk that is filling, a session ends sooner by what it has written, so that the others go on.
const MAX_HEAD_START: u64 = 256 << 20;
const REMEMBERED_CALLS: usize = 100;
const DISK_CHECK: Duration = Duration::from_millis(250);

/// Ends the session, with an alert.
#[derive(Debug)]
pub struct LimitReached(pub String);

impl std::fmt::Display for LimitReached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LimitReached {}

pub fn reached(limit: impl std::fmt::Display) -> Error {
    LimitReached(format!("the session reached its limit of {limit}")).into()
}

pub fn is_limit(error: &Error) -> bool {
    let is_quota = |error: &std::io::Error| error.kind() == std::io::ErrorKind::QuotaExceeded;
    error.is::<LimitReached>() || error.downcast_ref().is_some_and(is_quota)
}

/// How much the agent has been doing.
pub struct Usage {
    last_call: Mutex<Instant>,
    rate: Option<Mutex<Rate>>,
    /// The latest calls that had an idempotency key. Resending one costs nothing.
    counted: Mutex<VecDeque<(String, blake3::Hash)>>,
}

impl Usage {
    pub fn new(limits: &Limits) -> Self {
        let rate =
            limits.actions_per_minute.map(|limit| Mutex::new(Rate::new(limit.0, Instant::now().into())));
        Self { last_call: Mutex::new(Instant::now()), rate, counted: Mutex::default() }
    }

    pub fn touch(&self) {
        *self.last_call.lock().expect("no holder panics") = Instant::now();
    }

    pub async fn idle_too_long(&self, limits: &Limits) -> Error {
        let Some(seconds) = limits.idle_seconds else { return std::future::pending().await };
        loop {
            let end =
                *self.last_call.lock().expect("no holder panics") + Duration::from_secs(seconds.0.into());
            if end <= Instant::now() {
                return reached(format_args!("{} s without a call", seconds.0));
            }
            tokio::time::sleep_until(end).await;
        }
    }
}

impl Handle {
    pub fn count_actions(&self, count: usize, call: &Option<(String, blake3::Hash)>) -> Result<(), Problem> {
        let Some(rate) = &self.usage.rate else { return Ok(()) };
        let mut rate = rate.lock().expect("no holder panics");
        let mut counted = self.usage.counted.lock().expect("no holder panics");
        if call.as_ref().is_some_and(|call| counted.contains(call)) {
            return Ok(());
        }
        let detail = format!("the profile allows {} actions a minute", rate.per_minute);
        if count > rate.per_minute as usize {
            return Err(Problem::invalid(format!("{detail}, and these are {count}")));
        }
        rate.take(count as u32, Instant::now().into()).map_err(|wait| {
            let _ = self
                .news
                .try_send(News::Alert(AlertCause::LimitReached, format!("actions were refused: {detail}")));
            Problem::too_many(detail).retry_after(wait.as_secs() + 1)
        })?;
        counted.extend(call.clone());
        if counted.len() > REMEMBERED_CALLS {
            counted.pop_front();
        }
        Ok(())
    }
}

pub async fn disk_too_full(overlay: Option<PathBuf>, limits: &Limits, folders: [&Path; 2]) -> Error {
    loop {
        tokio::time::sleep(DISK_CHECK).await;
        let written =
            overlay.as_ref().and_then(|overlay| overlay.metadata().ok()).map_or(0, |overlay| overlay.len());
        if let Some(limit) = limits.disk_mib.filter(|limit| written > u64::from(limit.0) << 20) {
            return reached(format_args!("{} MiB written to its disk", limit.0));
        } else if folders
            .into_iter()
            .any(|folder| free_bytes(folder) < MIN_FREE_BYTES + written.min(MAX_HEAD_START))
        {
            return LimitReached("the host's disk is full".into()).into();
        }
    }
}
