//! What the fakes share: one order in the ERP, the store, and each session's desktop and recording.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use deskgate_api::{Alert, Approval, EventKind, Timestamp, Write};
use deskgate_session::gateway::{Ticket, Traffic};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read,
    Write(u8),
    Post,
}

/// What the ERP makes of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Done,
    Slow,
    Refused,
    Lost,
    AnswerLost,
    /// A proxy answers 504, and the ERP carries it out later.
    GatewayTimeout,
}

/// A session and a ticket.
pub type RequestId = (usize, Ticket);

pub struct FiledWrite {
    pub request: RequestId,
    pub write: Write,
    pub subjects: BTreeSet<String>,
    pub is_reviewed: bool,
}

#[derive(Default)]
pub struct Store {
    pub approvals: BTreeMap<String, Approval>,
    pub alerts: Vec<Alert>,
    pub writes: Vec<FiledWrite>,
    pub locks: BTreeMap<RequestId, Vec<String>>,
}

#[derive(Default)]
pub struct Desktop {
    /// The form's one field.
    pub quantity: u8,
    pub has_swapped_buttons: bool,
    /// Between the last look and the input, no manager could notice a change.
    pub is_being_relied_on: bool,
    pub has_slow_input: bool,
    pub silent_tasks: u8,
    pub traffic: Option<mpsc::UnboundedSender<Traffic>>,
    /// Each request that waits in the gateway. Its client goes on once the sender is dropped.
    pub waiting: BTreeMap<Ticket, (Call, oneshot::Sender<()>)>,
    pub hung_up: HashSet<Ticket>,
    pub last_ticket: Ticket,
    /// Only the events that were synced.
    pub recording: Vec<EventKind>,
    pub presses: usize,
    pub entries_until_failure: Option<u8>,
    pub has_journal_failed: bool,
}

#[derive(Default)]
pub struct Facts {
    pub stored_quantity: u8,
    /// No rule lets a session write this field.
    pub supplier: u8,
    /// Someone outside sets this quantity just before the next posting.
    pub outside_write: Option<u8>,
    pub fates: VecDeque<Fate>,
    pub store: Store,
    pub desktops: [Desktop; 2],
    /// The approvals on which a step was delivered, and those on which a posting was sent.
    pub used_for_step: HashSet<String>,
    pub used_for_request: HashSet<String>,
    /// The approvals on which the ERP posted.
    pub posted: HashSet<String>,
    pub violations: Vec<String>,
    ticks: u64,
}

#[derive(Clone)]
pub struct World {
    facts: Arc<Mutex<Facts>>,
    began: Instant,
}

impl World {
    pub fn new() -> Self {
        Self { facts: Arc::default(), began: Instant::now() }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap()
    }

    /// The runtime's clock is paused, so this is the same in every run. No two readings are equal.
    pub fn now(&self) -> Timestamp {
        let mut facts = self.facts();
        facts.ticks += 1;
        Timestamp::UNIX_EPOCH + self.began.elapsed() + Duration::from_micros(facts.ticks)
    }
}

pub async fn take(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}
