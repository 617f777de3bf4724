//! Taking a request from the guest whole, and reading it for the gate.

use std::time::Duration;

use deskgate_gate::wire::{self, Decoded, MAX_BODY_BYTES, RawRequest};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode, header};
use tokio::sync::SemaphorePermit;

use super::answers::{LARGE_BODY_BYTES, Refusal, compute};
use super::brokering::Brokered;
use crate::Report;
use crate::upstream::Upstream;

const BODY_LIMIT: Duration = Duration::from_secs(120);

/// A body that merely stops, as it does in a freeze, is no denial.
async fn read_body(upstream: &Upstream, body: Incoming) -> Result<Vec<u8>, Refusal> {
    if body.size_hint().lower() <= MAX_BODY_BYTES as u64 {
        match tokio::time::timeout(BODY_LIMIT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => return Ok(body.to_bytes().into()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            _ => return Err(Refusal(StatusCode::BAD_REQUEST, "the request's body is incomplete".into())),
        }
    }
    upstream.report_denial("a request whose body is too large".into()).await;
    Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, "a request's body is limited to 32 MiB".into()))
}

/// Other sites may share the host's address, so each request must name this one.
pub async fn check_head(upstream: &Upstream, head: &mut Parts) -> Result<(), Refusal> {
    let own = &upstream.route.host.egress.host;
    if head.method == Method::CONNECT {
        upstream.report_denial("a tunnel".into()).await;
        return Err(Refusal(StatusCode::FORBIDDEN, "tunnels do not pass".into()));
    }
    // HTTP/1.0 need not name any.
    if !head.headers.contains_key(header::HOST) {
        head.headers.extend(own.try_into().map(|name| (header::HOST, name)).ok());
    }
    let hosts =
        head.headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()).ok());
    let hosts: Vec<_> = hosts.chain(head.uri.authority().cloned().map(Some)).collect();
    for host in hosts {
        if !upstream.admits_name(host.as_ref().map_or("no name", Authority::host)).await {
            return Err(Refusal(StatusCode::FORBIDDEN, format!("only {own} can be reached")));
        }
    }
    head.uri = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
    Ok(())
}

/// Gives the request as the gate and the recording get it, with its placeholders; the same as the host
/// gets it; and the memory that both take.
pub async fn read<'a>(
    upstream: &'a Upstream,
    head: &Parts,
    body: Incoming,
) -> Result<(Decoded, Brokered, SemaphorePermit<'a>), Refusal> {
    let is_packed = head.headers.contains_key(header::CONTENT_ENCODING);
    let most_bytes = body.size_hint().exact().filter(|_| !is_packed).unwrap_or(u64::MAX);
    let mut room = upstream.allowance.room_for_request(most_bytes.min(MAX_BODY_BYTES as u64) as usize).await;
    let body = read_body(upstream, body).await?;
    let (sent_bytes, head, route, port) = (body.len(), head.clone(), upstream.route.clone(), upstream.port);
    let (request, brokered) = compute(is_packed || sent_bytes >= LARGE_BODY_BYTES, move || {
        let (target, packed) = (head.uri.to_string(), is_packed.then(|| body.clone()));
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        let request =
            wire::decode(RawRequest { method: head.method.as_str(), target: &target, headers, body });
        let brokered = route.put_secrets(port.port.get(), &head.headers, &request, packed);
        (request, brokered)
    })
    .await;
    drop(room.split(room.num_permits().saturating_sub(request.body.len().max(sent_bytes))));
    // What counts is the body that the host works on.
    if !upstream.allowance.spend(request.body.len().saturating_sub(sent_bytes)) {
        let _ = upstream.reports.send(Report::SentTooMuch).await;
        return Err(Refusal(StatusCode::FORBIDDEN, "the session has sent all that it may".into()));
    }
    Ok((request, brokered.map_err(|error| Refusal(StatusCode::BAD_GATEWAY, format!("{error:#}")))?, room))
}
