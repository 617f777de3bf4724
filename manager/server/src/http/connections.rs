//! The open connections: how many there may be, and which one gives way to a new one.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::quota::Holder;

const MAX_CONNECTIONS: u64 = 4096;

/// Connections get half of the process's files at most, so that sessions have the other half.
pub fn max_connections(open_files: u64) -> usize {
    (open_files / 2).min(MAX_CONNECTIONS) as usize
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Peer {
    /// A peer that has shown no valid token.
    Stranger(IpAddr),
    Known(Arc<Holder>),
}

struct Entry {
    peer: Peer,
    /// While this lives, the connection is not idle.
    call: Weak<dyn Send + Sync>,
    evicted: CancellationToken,
}

#[derive(Default)]
struct Table {
    /// The key is the order of arrival.
    entries: BTreeMap<u64, Entry>,
    arrivals: u64,
}

pub struct Connections {
    limit: usize,
    places: Arc<Semaphore>,
    table: Mutex<Table>,
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, places: Arc::new(Semaphore::new(limit)), table: Mutex::default() })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().expect("no holder panics")
    }

    /// Gives `None` if every connection is in a call.
    pub async fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Arc<Connection>> {
        let place = match self.places.clone().try_acquire_owned() {
            Ok(place) => place,
            Err(_) => {
                self.evict_one()?;
                self.places.clone().acquire_owned().await.ok()?
            }
        };
        let (mut table, evicted) = (self.table(), CancellationToken::new());
        table.arrivals += 1;
        let number = table.arrivals;
        let entry =
            Entry { peer: Peer::Stranger(address), call: Weak::<()>::new(), evicted: evicted.clone() };
        table.entries.insert(number, entry);
        Some(Arc::new(Connection {
            all: self.clone(),
            number,
            evicted,
            stream: Mutex::default(),
            _place: place,
        }))
    }

    /// Evicts the oldest idle connection of the peer that has the most. Strangers go first, unless they
    /// are so few that they may be callers who have only just arrived.
    fn evict_one(&self) -> Option<()> {
        let mut table = self.table();
        let is_stranger = |entry: &Entry| matches!(entry.peer, Peer::Stranger(_));
        let only_strangers =
            table.entries.values().filter(|entry| is_stranger(entry)).count() > self.limit / 8;
        let mut idle = HashMap::new();
        for (number, entry) in table.entries.iter().rev() {
            if entry.call.strong_count() == 0 && (is_stranger(entry) || !only_strangers) {
                let (count, oldest) = idle.entry(&entry.peer).or_insert((0, 0));
                (*count, *oldest) = (*count + 1, *number);
            }
        }
        let (_, oldest) =
            idle.into_values().max_by_key(|(count, oldest)| (*count, std::cmp::Reverse(*oldest)))?;
        table.entries.remove(&oldest).map(|entry| entry.evicted.cancel())
    }
}

/// An open connection, whose place is free again when this is dropped.
pub struct Connection {
    all: Arc<Connections>,
    number: u64,
    pub evicted: CancellationToken,
    stream: Mutex<Option<Arc<dyn Send + Sync>>>,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    /// Marks the connection as busy while `call` lives. Gives false if it has just been evicted.
    pub fn begin(&self, holder: Arc<Holder>, call: Weak<dyn Send + Sync>) -> bool {
        let mut table = self.all.table();
        let Some(entry) = table.entries.get_mut(&self.number) else { return false };
        (entry.peer, entry.call) = (Peer::Known(holder), call);
        true
    }

    /// A WebSocket's call lasts as long as its connection.
    pub fn keep(&self, call: Arc<dyn Send + Sync>) {
        *self.stream.lock().expect("no holder panics") = Some(call);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.all.table().entries.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_address_with_the_most_idle_connections_loses_its_oldest() {
        let (all, mut open) = (Connections::new(4), Vec::new());
        for host in [1, 2, 2, 2] {
            open.push(all.admit([10, 0, 0, host].into()).await.unwrap());
        }
        all.evict_one().unwrap();
        let evicted: Vec<_> = open.iter().map(|connection| connection.evicted.is_cancelled()).collect();
        assert_eq!(evicted, [false, true, false, false]);
    }
}
