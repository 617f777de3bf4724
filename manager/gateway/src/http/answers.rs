//! From the host's answer to the guest's. It is passed on as it comes, unless its body has to be read.

use anyhow::Result;
use bytes::Bytes;
use deskgate_api::{EventKind, Problem};
use deskgate_gate::broker::{Exchange, Hider};
use deskgate_gate::wire::{self, MAX_BODY_BYTES, MAX_PARSED_BYTES};
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode, Version};

use super::headers;
use crate::Flight;
use crate::upstream::Upstream;

/// From this size on, a body is parsed off the runtime's threads.
pub const LARGE_BODY_BYTES: usize = 16 << 10;

type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub type Answer = Response<Body>;

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

/// Always an HTTP answer: clients send a request again when its connection just drops.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn into_answer(self) -> Answer {
        let Self(status, detail) = self;
        let problem = Problem {
            status: status.as_u16(),
            title: "Stopped by deskgate".to_owned(),
            detail,
            ..Problem::default()
        };
        let mut answer = Response::new(whole(serde_json::to_vec(&problem).unwrap_or_default().into()));
        *answer.status_mut() = status;
        answer
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        answer
    }
}

pub async fn compute<T: Send + 'static>(is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_heavy { tokio::task::spawn_blocking(work).await.expect("the work does not panic") } else { work() }
}

fn with_secrets_hidden(body: Incoming, hider: Hider) -> Body {
    let pieces = stream::unfold(Some((body, hider)), async |stream| {
        let (mut body, mut hider) = stream?;
        Some(match body.frame().await {
            Some(frame) => {
                let hidden = frame.map(|frame| hider.hide_more(&frame.into_data().unwrap_or_default()));
                (hidden.map(|bytes| Frame::data(bytes.into())), Some((body, hider)))
            }
            None => (Ok(Frame::data(hider.finish().into())), None),
        })
    });
    StreamBody::new(pieces).boxed_unsync()
}

pub struct Passed {
    pub answer: Answer,
    /// The unpacked body, if it was wanted and is neither long nor a stream of events.
    pub plain: Bytes,
    /// What hides secrets in a WebSocket's messages.
    pub hider: Option<Hider>,
}

pub async fn pass_on(
    upstream: &Upstream,
    answer: Response<Incoming>,
    exchange: Exchange,
    wants_body: bool,
    flight: Flight,
) -> Result<Passed> {
    let (mut head, body) = answer.into_parts();
    let (length, has_secrets) = (body.size_hint().exact(), exchange.concerns_answer());
    headers::prepare_answer(&mut head.headers, length.filter(|length| *length > 0));
    if head.version == Version::HTTP_09 {
        head.version = Version::HTTP_10;
    }
    let encoding = headers::text(&head.headers, header::CONTENT_ENCODING);
    let is_events =
        headers::text(&head.headers, header::CONTENT_TYPE).to_lowercase().starts_with("text/event-stream");
    let (is_packed, is_long) =
        (!["", "identity"].contains(&&*encoding), length > Some(MAX_PARSED_BYTES as u64));
    let is_read_whole = exchange.needs_body
        || (has_secrets && (is_packed || (length.is_some() && !is_long)))
        || (wants_body && !is_long && !is_events);
    let (mut held, stream) = match is_read_whole {
        true => (upstream.allowance.read_whole(body).await?, None),
        false => (upstream.allowance.hold(Vec::new())?, Some(body)),
    };

    let (route, is_heavy) = (upstream.route.clone(), is_packed || held.bytes.len() >= LARGE_BODY_BYTES);
    let (mut head, held, unpacked, taken) = compute(is_heavy, move || {
        let unpacked =
            wire::unpack(&encoding, &held.bytes, if has_secrets { MAX_BODY_BYTES } else { MAX_PARSED_BYTES });
        if !has_secrets {
            return Ok((
                head,
                held,
                unpacked.map_or(Some(Vec::new()), |found| found.map(|found| found.bytes)),
                None,
            ));
        }
        if let Some(unpacked) = unpacked.map_err(|why| anyhow::anyhow!("the broker cannot read {why}"))? {
            held.bytes = unpacked.bytes;
            headers::remove(&mut head.headers, |name| name == "content-encoding");
        }
        let taken = route.take_secrets(exchange, &mut head, &mut held.bytes)?;
        if length != Some(0) {
            headers::set_length(&mut head.headers, held.bytes.len());
        }
        anyhow::Ok((head, held, None, Some(taken)))
    })
    .await?;
    let (kept, hider) = taken.unzip();
    for name in kept.into_iter().flatten() {
        upstream.record(EventKind::CredentialKept { name }).await?;
    }

    let Some(stream) = stream else {
        let bytes = Bytes::from(upstream.allowance.resize(held)?);
        let plain = match unpacked {
            Some(unpacked) => upstream.allowance.hold(unpacked).map(Bytes::from).unwrap_or_default(),
            None => Some(bytes.clone()).filter(|bytes| bytes.len() <= MAX_PARSED_BYTES).unwrap_or_default(),
        };
        return Ok(Passed { answer: Response::from_parts(head, whole(bytes)), plain, hider });
    };
    headers::remove(&mut head.headers, |name| name == "content-length" && has_secrets);
    // A screenshot waits for an answer's end, which a stream of events does not have.
    let flight = (!is_events).then_some(flight);
    let body =
        if let Some(hider) = hider { with_secrets_hidden(stream, hider) } else { stream.boxed_unsync() };
    let body = body.map_frame(move |frame| {
        let _until_the_body_ends = &flight;
        frame
    });
    Ok(Passed { answer: Response::from_parts(head, body.boxed_unsync()), plain: Bytes::new(), hider: None })
}
