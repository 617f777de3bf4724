//! One connection from the guest to the one host.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, bail};
use deskgate_api::EventKind;
use deskgate_gate::profile::Protocol;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_rustls::rustls::server::Acceptor;
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;

use crate::route::Stream;
use crate::traffic::BYTES_PATIENCE;
use crate::upstream::Upstream;
use crate::{Report, http};

/// `broken` is cancelled, before the pipe closes, if the guest should get a reset and not an orderly end.
pub async fn serve(
    mut guest: DuplexStream,
    upstream: Upstream,
    cut: CancellationToken,
    broken: CancellationToken,
) {
    let Upstream { route, port, reports, .. } = upstream.clone();
    let (destination, address) =
        (format!("{}:{}", route.egress.host, port.port), route.address_of(port).to_string());
    let event = EventKind::EgressAllowed {
        protocol: port.protocol.to_string(),
        destination: destination.clone(),
        address: Some(address),
    };
    if upstream.record(event).await.is_err() {
        return;
    }

    let (sent, received) = (AtomicU64::new(0), AtomicU64::new(0));
    let count = |total: &AtomicU64, bytes: &[u8]| _ = total.fetch_add(bytes.len() as u64, Relaxed);
    let counted = InspectWriter::new(InspectReader::new(&mut guest, |bytes| count(&sent, bytes)), |bytes| {
        count(&received, bytes)
    });
    let error = cut
        .run_until_cancelled(carry(counted, upstream))
        .await
        .and_then(Result::err)
        .map(|error| format!("{error:#}"));

    if error.is_some() && !port.protocol.is_readable() {
        broken.cancel();
    }
    drop(guest);

    let closed = EventKind::EgressClosed {
        destination,
        bytes_sent: sent.into_inner(),
        bytes_received: received.into_inner(),
        error,
    };
    let _ = reports.send(Report::Event(closed)).await;
}

async fn carry(mut guest: impl Stream, upstream: Upstream) -> Result<()> {
    let already_read = match upstream.port.protocol {
        Protocol::Http => return http::serve(guest, upstream).await,
        Protocol::Https => {
            let acceptor =
                upstream.route.tls.as_ref().context("no certificate for the host")?.acceptor.clone();
            return http::serve(acceptor.accept(guest).await?, upstream).await;
        }
        Protocol::Tls => checked_hello(&mut guest, &upstream).await?,
        Protocol::Tcp => Vec::new(),
    };
    let flight = upstream.route.traffic.flight(BYTES_PATIENCE);
    let host = InspectReader::new(upstream.connect().await?, |_| flight.stop_counting());
    let mut host = InspectWriter::new(host, |_| flight.start_counting());
    host.write_all(&already_read).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut guest, &mut host, 1 << 16, 1 << 16).await?;
    Ok(())
}

/// Reads up to the end of a TLS ClientHello that names the host. rustls bounds its size.
async fn checked_hello(guest: &mut impl Stream, upstream: &Upstream) -> Result<Vec<u8>> {
    let (mut acceptor, mut bytes, mut given) = (Acceptor::default(), Vec::new(), 0);
    loop {
        if given == bytes.len() && guest.read_buf(&mut bytes).await? == 0 {
            bail!("the guest closed before its TLS greeting");
        }
        given += acceptor.read_tls(&mut &bytes[given..])?;
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| error)? {
            let name = accepted.client_hello().server_name().unwrap_or("no name").to_owned();
            anyhow::ensure!(upstream.admits_name(&name).await, "the TLS greeting names another host");
            return Ok(bytes);
        }
    }
}
