//! What a connection needs to reach one port of the host, and to account for it.

use std::sync::Arc;

use anyhow::{Context, Result};
use deskgate_api::EventKind;
use deskgate_gate::profile::Port;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::allowance::Allowance;
use crate::challenges::Challenges;
use crate::packets::Denial;
use crate::stream::Stream;
use crate::{Report, Route};

#[derive(Clone)]
pub struct Upstream {
    pub route: Arc<Route>,
    pub port: Port,
    pub reports: mpsc::Sender<Report>,
    pub denials: mpsc::Sender<Denial>,
    pub allowance: Arc<Allowance>,
    pub challenges: Arc<Challenges>,
    pub guest_closed: CancellationToken,
    /// Cancelled when the guest's wire goes.
    pub wire_gone: CancellationToken,
}

impl Upstream {
    pub async fn connect(&self) -> Result<Box<dyn Stream>> {
        self.route.host.connect(self.port).await.inspect_err(|_| self.route.traffic.note_failure())
    }

    pub async fn record(&self, event: EventKind) -> Result<()> {
        let (recorded, is_recorded) = oneshot::channel();
        let _ = self.reports.send(Report::Intent { event, recorded }).await;
        is_recorded.await.context("the session is frozen or ending")
    }

    /// Other sites may share the host's address, so only its own name may be asked for there.
    pub async fn admits_name(&self, name: &str) -> bool {
        let admitted = name.eq_ignore_ascii_case(&self.route.host.egress.host);
        if !admitted {
            self.report_denial(format!("{name:.255} on port {}", self.port.port)).await;
        }
        admitted
    }

    pub async fn report_denial(&self, destination: String) {
        let _ = self.denials.send(Denial { protocol: self.port.protocol.as_str(), destination }).await;
    }
}
