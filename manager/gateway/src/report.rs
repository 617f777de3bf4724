//! What the gateway and its session say to each other.

use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use deskgate_api::EventKind;
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::sql::News;
use deskgate_gate::wire::Decoded;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::Flight;

/// How long the host may take before its answer counts as missing.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(120);

/// The status and the unpacked body. `None` if none came in time.
pub type HostAnswer = Option<(u16, Bytes)>;

/// What the gateway tells its session. A sender that is dropped means no.
pub enum Report {
    Event(EventKind),
    /// What the event describes does not happen until `recorded` is answered.
    Intent {
        event: EventKind,
        recorded: oneshot::Sender<()>,
    },
    Request(Box<Inspection>),
    Database(News),
    /// The guest wants to send more than it may. None of that is passed on.
    SentTooMuch,
    /// Comes once for each ticket, before the guest sees the answer.
    Answer {
        ticket: u64,
        answer: HostAnswer,
        /// What reading the record back showed afterwards.
        is_posted: Option<bool>,
    },
}

/// A request that waits in the gateway.
pub struct Inspection {
    pub request: Decoded,
    pub ruling: mpsc::UnboundedSender<Ruling>,
    /// Cancelled when the guest's client hangs up.
    pub client_gone: CancellationToken,
    pub flight: Flight,
    pub(crate) reports: mpsc::Sender<Report>,
}

impl Inspection {
    pub fn ticket(&self, number: u64) -> Ticket {
        Ticket { number, reports: Some(self.reports.clone()).into(), last_answer: None }
    }
}

pub enum Ruling {
    /// With a ticket, the host's answer is reported under it.
    Forward { ticket: Option<Ticket>, read_back: Option<Box<ReadBack>> },
    /// The host's answer to this is reported, and another ruling follows.
    ReadBack { ticket: Ticket, read_back: Box<ReadBack> },
    /// The guest is answered with 403 and this reason.
    Refuse(String),
}

/// The promise to report what became of a forwarded request. If it is dropped, it reports `last_answer`.
pub struct Ticket {
    number: u64,
    reports: Mutex<Option<mpsc::Sender<Report>>>,
    pub(crate) last_answer: HostAnswer,
}

impl Ticket {
    /// Only the first report counts. Safe to cancel.
    pub(crate) async fn report(&self, answer: HostAnswer, is_posted: Option<bool>) {
        let Some(reports) = self.reports.lock().expect("no holder panics").clone() else { return };
        let room = reports.reserve().await;
        if let (Ok(room), Some(_)) = (room, self.reports.lock().expect("no holder panics").take()) {
            room.send(Report::Answer { ticket: self.number, answer, is_posted });
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(reports) = self.reports.get_mut().expect("no holder panics").take() {
            let report =
                Report::Answer { ticket: self.number, answer: self.last_answer.take(), is_posted: None };
            tokio::spawn(async move { reports.send(report).await });
        }
    }
}
