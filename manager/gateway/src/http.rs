//! A port that the gateway reads. Each request is taken whole, put to the session, and then built
//! anew for the host, so the host never sees bytes that were not judged.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use deskgate_api::{EventKind, Problem};
use deskgate_gate::wire::{self, MAX_BODY_BYTES, RawRequest};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::sync::{Mutex, oneshot};

use crate::brokering::Brokered;
use crate::route::Stream;
use crate::traffic::REQUEST_PATIENCE;
use crate::upstream::Upstream;
use crate::{ANSWER_LIMIT, Flight, Inspection, Report, Ruling, Ticket};

const MAX_HEAD_BYTES: usize = 64 << 10;
const BODY_LIMIT: Duration = Duration::from_secs(120);
/// From this size on, a body is parsed off the runtime's threads.
const LARGE_BODY_BYTES: usize = 16 << 10;
const HOP_HEADERS: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "expect",
    "upgrade",
];

type Answer = Response<Either<BoxBody<Bytes, hyper::Error>, Full<Bytes>>>;

/// Always an HTTP answer: clients send a request again when its connection just drops.
struct Refusal(StatusCode, String);

impl Refusal {
    fn into_answer(self) -> Answer {
        let Self(status, detail) = self;
        let problem = Problem {
            status: status.as_u16(),
            title: "Stopped by deskgate".to_owned(),
            detail,
            ..Problem::default()
        };
        let mut answer =
            Response::new(Either::Right(serde_json::to_vec(&problem).unwrap_or_default().into()));
        *answer.status_mut() = status;
        answer
            .headers_mut()
            .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/problem+json"));
        answer
    }
}

pub async fn serve(guest: impl Stream, upstream: Upstream) -> Result<()> {
    let proxy = &Proxy { upstream, idle: Mutex::new(None) };
    let service = hyper::service::service_fn(|request| async move {
        Ok::<_, Infallible>(proxy.answer(request).await.unwrap_or_else(Refusal::into_answer))
    });
    // With half-close off, hyper drops the request's future as soon as the client hangs up.
    let mut server = hyper::server::conn::http1::Builder::new();
    Ok(server
        .half_close(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(guest), service)
        .await?)
}

struct Proxy {
    upstream: Upstream,
    idle: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Proxy {
    async fn answer(&self, request: Request<Incoming>) -> Result<Answer, Refusal> {
        let (head, body) = request.into_parts();
        self.check_head(&head).await?;
        let flight = self.upstream.route.traffic.flight(REQUEST_PATIENCE);
        flight.start_counting();
        let is_packed = head.headers.contains_key(header::CONTENT_ENCODING);
        let most_bytes = body.size_hint().exact().filter(|_| !is_packed).unwrap_or(u64::MAX);
        let mut room =
            self.upstream.allowance.room_for_request(most_bytes.min(MAX_BODY_BYTES as u64) as usize).await;
        let body = self.read_body(body).await?;
        let (sent_bytes, own, route, port) =
            (body.len(), head.clone(), self.upstream.route.clone(), self.upstream.port);
        let (request, brokered) = compute(is_packed || sent_bytes >= LARGE_BODY_BYTES, move || {
            let target = own.uri.path_and_query().map_or("", |target| target.as_str());
            let mut headers = own.headers.clone();
            let pairs = own.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
            let request =
                wire::decode(RawRequest { method: own.method.as_str(), target, headers: pairs, body });
            if request.was_inflated {
                headers.remove(header::CONTENT_ENCODING);
            }
            // The gate and the recording get the request with its placeholders.
            let brokered = route.put_secrets(port.port.get(), &headers, &request);
            (request, brokered)
        })
        .await;
        drop(room.split(room.num_permits().saturating_sub(request.body.len())));
        // The host gets it unpacked.
        if !self.upstream.allowance.spend(request.body.len().saturating_sub(sent_bytes)) {
            let _ = self.upstream.reports.send(Report::SentTooMuch).await;
            return Err(Refusal(StatusCode::FORBIDDEN, "the session has sent all that it may".into()));
        }

        let bad_gateway = |error| Refusal(StatusCode::BAD_GATEWAY, format!("{error:#}"));
        let brokered = brokered.map_err(bad_gateway)?;
        let (ruling, is_ruled) = oneshot::channel();
        // hyper misses a hang-up while it has unread bytes, so the TCP stack reports one too.
        let client_gone = self.upstream.guest_closed.child_token();
        let _while_waiting = client_gone.clone().drop_guard();
        let _ = self
            .upstream
            .reports
            .send(Report::Request(Box::new(Inspection {
                request,
                ruling,
                client_gone,
                flight: flight.clone(),
                reports: self.upstream.reports.clone(),
            })))
            .await;
        match is_ruled.await.unwrap_or_else(|_| Ruling::Refuse("the session is ending".into())) {
            Ruling::Refuse(reason) => Err(Refusal(StatusCode::FORBIDDEN, reason)),
            Ruling::Forward { ticket } => {
                let give_up = async {
                    tokio::time::sleep(ANSWER_LIMIT).await;
                    if let Some(ticket) = &ticket {
                        ticket.report(None).await;
                    }
                    std::future::pending().await
                };
                let answer = tokio::select! {
                    answer = self.forward(head, brokered, ticket.as_ref(), flight) => answer,
                    never = give_up => never,
                };
                if let Some(ticket) = ticket {
                    // So that the session knows before the guest can send anything else.
                    ticket.report(None).await;
                }
                answer.map_err(bad_gateway)
            }
        }
    }

    /// A body that merely stops, as it does in a freeze, is no denial.
    async fn read_body(&self, body: Incoming) -> Result<Vec<u8>, Refusal> {
        if body.size_hint().lower() <= MAX_BODY_BYTES as u64 {
            match tokio::time::timeout(BODY_LIMIT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
                Ok(Ok(body)) => return Ok(body.to_bytes().into()),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {}
                _ => return Err(Refusal(StatusCode::BAD_REQUEST, "the request's body is incomplete".into())),
            }
        }
        self.upstream.report_denial("a request whose body is too large".into()).await;
        Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, "a request's body is limited to 4 MiB".into()))
    }

    async fn check_head(&self, head: &Parts) -> Result<(), Refusal> {
        // What follows either could not be read.
        if head.method == Method::CONNECT || head.headers.contains_key(header::UPGRADE) {
            self.upstream.report_denial("a tunnel or an upgrade".into()).await;
            return Err(Refusal(StatusCode::FORBIDDEN, "tunnels and upgrades do not pass".into()));
        }
        let hosts =
            head.headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()).ok());
        let hosts: Vec<_> = hosts.chain(head.uri.authority().cloned().map(Some)).collect();
        for host in if hosts.is_empty() { vec![None] } else { hosts } {
            if !self.upstream.admits_name(host.as_ref().map_or("no name", Authority::host)).await {
                return Err(Refusal(
                    StatusCode::FORBIDDEN,
                    format!("only {} can be reached", self.upstream.route.egress.host),
                ));
            }
        }
        Ok(())
    }

    async fn forward(
        &self,
        mut head: Parts,
        brokered: Brokered,
        ticket: Option<&Ticket>,
        flight: Flight,
    ) -> Result<Answer> {
        let Brokered { headers, body, exchange } = brokered;
        head.headers = headers;
        for name in exchange.secrets.clone() {
            self.upstream.record(EventKind::SecretPut { name }).await?;
        }
        strip_hop_headers(&mut head.headers);
        head.headers.remove(header::CONTENT_LENGTH);
        head.uri = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        head.version = Version::HTTP_11;
        let (mut head, body) = self.send(Request::from_parts(head, body.into())).await?.into_parts();
        strip_hop_headers(&mut head.headers);
        head.version = Version::HTTP_11;

        let is_small = body.size_hint().exact().is_none_or(|length| length <= MAX_BODY_BYTES as u64);
        let status = head.status.as_u16();
        if (ticket.is_none() || !is_small) && !exchange.concerns_answer() {
            if let Some(ticket) = ticket {
                ticket.report(Some((status, Bytes::new()))).await;
            }
            let body = body.map_frame(move |frame| {
                let _until_the_body_ends = &flight;
                frame
            });
            return Ok(Response::from_parts(head, Either::Left(body.boxed())));
        }
        let mut body = self.upstream.allowance.read_whole(body).await?;
        if exchange.concerns_answer() {
            let (route, bytes) = (self.upstream.route.clone(), std::mem::take(&mut body.bytes));
            let (taken, kept);
            (taken, head) = compute(bytes.len() >= LARGE_BODY_BYTES, move || {
                (route.take_secrets(exchange, &mut head, bytes), head)
            })
            .await;
            (body.bytes, kept) = taken?;
            for name in kept {
                self.upstream.record(EventKind::CredentialKept { name }).await?;
            }
        }
        let body = Bytes::from(body);
        if let Some(ticket) = ticket {
            let plain =
                if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
                    let packed = body.clone();
                    let plain = compute(true, move || wire::inflate(&packed).unwrap_or_default()).await;
                    self.upstream.allowance.hold(plain).map(Bytes::from).unwrap_or_default()
                } else {
                    Some(body.clone()).filter(|body| body.len() <= MAX_BODY_BYTES).unwrap_or_default()
                };
            ticket.report(Some((status, plain))).await;
        }
        Ok(Response::from_parts(head, Either::Right(Full::new(body))))
    }

    /// Tries a second connection only if the first took none of the request.
    async fn send(&self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>> {
        let mut idle = self.idle.lock().await;
        if let Some(sender) = idle.as_mut().filter(|sender| sender.is_ready()) {
            match sender.try_send_request(request).await {
                Ok(answer) => return Ok(answer),
                Err(mut error) => request = error.take_message().ok_or_else(|| error.into_error())?,
            }
        }
        let (sender, connection) = handshake(TokioIo::new(self.upstream.connect().await?)).await?;
        tokio::spawn(connection);
        Ok(idle.insert(sender).send_request(request).await?)
    }
}

async fn compute<T: Send + 'static>(is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_heavy { tokio::task::spawn_blocking(work).await.expect("the work does not panic") } else { work() }
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}
