//! The API's socket, with TLS or without.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::serve::ListenerExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::connections::{Connection, Connections};
use super::socket::{STALL_LIMIT, Socket};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct Certificate {
    files: [PathBuf; 2],
    current: watch::Sender<Arc<ServerConfig>>,
}

impl Certificate {
    /// `files` hold the certificate chain and the private key.
    pub fn load(files: [PathBuf; 2]) -> Result<Self> {
        Ok(Self { current: watch::Sender::new(Self::read(&files)?), files })
    }

    pub fn reload(&self) -> Result<()> {
        self.current.send_replace(Self::read(&self.files)?);
        Ok(())
    }

    fn read([chain, key]: &[PathBuf; 2]) -> Result<Arc<ServerConfig>> {
        let pem = |path: &PathBuf| {
            let bytes = crate::profiles::read_start(path, 1 << 20)?;
            let text = deskgate_gate::profile::decode_text(&bytes)
                .ok()
                .with_context(|| format!("{} is not PEM", path.display()))?;
            anyhow::Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>())
        };
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem(chain)?.as_bytes()).flatten().collect();
        ensure!(!certificates.is_empty(), "{} holds no certificate", chain.display());
        let secret = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes()).ok();
        let secret = secret.with_context(|| format!("{} holds no unencrypted private key", key.display()))?;
        let builder = ServerConfig::builder_with_provider(deskgate_client::tls::provider())
            .with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(certificates, secret);
        Ok(config.with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))?.into())
    }
}

pub struct Listener {
    socket: TcpListener,
    certificate: Option<Certificate>,
}

fn check(address: SocketAddr, is_protected_or_waived: bool) -> Result<()> {
    ensure!(
        address.ip().is_loopback() || is_protected_or_waived,
        "{address} is not a loopback address, so it needs [tls] in the configuration; behind a proxy of your own, give --insecure-no-tls"
    );
    Ok(())
}

impl Listener {
    pub async fn bind(
        address: SocketAddr,
        certificate: Option<Certificate>,
        is_waived: bool,
    ) -> Result<Self> {
        check(address, certificate.is_some() || is_waived)?;
        let socket =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { socket, certificate })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!(
            "http{}://{}",
            if self.certificate.is_some() { "s" } else { "" },
            self.socket.local_addr()?
        ))
    }

    pub(super) fn serve(self, router: Router, connections: Arc<Connections>) {
        let mut socket = self.socket.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(async move {
            loop {
                let (stream, address) = axum::serve::Listener::accept(&mut socket).await;
                let Some(connection) = connections.admit(address.ip()).await else { continue };
                let tls = self.certificate.as_ref().map(|certificate| certificate.current.borrow().clone());
                let evicted = connection.evicted.clone();
                tokio::spawn(evicted.run_until_cancelled_owned(serve_connection(
                    stream,
                    connection,
                    tls,
                    router.clone(),
                )));
            }
        });
    }
}

async fn serve_connection(
    stream: TcpStream,
    connection: Arc<Connection>,
    tls: Option<Arc<ServerConfig>>,
    router: Router,
) -> Option<()> {
    // What follows is boxed, so that a connection which never says anything costs no buffers.
    timeout(HANDSHAKE_LIMIT, stream.readable()).await.ok()?.ok()?;
    let socket = Socket::new(stream, connection.clone());
    let Some(tls) = tls else { return Box::pin(answer_calls(socket, connection, router)).await };
    Box::pin(async {
        let socket = timeout(HANDSHAKE_LIMIT, TlsAcceptor::from(tls).accept(socket)).await.ok()?.ok()?;
        answer_calls(socket, connection, router).await
    })
    .await
}

async fn answer_calls(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Arc<Connection>,
    router: Router,
) -> Option<()> {
    let (router, connection) = (TowerToHyperService::new(router), Arc::downgrade(&connection));
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    // The wait for headers is also the wait between calls. With `writev`, hyper makes no copy of an answer.
    server
        .timer(TokioTimer::new())
        .header_read_timeout(STALL_LIMIT)
        .max_buf_size(MAX_HEADER_BYTES)
        .writev(true);
    server.serve_connection(TokioIo::new(socket), service).with_upgrades().await.ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_loopback_goes_without_tls() {
        for (address, is_local) in [
            ("127.0.0.1:1", true),
            ("[::1]:1", true),
            ("0.0.0.0:1", false),
            ("[::]:1", false),
            ("10.0.0.5:1", false),
        ] {
            let allows = |is_protected| super::check(address.parse().unwrap(), is_protected).is_ok();
            assert_eq!((allows(false), allows(true)), (is_local, true), "{address}");
        }
    }
}
