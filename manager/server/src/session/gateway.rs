//! The real gateway, as a session sees it: what waits in it goes by a ticket.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use deskgate_gate::sql::{News, Order};
use deskgate_gateway::{Database, Inspection, Report};
use deskgate_session::gateway::{Gateway, Ruling, Ticket, Traffic};
use futures_util::future::select_all;
use tokio::sync::{mpsc, oneshot, watch};

pub struct GatewayLink {
    reports: mpsc::Receiver<Report>,
    is_cut: watch::Sender<bool>,
    has_held_request: Arc<AtomicBool>,
    database: Option<Arc<Database>>,
    /// The application's statements wait for a reviewer.
    is_sealed: bool,
    last_ticket: Ticket,
    intents: HashMap<Ticket, oneshot::Sender<()>>,
    requests: HashMap<Ticket, Box<Inspection>>,
    /// The requests that wait for a reviewer, until their client hangs up.
    held: Vec<Ticket>,
}

impl GatewayLink {
    pub fn new(
        reports: mpsc::Receiver<Report>,
        is_cut: watch::Sender<bool>,
        has_held_request: Arc<AtomicBool>,
        database: Option<Arc<Database>>,
    ) -> Self {
        let (intents, requests, held) = Default::default();
        Self {
            reports,
            is_cut,
            has_held_request,
            database,
            is_sealed: false,
            last_ticket: 0,
            intents,
            requests,
            held,
        }
    }

    /// Whatever still waits is refused, and holds the report channel open no longer.
    pub fn refuse_all(&mut self) {
        (self.intents, self.requests, self.held) = Default::default();
    }

    fn traffic(&mut self, report: Report) -> Traffic {
        self.last_ticket += 1;
        match report {
            Report::Event(event) => Traffic::Event(event),
            Report::Intent { event, recorded } => {
                self.intents.insert(self.last_ticket, recorded);
                Traffic::Intent(self.last_ticket, event)
            }
            Report::Request(mut inspection) => {
                let request = std::mem::take(&mut inspection.request);
                self.requests.insert(self.last_ticket, inspection);
                Traffic::Request(self.last_ticket, request.into())
            }
            // A request that has not been forwarded yet can have had only its record read.
            Report::Answer { ticket, answer, .. } if self.requests.contains_key(&ticket) => {
                Traffic::ReadBack(ticket, answer)
            }
            Report::Answer { ticket, answer, is_posted } => Traffic::Answer(ticket, answer, is_posted),
            Report::SentTooMuch => Traffic::SentTooMuch,
            Report::Database(news) => {
                self.is_sealed = matches!(news, News::Sealed(_));
                self.tell_view();
                Traffic::Database(news)
            }
        }
    }

    fn tell_view(&self) {
        self.has_held_request.store(self.is_sealed || !self.held.is_empty(), Relaxed);
    }
}

impl Gateway for GatewayLink {
    async fn next(&mut self) -> Option<Traffic> {
        let hang_ups = self.held.iter().map(|ticket| Box::pin(self.requests[ticket].client_gone.cancelled()));
        let has_held = !self.held.is_empty();
        let hung_up = async { select_all(hang_ups).await.1 };
        tokio::select! {
            biased;
            index = hung_up, if has_held => Some(Traffic::ClientGone(self.held.swap_remove(index))),
            report = self.reports.recv() => Some(self.traffic(report?)),
        }
    }

    fn rule(&mut self, ticket: Ticket, ruling: Ruling) {
        self.held.retain(|held| *held != ticket);
        match (ruling, self.requests.remove(&ticket), self.intents.remove(&ticket)) {
            (Ruling::Hold, Some(inspection), _) => {
                inspection.flight.stop_counting();
                self.requests.insert(ticket, inspection);
                self.held.push(ticket);
            }
            (Ruling::ReadBack(read_back), Some(inspection), _) => {
                let _ = inspection.ruling.send(deskgate_gateway::Ruling::ReadBack {
                    ticket: inspection.ticket(ticket),
                    read_back,
                });
                self.requests.insert(ticket, inspection);
            }
            (Ruling::Forward { reports_answer, is_long_poll, read_back }, Some(inspection), _) => {
                if is_long_poll {
                    inspection.flight.stop_counting()
                } else {
                    inspection.flight.start_counting()
                }
                let ticket = reports_answer.then(|| inspection.ticket(ticket));
                let _ = inspection.ruling.send(deskgate_gateway::Ruling::Forward { ticket, read_back });
            }
            (Ruling::Refuse(why), Some(inspection), _) => {
                _ = inspection.ruling.send(deskgate_gateway::Ruling::Refuse(why))
            }
            (Ruling::Forward { .. }, _, Some(recorded)) => _ = recorded.send(()),
            _ => {}
        }
        self.tell_view();
    }

    fn order(&mut self, order: Order) {
        self.database.iter().for_each(|database| database.order(order));
    }

    fn has_client_gone(&self, ticket: Ticket) -> bool {
        self.requests.get(&ticket).is_none_or(|inspection| inspection.client_gone.is_cancelled())
    }

    fn set_cut(&mut self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}
