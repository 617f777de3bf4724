//! The broker's part in an HTTP exchange.

use anyhow::{Context, Result};
use deskgate_gate::broker::{Exchange, Hider, Message};
use deskgate_gate::wire::{Decoded, Packing};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::response;

use super::headers;
use crate::Route;

fn message_of(headers: &HeaderMap, body: Vec<u8>) -> Message {
    Message {
        headers: headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect(),
        body,
    }
}

/// The error quotes nothing, since a value may be a secret.
pub fn headers_of(message: &Message) -> Result<HeaderMap> {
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
    /// `packed` is the body as the guest sent it, if that had a content encoding.
    pub(super) fn put_secrets(
        &self,
        port: u16,
        headers: &HeaderMap,
        request: &Decoded,
        packed: Option<Vec<u8>>,
    ) -> Result<Brokered> {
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
            headers::remove(&mut headers, |name| name == "range");
        }
        let packed = packed.filter(|_| request.packing == Packing::Packed && message.body == request.body);
        headers::remove(&mut headers, |name| {
            name == "content-encoding" && packed.is_none() && request.packing != Packing::AsSent
        });
        let body = packed.unwrap_or(message.body);
        headers::prepare_request(&mut headers, body.len(), request.shown.websocket);
        Ok(Brokered { headers, body, exchange })
    }

    /// Gives the names of the credentials that were kept, and what hides secrets in the rest of a stream.
    pub(super) fn take_secrets(
        &self,
        exchange: Exchange,
        head: &mut response::Parts,
        body: &mut Vec<u8>,
    ) -> Result<(Vec<String>, Hider)> {
        let mut answer = message_of(&head.headers, std::mem::take(body));
        let taken = self.broker.lock().expect("no holder panics").take(
            exchange,
            head.status.is_success(),
            &mut answer,
        );
        let (kept, hider) = taken.map_err(anyhow::Error::msg)?;
        // The status line's own words could quote a secret too.
        if let Some(words) = head.extensions.remove::<ReasonPhrase>() {
            head.extensions.insert(ReasonPhrase::try_from(hider.hide(words.as_bytes()))?);
        }
        (head.headers, *body) = (headers_of(&answer)?, answer.body);
        Ok((kept, hider))
    }
}
