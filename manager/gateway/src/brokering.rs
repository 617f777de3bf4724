//! The broker's part in an HTTP exchange, and logging out.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use deskgate_api::EventKind;
use deskgate_gate::broker::{Exchange, LogoutRequest, Message};
use deskgate_gate::wire::{self, Decoded};
use futures_util::StreamExt;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Request;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, timeout_at};

use crate::Route;

const LOGOUT_LIMIT: Duration = Duration::from_secs(10);
const LOGOUTS_AT_ONCE: usize = 4;

fn message_of(headers: &HeaderMap, body: Vec<u8>) -> Message {
    Message {
        headers: headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect(),
        body,
    }
}

/// The error quotes nothing, since a value may be a secret.
fn headers_of(message: &Message) -> Result<HeaderMap> {
    let header = |(name, value): &(String, Vec<u8>)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value).ok()?))
    };
    message
        .headers
        .iter()
        .map(header)
        .collect::<Option<_>>()
        .context("a brokered value does not fit in a header")
}

/// A request as the host gets it.
pub struct Brokered {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub exchange: Exchange,
}

impl Route {
    pub(crate) fn put_secrets(&self, port: u16, headers: &HeaderMap, request: &Decoded) -> Result<Brokered> {
        let mut message = message_of(headers, request.body.clone());
        let exchange = self
            .broker
            .lock()
            .expect("no holder panics")
            .put(port, request, &mut message)
            .map_err(anyhow::Error::msg)?;
        let mut headers = headers_of(&message)?;
        if exchange.concerns_answer() {
            // Either could carry a secret back in a form that cannot be found.
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            headers.remove(header::RANGE);
        }
        Ok(Brokered { headers, body: message.body, exchange })
    }

    /// Gives the body for the guest, and the names of the credentials that were kept.
    pub(crate) fn take_secrets(
        &self,
        exchange: Exchange,
        head: &mut response::Parts,
        body: Vec<u8>,
    ) -> Result<(Vec<u8>, Vec<String>)> {
        let body = match head.headers.remove(header::CONTENT_ENCODING) {
            Some(encoding) if encoding == "gzip" && !body.is_empty() => {
                wire::inflate(&body).map_err(anyhow::Error::msg)?
            }
            Some(encoding) if encoding != "identity" && !body.is_empty() => {
                return Err(anyhow!("the answer is in an encoding that the broker cannot read"));
            }
            _ => body,
        };
        head.headers.remove(header::CONTENT_LENGTH);
        // The status line's own words could quote a secret too.
        head.extensions.clear();
        let mut answer = message_of(&head.headers, body);
        let kept = self.broker.lock().expect("no holder panics").take(
            exchange,
            head.status.is_success(),
            &mut answer,
        );
        head.headers = headers_of(&answer)?;
        Ok((answer.body, kept.map_err(anyhow::Error::msg)?))
    }

    /// Ends each credential that the profile knows how to end, newest first.
    pub async fn log_out(&self) -> Vec<EventKind> {
        let logouts = self.broker.lock().expect("no holder panics").take_logouts();
        let deadline = Instant::now() + LOGOUT_LIMIT;
        let sent = futures_util::stream::iter(logouts.into_iter().rev()).map(|logout| async move {
            let sent =
                timeout_at(deadline, self.send_logout(&logout)).await.context("the host does not answer");
            EventKind::LoggedOut {
                name: logout.name,
                error: sent.flatten().err().map(|error| format!("{error:#}")),
            }
        });
        sent.buffered(LOGOUTS_AT_ONCE).collect().await
    }

    async fn send_logout(&self, logout: &LogoutRequest) -> Result<()> {
        let port =
            self.egress.ports.iter().find(|port| port.port.get() == logout.port).context("no such port")?;
        let mut request = Request::builder().method(logout.method.as_str()).uri(&logout.path);
        request = request.header(header::HOST, format!("{}:{}", self.egress.host, logout.port));
        let mut request = request.body(Full::new(Bytes::from(logout.message.body.clone())))?;
        request.headers_mut().extend(headers_of(&logout.message)?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(self.connect(*port).await?)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let status = head.status;
        ensure!(status.is_success() || status.is_redirection(), "the host answered {status}");
        let body = Limited::new(body, wire::MAX_BODY_BYTES).collect().await.unwrap_or_default().to_bytes();
        // The error's own words could quote the credential.
        ensure!(
            !wire::Answer { status: status.as_u16(), body: &body }.is_error(),
            "the host answered with an error"
        );
        Ok(())
    }
}
