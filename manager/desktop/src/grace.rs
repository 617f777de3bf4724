//! The short time that a slow guest is given to finish, once a person waits.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// Enough for a sound guest to finish what it is doing.
const GRACE: Duration = Duration::from_secs(2);

/// It begins when a person starts to wait. Clones share one state.
#[derive(Clone, Default)]
pub struct Grace(watch::Sender<Option<Instant>>);

impl Grace {
    pub fn begin(&self) {
        self.0.send_modify(|deadline| _ = deadline.get_or_insert(Instant::now() + GRACE));
    }

    pub fn end(&self) {
        self.0.send_replace(None);
    }

    pub fn is_overdue(&self) -> bool {
        self.0.borrow().is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Gives the end of the grace.
    pub async fn begun(&self) -> Instant {
        let begun = self.0.subscribe().wait_for(Option::is_some).await.map(|deadline| *deadline);
        begun.ok().flatten().expect("`self` keeps the channel open")
    }

    /// `None` if the grace ran out first.
    pub async fn limit<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let overdue = async { tokio::time::sleep_until(self.begun().await).await };
        tokio::select! {
            biased;
            () = overdue => None,
            done = work => Some(done),
        }
    }
}
