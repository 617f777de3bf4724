//! The promise to report what became of a forwarded request.

use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::Report;

/// How long the host may take before its answer counts as missing.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(120);

/// If it is dropped, it reports that no answer came.
pub struct Ticket {
    number: u64,
    reports: Mutex<Option<mpsc::Sender<Report>>>,
}

impl Ticket {
    pub(crate) fn new(number: u64, reports: mpsc::Sender<Report>) -> Self {
        Self { number, reports: Some(reports).into() }
    }

    /// Only the first report counts. Safe to cancel.
    pub(crate) async fn report(&self, answer: Option<(u16, Bytes)>) {
        let Some(reports) = self.reports.lock().expect("no holder panics").clone() else { return };
        let room = reports.reserve().await;
        if let (Ok(room), Some(_)) = (room, self.reports.lock().expect("no holder panics").take()) {
            room.send(Report::Answer { ticket: self.number, answer });
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(reports) = self.reports.get_mut().expect("no holder panics").take() {
            let report = Report::Answer { ticket: self.number, answer: None };
            tokio::spawn(async move { reports.send(report).await });
        }
    }
}
