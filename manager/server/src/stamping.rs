//! Keeping every seal and the ledger's head timestamped. The files say what is due, so a restart loses nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_recordings::timestamps;
use tokio::time::{Instant, sleep_until};

use crate::archive::Archive;
use crate::services::Services;
use crate::timestamp_authority::TimestampAuthority;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Years of older recordings must not flood the authority.
const BACKLOG_PAUSE: Duration = Duration::from_secs(1);
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// The newest first, since their stamps can still be in time.
fn unstamped(archive: &Archive) -> Result<VecDeque<String>> {
    let mut sessions = archive.sessions()?;
    sessions.retain(|session| !timestamps::file_of(&archive.path(session)).exists());
    let written = |session: &String| archive.path(session).metadata().and_then(|file| file.modified()).ok();
    sessions.sort_by_cached_key(|session| std::cmp::Reverse(written(session)));
    Ok(sessions.into())
}

struct Due {
    sessions: VecDeque<String>,
    /// How many of the first sessions have closed while this manager ran.
    fresh: usize,
    head: Instant,
}

impl Due {
    async fn stamp_next(&mut self, authority: &TimestampAuthority, archive: &Archive) -> Result<()> {
        if self.head <= Instant::now() {
            authority.stamp_ledger(archive).await?;
            (self.sessions, self.head) = (archive.with(unstamped).await?, Instant::now() + authority.every);
        }
        if let Some(session) = self.sessions.front() {
            // One that cannot be read must not hold up the others.
            let stamped = authority.stamp_recording(archive, session).await;
            self.sessions.rotate_left(1);
            stamped?;
            self.sessions.pop_back();
        }
        self.fresh = self.fresh.saturating_sub(1).min(self.sessions.len());
        Ok(())
    }
}

/// The next start may be days away, and a stamp that late proves less.
pub async fn stamp_before_stopping(Services { timestamps, archive, .. }: &Services) {
    let Some(authority) = timestamps else { return };
    let stamp_all = async {
        authority.stamp_ledger(archive).await?;
        for session in archive.with(unstamped).await? {
            authority.stamp_recording(archive, &session).await?;
        }
        anyhow::Ok(())
    };
    if !matches!(tokio::time::timeout(STOP_LIMIT, stamp_all).await, Ok(Ok(()))) {
        tracing::warn!("some timestamps wait for the next start");
    }
}

pub async fn keep_stamping(services: Arc<Services>) {
    let Some(authority) = &services.timestamps else { return };
    let (mut closings, mut retry) = (services.archive.closings.subscribe(), FIRST_RETRY);
    let mut due = Due { sessions: VecDeque::new(), fresh: 0, head: Instant::now() };
    loop {
        if let Err(error) = due.stamp_next(authority, &services.archive).await {
            services.metrics.count("timestamp", "failed");
            tracing::warn!("no timestamp yet: {error:#}");
            tokio::time::sleep(retry).await;
            retry = (2 * retry).min(LONGEST_RETRY);
            continue;
        }
        retry = FIRST_RETRY;
        let next = match (due.sessions.len(), due.fresh) {
            (0, _) => due.head,
            (_, 0) => Instant::now() + BACKLOG_PAUSE,
            _ => Instant::now(),
        };
        tokio::select! {
            biased;
            closed = closings.recv() => match closed {
                Ok(session) => {
                    due.sessions.push_front(session);
                    due.fresh += 1;
                }
                Err(_) => due.head = Instant::now(),
            },
            () = sleep_until(next) => {}
        }
    }
}
