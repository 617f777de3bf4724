//! Whether the guest is waiting for the host, and whether the host has been out of reach.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// A request that stays unanswered for this long is taken for a long poll.
pub(crate) const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
/// In a protocol that the gateway cannot read, a message may have no answer.
pub(crate) const BYTES_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Awaited {
    /// Until when each flight counts.
    flights: HashMap<u64, Instant>,
    departures: u64,
    has_failed: bool,
}

#[derive(Clone, Default)]
pub struct Traffic(watch::Sender<Awaited>);

impl Traffic {
    /// Changes whenever the guest begins to wait.
    pub fn departures(&self) -> u64 {
        self.0.borrow().departures
    }

    /// Whether the host could not be reached at some time, or a proxy said so.
    pub fn has_failed(&self) -> bool {
        self.0.borrow().has_failed
    }

    pub(crate) fn note_failure(&self) {
        self.0.send_modify(|awaited| awaited.has_failed = true);
    }

    pub async fn idle(&self) {
        let mut awaited = self.0.subscribe();
        loop {
            let last = awaited.borrow_and_update().flights.values().max().copied();
            let Some(last) = last else { return };
            if timeout_at(last, awaited.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(crate) fn flight(&self, patience: Duration) -> Flight {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Flight(Arc::new(Entry { traffic: self.clone(), id: IDS.fetch_add(1, Relaxed), patience }))
    }
}

/// An exchange with the host. It stops counting when its last clone is dropped.
#[derive(Clone)]
pub struct Flight(Arc<Entry>);

struct Entry {
    traffic: Traffic,
    id: u64,
    patience: Duration,
}

impl Flight {
    pub fn start_counting(&self) {
        self.0.traffic.0.send_modify(|awaited| {
            awaited.flights.insert(self.0.id, Instant::now() + self.0.patience);
            awaited.departures += 1;
        });
    }

    pub fn stop_counting(&self) {
        self.0.remove();
    }
}

impl Entry {
    fn remove(&self) {
        self.traffic.0.send_if_modified(|awaited| awaited.flights.remove(&self.id).is_some());
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.remove();
    }
}
