//! One connection from the guest to the one host.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use deskgate_api::EventKind;
use deskgate_gate::profile::Protocol;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;

use crate::stream::Stream;
use crate::traffic::BYTES_PATIENCE;
use crate::upstream::Upstream;
use crate::{Report, http, postgres, tls};

/// `broken` is cancelled, before the pipe closes, if the guest should get a reset and not an orderly end.
pub async fn serve(
    guest: DuplexStream,
    upstream: Upstream,
    cut: CancellationToken,
    broken: CancellationToken,
    mut is_cut: tokio::sync::watch::Receiver<bool>,
) {
    let Upstream { route, port, reports, .. } = upstream.clone();
    let (destination, address) =
        (format!("{}:{}", route.host.egress.host, port.port), route.host.address_of(port).to_string());
    let event = EventKind::EgressAllowed {
        protocol: port.protocol.to_string(),
        destination: destination.clone(),
        address: Some(address),
    };
    // A connection that was opened just before a freeze waits for its end, with whatever has been sent on it.
    while upstream.record(event.clone()).await.is_err() {
        let is_frozen = *is_cut.borrow();
        let resumed = async { is_cut.wait_for(|is_cut| !is_cut).await.is_ok() };
        if !is_frozen || cut.run_until_cancelled(resumed).await != Some(true) {
            return;
        }
    }

    let (sent, received) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let count = |total: Arc<AtomicU64>| move |bytes: &[u8]| _ = total.fetch_add(bytes.len() as u64, Relaxed);
    let mut guest =
        InspectWriter::new(InspectReader::new(guest, count(sent.clone())), count(received.clone()));
    let carry = async move {
        match port.protocol {
            Protocol::Http => http::serve(guest, upstream).await,
            Protocol::Https => http::serve(route.host.accept_tls(guest).await?, upstream).await,
            Protocol::Postgres => {
                postgres::serve::serve(Box::new(guest), upstream, route.database().context("no rules")?).await
            }
            Protocol::Tls | Protocol::Tcp => {
                pass_bytes(&mut guest, upstream).await.inspect_err(|_| broken.cancel())
            }
        }
    };
    let error = cut.run_until_cancelled(carry).await.and_then(Result::err).map(|error| format!("{error:#}"));
    let (bytes_sent, bytes_received) = (sent.load(Relaxed), received.load(Relaxed));
    let _ = reports
        .send(Report::Event(EventKind::EgressClosed { destination, bytes_sent, bytes_received, error }))
        .await;
}

async fn pass_bytes(guest: &mut impl Stream, upstream: Upstream) -> Result<()> {
    let mut hello = Vec::new();
    if upstream.port.protocol == Protocol::Tls {
        let name;
        (name, hello) = tls::read_hello(guest).await?;
        ensure!(upstream.admits_name(&name).await, "the TLS greeting names another host");
    }
    let flight = upstream.route.traffic.flight(BYTES_PATIENCE);
    let host = InspectReader::new(upstream.connect().await?, |_| flight.stop_counting());
    let mut host = InspectWriter::new(host, |_| flight.start_counting());
    host.write_all(&hello).await?;
    tokio::io::copy_bidirectional_with_sizes(guest, &mut host, 1 << 16, 1 << 16).await?;
    Ok(())
}
