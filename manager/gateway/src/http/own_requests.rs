//! What the gateway sends by itself: logging out, and reading a record back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use deskgate_api::EventKind;
use deskgate_gate::broker::{LogoutRequest, Message};
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::wire::{Answer, MAX_PARSED_BYTES};
use futures_util::StreamExt;
use http_body_util::{BodyExt, Limited};
use hyper::header::{self, HeaderMap};
use hyper::{Method, Request};
use tokio::time::{Instant, timeout, timeout_at};

use super::brokering::headers_of;
use super::headers;
use super::host::HostConnection;
use crate::Route;
use crate::report::HostAnswer;
use crate::upstream::Upstream;

const LOGOUT_LIMIT: Duration = Duration::from_secs(10);
const LOGOUTS_AT_ONCE: usize = 4;
const READ_BACK_LIMIT: Duration = Duration::from_secs(10);
/// After an unclear answer the ERP may still be at work.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(20);
const LOOK_AGAIN: Duration = Duration::from_secs(2);

async fn send(
    host: &HostConnection,
    method: &str,
    path: &str,
    mut headers: HeaderMap,
    message: &Message,
) -> Result<(u16, Bytes)> {
    let mut request = Request::builder().method(method).uri(path).body(message.body.clone().into())?;
    headers.extend(headers_of(message)?);
    if request.method() != Method::GET {
        headers.insert(header::CONTENT_LENGTH, message.body.len().into());
    }
    *request.headers_mut() = headers;
    let (head, body) = host.send(request, false).await?.into_parts();
    Ok((
        head.status.as_u16(),
        Limited::new(body, MAX_PARSED_BYTES).collect().await.unwrap_or_default().to_bytes(),
    ))
}

/// It logs in as the guest's request does, whose headers these are.
pub async fn read_back(host: &HostConnection, read_back: &ReadBack, mut headers: HeaderMap) -> HostAnswer {
    let is_about_that_request = |name: &str| {
        ["content-", "if-"].iter().any(|start| name.starts_with(start))
            || [
                "transfer-encoding",
                "accept-encoding",
                "soapaction",
                "range",
                "connection",
                "idempotency-key",
            ]
            .contains(&name)
    };
    headers::remove(&mut headers, is_about_that_request);
    let request = &read_back.request;
    let own_headers =
        request.headers.iter().map(|(name, text)| (name.to_lowercase(), text.clone().into_bytes()));
    let message = Message { headers: own_headers.collect(), body: request.body.clone().into() };
    let answer =
        timeout(READ_BACK_LIMIT, send(host, &request.method(), &request.path, headers, &message)).await;
    if answer.is_err() {
        host.close().await;
    }
    answer.ok()?.ok()
}

/// Whether the record is posted, once its request has had this answer. `None` if it cannot be read.
pub async fn find_outcome(
    upstream: &Upstream,
    host: &HostConnection,
    record: &ReadBack,
    headers: &HeaderMap,
    answer: &HostAnswer,
) -> Option<bool> {
    let is_clear =
        answer.as_ref().is_some_and(|(status, body)| !Answer { status: *status, body }.may_be_a_proxys());
    let deadline = Instant::now() + OUTCOME_PATIENCE;
    loop {
        let why = format!("to see whether {} is posted", record.record);
        upstream.record(EventKind::GatewayRequest { request: record.request.headline(), why }).await.ok()?;
        let read = read_back(host, record, headers.clone()).await;
        let is_posted = read.and_then(|(status, body)| record.shows_posted(&Answer { status, body: &body }));
        if is_clear || is_posted == Some(true) || Instant::now() >= deadline {
            return is_posted;
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

impl Route {
    /// Ends each credential that the profile knows how to end, newest first.
    pub async fn log_out(self: &Arc<Self>) -> Vec<EventKind> {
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

    async fn send_logout(self: &Arc<Self>, logout: &LogoutRequest) -> Result<()> {
        let port = self
            .host
            .egress
            .ports
            .iter()
            .find(|port| port.port.get() == logout.port)
            .context("no such port")?;
        let name = HeaderMap::from_iter([(
            header::HOST,
            format!("{}:{}", self.host.egress.host, logout.port).try_into()?,
        )]);
        let host = HostConnection::new(self.clone(), *port);
        let (status, body) = send(&host, &logout.method, &logout.path, name, &logout.message).await?;
        ensure!(status < 400, "the host answered {status}");
        // The error's own words could quote the credential.
        ensure!(!Answer { status, body: &body }.is_error(), "the host answered with an error");
        Ok(())
    }
}
