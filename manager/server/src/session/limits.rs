//! The limits that are watched from outside the guest.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use deskgate_gate::profile::Limits;
use deskgate_gate::rate::Rate;
use deskgate_session::{Ending, Status};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::capacity::{MIN_FREE_BYTES, free_bytes};

/// On a disk that is filling, a session ends sooner by what it has written, so that the others go on.
const MAX_HEAD_START: u64 = 256 << 20;
const REMEMBERED_CALLS: usize = 100;
const DISK_CHECK: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum RateError {
    #[error("the profile allows {per_minute} actions a minute, and these are {count}")]
    TooManyAtOnce { per_minute: u32, count: usize },
    #[error("the profile allows {per_minute} actions a minute")]
    TooFast { per_minute: u32, wait: Duration },
}

/// A failure of the host ends the session. A recording that is full counts as a limit.
pub fn ending(error: anyhow::Error) -> Ending {
    let is_quota = |error: &std::io::Error| error.kind() == std::io::ErrorKind::QuotaExceeded;
    Ending { is_limit: error.downcast_ref().is_some_and(is_quota), ..Ending::because(format!("{error:#}")) }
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

    /// The time that a session works or waits for a person does not count.
    pub async fn idle_too_long(&self, limits: &Limits, mut status: watch::Receiver<Status>) -> Ending {
        let Some(seconds) = limits.idle_seconds.map(|limit| limit.0) else {
            return std::future::pending().await;
        };
        loop {
            if !status.borrow().is_idle {
                let _ = status.wait_for(|status| status.is_idle).await;
                self.touch();
            }
            let end = *self.last_call.lock().expect("no holder panics") + Duration::from_secs(seconds.into());
            if end <= Instant::now() {
                return Ending::at_limit(format_args!("{seconds} s without a call"));
            }
            let _ = tokio::time::timeout_at(end, status.wait_for(|status| !status.is_idle)).await;
        }
    }

    pub fn count_actions(
        &self,
        count: usize,
        call: &Option<(String, blake3::Hash)>,
    ) -> Result<(), RateError> {
        let Some(rate) = &self.rate else { return Ok(()) };
        let (mut rate, mut counted) =
            (rate.lock().expect("no holder panics"), self.counted.lock().expect("no holder panics"));
        let per_minute = rate.per_minute;
        if call.as_ref().is_some_and(|call| counted.contains(call)) {
            return Ok(());
        } else if count > per_minute as usize {
            return Err(RateError::TooManyAtOnce { per_minute, count });
        }
        rate.take(count as u32, Instant::now().into())
            .map_err(|wait| RateError::TooFast { per_minute, wait })?;
        counted.extend(call.clone());
        if counted.len() > REMEMBERED_CALLS {
            counted.pop_front();
        }
        Ok(())
    }
}

pub async fn disk_too_full(overlay: Option<&Path>, limits: &Limits, folders: [&Path; 2]) -> Ending {
    loop {
        tokio::time::sleep(DISK_CHECK).await;
        let written = overlay.and_then(|overlay| overlay.metadata().ok()).map_or(0, |overlay| overlay.len());
        if let Some(limit) = limits.disk_mib.filter(|limit| written > u64::from(limit.0) << 20) {
            return Ending::at_limit(format_args!("{} MiB written to its disk", limit.0));
        } else if folders
            .into_iter()
            .any(|folder| free_bytes(folder) < MIN_FREE_BYTES + written.min(MAX_HEAD_START))
        {
            return Ending { is_limit: true, ..Ending::because("the host's disk is full") };
        }
    }
}
