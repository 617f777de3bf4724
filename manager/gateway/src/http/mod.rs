//! A port that the gateway reads. Each request is taken whole, put to the session, and then built
//! anew for the host, so the host never sees a body that was not judged.

mod answers;
mod brokering;
mod headers;
mod host;
mod intake;
mod logins;
mod own_requests;
mod websocket;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use deskgate_api::EventKind;
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::wire::Decoded;
use hyper::body::{Body as _, Incoming};
use hyper::header::{HeaderMap, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;

use self::answers::{Answer, Passed, Refusal};
use self::brokering::Brokered;
use self::host::{HostConnection, MAX_HEADERS};
use self::websocket::Socket;
use crate::challenges::{Identity, Leave};
use crate::report::HostAnswer;
use crate::stream::Stream;
use crate::traffic::REQUEST_PATIENCE;
use crate::upstream::Upstream;
use crate::{ANSWER_LIMIT, Flight, Inspection, Report, Ruling, Ticket};

const MAX_HEAD_BYTES: usize = 128 << 10;

pub async fn serve(guest: impl Stream + 'static, upstream: Upstream) -> Result<()> {
    let host = HostConnection::new(upstream.route.clone(), upstream.port);
    let proxy = Arc::new(Proxy { upstream, host, socket: Mutex::new(None) });
    let service = hyper::service::service_fn(|request| {
        let proxy = proxy.clone();
        async move { Ok::<_, Infallible>(proxy.answer(request).await.unwrap_or_else(Refusal::into_answer)) }
    });
    // With half-close off, hyper drops the request's future as soon as the client hangs up.
    hyper::server::conn::http1::Builder::new()
        .half_close(false)
        .preserve_header_case(true)
        .title_case_headers(true)
        .auto_date_header(false)
        .max_headers(MAX_HEADERS)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(guest), service)
        .with_upgrades()
        .await?;
    let socket = proxy.socket.lock().expect("no holder panics").take();
    if let Some(socket) = socket { socket.relay(&proxy.upstream).await } else { Ok(()) }
}

struct Proxy {
    upstream: Upstream,
    host: HostConnection,
    /// What the connection goes on as, after its last answer.
    socket: Mutex<Option<Socket>>,
}

/// A request that may go to the host.
struct Outgoing {
    head: Parts,
    brokered: Brokered,
    identity: Identity,
    /// Its path without the query or a session's id, for the recording.
    path: String,
    is_websocket: bool,
    flight: Flight,
}

impl Outgoing {
    fn headline(&self) -> String {
        format!("{} {}", self.head.method, self.path)
    }
}

fn forbidden(reason: impl ToString) -> Refusal {
    Refusal(StatusCode::FORBIDDEN, reason.to_string())
}

impl Proxy {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Answer, Refusal> {
        let ((mut head, body), upstream) = (request.into_parts(), &self.upstream);
        intake::check_head(upstream, &mut head).await?;
        let flight = upstream.route.traffic.flight(REQUEST_PATIENCE);
        flight.start_counting();
        let (request, brokered, _room) = intake::read(upstream, &head, body).await?;
        let (identity, is_websocket) =
            (Identity::of(upstream.port.port.get(), &head.headers, &request), request.shown.websocket);
        let path = format!("{:.500}", request.shown.path.split(['?', ';']).next().unwrap_or_default());
        let outgoing = Outgoing { head, brokered, identity, path, is_websocket, flight };

        let leave = if let Some(mut leave) = upstream.challenges.take(|waiting| *waiting == identity) {
            let why = "the same once more, after the host asked for a login".into();
            upstream
                .record(EventKind::GatewayRequest { request: outgoing.headline(), why })
                .await
                .map_err(forbidden)?;
            leave.ticket.last_answer = None;
            Some(leave)
        } else if let Some(challenge) = self.clear_way_for(&request, &outgoing).await {
            return Ok(challenge);
        } else {
            self.ask_session(request, &outgoing).await?
        };

        let (headline, outlasts_client) =
            (outgoing.headline(), leave.as_ref().is_some_and(|leave| leave.read_back.is_some()));
        let exchange =
            upstream.wire_gone.clone().run_until_cancelled_owned(self.clone().exchange(outgoing, leave));
        // What became of a posting is found out even if its client gives up.
        let answer =
            if outlasts_client { tokio::spawn(exchange).await.ok().flatten() } else { exchange.await };
        match answer.ok_or_else(|| forbidden("the session is ending"))? {
            Ok(answer) => Ok(answer),
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!("no answer from {}: {error}", upstream.route.host.egress.host);
                let _ = upstream
                    .reports
                    .send(Report::Event(EventKind::RequestFailed { request: headline, error: error.clone() }))
                    .await;
                Err(Refusal(StatusCode::BAD_GATEWAY, error))
            }
        }
    }

    async fn ask_session(&self, request: Decoded, outgoing: &Outgoing) -> Result<Option<Leave>, Refusal> {
        let ((ruling, mut rulings), reports) = (mpsc::unbounded_channel(), &self.upstream.reports);
        // hyper misses a hang-up while it has unread bytes, so the TCP stack reports one too.
        let client_gone = self.upstream.guest_closed.child_token();
        let _while_waiting = client_gone.clone().drop_guard();
        let inspection = Inspection {
            request,
            ruling,
            client_gone,
            flight: outgoing.flight.clone(),
            reports: reports.clone(),
        };
        let _ = reports.send(Report::Request(inspection.into())).await;
        loop {
            match rulings.recv().await.ok_or_else(|| forbidden("the session is ending"))? {
                Ruling::Refuse(reason) => return Err(forbidden(reason)),
                Ruling::Forward { ticket, read_back } => {
                    return Ok(ticket.map(|ticket| Leave::new(ticket, read_back)));
                }
                Ruling::ReadBack { ticket, read_back } => {
                    let answer =
                        own_requests::read_back(&self.host, &read_back, outgoing.brokered.headers.clone())
                            .await;
                    ticket.report(answer, None).await;
                }
            }
        }
    }

    /// The session hears of the answer before the guest does, and so before the guest can send anything else.
    async fn exchange(self: Arc<Self>, outgoing: Outgoing, leave: Option<Leave>) -> Result<Answer> {
        let (identity, flight) = (outgoing.identity, outgoing.flight.clone());
        let Some(leave) = leave else { return Ok(self.forward(outgoing, false).await?.answer) };
        let (headers, ticket, record) =
            (outgoing.brokered.headers.clone(), &leave.ticket, leave.read_back.as_deref());
        let spare = HostConnection::new(self.upstream.route.clone(), self.upstream.port);
        let give_up = async {
            tokio::time::sleep(ANSWER_LIMIT).await;
            self.conclude(&spare, ticket, record, &headers, None).await;
            std::future::pending().await
        };
        let passed = tokio::select! {
            passed = self.forward(outgoing, true) => passed,
            never = give_up => never,
        };
        let said = passed.as_ref().ok().map(|passed| (passed.answer.status().as_u16(), passed.plain.clone()));
        let is_challenged =
            passed.as_ref().is_ok_and(|passed| is_challenge(passed.answer.status(), passed.answer.headers()));
        // An answer that is still streaming keeps its connection busy.
        let is_streaming =
            passed.as_ref().is_ok_and(|passed| passed.answer.body().size_hint().exact().is_none());
        if is_challenged && leave.may_wait_for_repeat() {
            self.upstream.challenges.await_repeat(identity, leave, self.upstream.wire_gone.clone());
        } else {
            self.conclude(if is_streaming { &spare } else { &self.host }, ticket, record, &headers, said)
                .await;
        }
        drop(flight);
        Ok(passed?.answer)
    }

    async fn conclude(
        &self,
        host: &HostConnection,
        ticket: &Ticket,
        record: Option<&ReadBack>,
        headers: &HeaderMap,
        answer: HostAnswer,
    ) {
        let is_posted = match record {
            Some(record) => own_requests::find_outcome(&self.upstream, host, record, headers, &answer).await,
            None => None,
        };
        ticket.report(answer, is_posted).await;
    }

    async fn forward(&self, outgoing: Outgoing, has_ticket: bool) -> Result<Passed> {
        let Outgoing {
            mut head,
            brokered: Brokered { headers, body, exchange },
            identity,
            path,
            is_websocket,
            flight,
        } = outgoing;
        for name in exchange.secrets.clone() {
            self.upstream.record(EventKind::SecretPut { name }).await?;
        }
        head.headers = headers;
        let guest = head.extensions.remove::<OnUpgrade>().filter(|_| is_websocket);
        let answer = self.host.send(Request::from_parts(head, body.into()), !has_ticket).await;
        if answer.as_ref().map_or(true, |answer| [502, 503].contains(&answer.status().as_u16())) {
            self.upstream.route.traffic.note_failure();
        }
        let mut answer = answer?;
        if is_challenge(answer.status(), answer.headers()) {
            self.upstream.challenges.note(identity.address, answer.headers());
        }
        let host =
            (answer.status() == StatusCode::SWITCHING_PROTOCOLS).then(|| hyper::upgrade::on(&mut answer));
        ensure!(
            !answer.headers().contains_key("sec-websocket-extensions"),
            "the host packs a WebSocket's messages unasked"
        );
        let mut passed =
            answers::pass_on(&self.upstream, answer, exchange, has_ticket || host.is_some(), flight).await?;
        if let Some(host) = host {
            let guest = guest.context("the host switched to another protocol unasked")?;
            *self.socket.lock().expect("no holder panics") =
                Some(Socket { path, guest, host, hider: passed.hider.take() });
        }
        Ok(passed)
    }
}

fn is_challenge(status: StatusCode, headers: &HeaderMap) -> bool {
    status == StatusCode::UNAUTHORIZED && headers.contains_key(WWW_AUTHENTICATE)
}
