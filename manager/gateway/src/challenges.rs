//! Logins by challenge. A host that answers 401 has done nothing, so the client may send the very same
//! request again on the leave that the first had.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::wire::Decoded;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, WWW_AUTHENTICATE};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Ticket;

const REPEAT_PATIENCE: Duration = Duration::from_secs(15);
/// With the wait for the last answer, this stays within the time for which the record is locked.
const LOGIN_LIMIT: Duration = Duration::from_secs(60);
const MAX_CHALLENGES: u8 = 4;
const MAX_KNOWN_ADDRESSES: usize = 1000;

/// A request's port, method and path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address(blake3::Hash);

/// All that the gate and the reviewer knew of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub address: Address,
    content: blake3::Hash,
}

impl Identity {
    pub fn of(port: u16, headers: &HeaderMap, Decoded { shown, doubt, unread, .. }: &Decoded) -> Self {
        let address = blake3::hash(format!("{:?}", (port, &shown.method, &shown.path)).as_bytes());

        let content = format!(
            "{:?}",
            (&shown.body_blake3, headers.get(CONTENT_TYPE), shown.websocket, &shown.action, doubt, unread)
        );
        Self { address: Address(address), content: blake3::hash(content.as_bytes()) }
    }
}

/// The session's leave to send a request whose answer it wants to hear of.
pub struct Leave {
    pub ticket: Ticket,
    pub read_back: Option<Box<ReadBack>>,
    given: Instant,
    challenges: u8,
}

impl Leave {
    pub fn new(ticket: Ticket, read_back: Option<Box<ReadBack>>) -> Self {
        Self { ticket, read_back, given: Instant::now(), challenges: 0 }
    }

    pub fn may_wait_for_repeat(&self) -> bool {
        self.challenges < MAX_CHALLENGES && self.given.elapsed() < LOGIN_LIMIT
    }
}

#[derive(Default)]
pub struct Challenges {
    waiting: Mutex<Vec<(Identity, Instant, Leave)>>,
    /// Where the host has asked for NTLM or Negotiate.
    protected: Mutex<HashSet<Address>>,
}

impl Challenges {
    pub fn awaits_any(&self) -> bool {
        !self.waiting.lock().expect("no holder panics").is_empty()
    }

    /// If no repeat comes, the ticket reports the challenge as the answer.
    pub fn await_repeat(
        self: &Arc<Self>,
        identity: Identity,
        mut leave: Leave,
        wire_gone: CancellationToken,
    ) {
        let (own, deadline) =
            (self.clone(), (Instant::now() + REPEAT_PATIENCE).min(leave.given + LOGIN_LIMIT));
        (leave.ticket.last_answer, leave.challenges) =
            (Some((401, Default::default())), leave.challenges + 1);
        self.waiting.lock().expect("no holder panics").push((identity, deadline, leave));
        tokio::spawn(async move {
            wire_gone.run_until_cancelled(tokio::time::sleep_until(deadline)).await;
            own.waiting.lock().expect("no holder panics").retain(|(_, until, _)| *until > deadline);
        });
    }

    /// The first waiting leave whose request is wanted.
    pub fn take(&self, is_wanted: impl Fn(&Identity) -> bool) -> Option<Leave> {
        let mut waiting = self.waiting.lock().expect("no holder panics");
        let index = waiting.iter().position(|(identity, ..)| is_wanted(identity))?;
        Some(waiting.remove(index).2)
    }

    pub fn note(&self, address: Address, challenge: &HeaderMap) {
        let mut protected = self.protected.lock().expect("no holder panics");
        if asks_for_ntlm(challenge) && protected.len() < MAX_KNOWN_ADDRESSES {
            protected.insert(address);
        }
    }

    pub fn is_protected(&self, address: Address) -> bool {
        self.protected.lock().expect("no holder panics").contains(&address)
    }
}

pub fn asks_for(wanted: &str, challenge: &HeaderMap) -> bool {
    let offers = challenge.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let mut schemes =
        offers.flat_map(|offer| offer.split(',')).filter_map(|offer| offer.split_whitespace().next());
    schemes.any(|scheme| scheme.eq_ignore_ascii_case(wanted))
}

pub fn asks_for_ntlm(challenge: &HeaderMap) -> bool {
    asks_for("ntlm", challenge) || asks_for("negotiate", challenge)
}

/// Whether it has NTLM's first message, bare or inside Negotiate. That message proves nothing.
pub fn opens_ntlm(request: &HeaderMap) -> bool {
    const FIRST_MESSAGE: &[u8; 12] = b"NTLMSSP\0\x01\0\0\0";
    let given = request.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = given.filter(|(scheme, _)| ["ntlm", "negotiate"].contains(&&*scheme.to_lowercase()));
    let token = token.and_then(|(_, token)| BASE64_STANDARD.decode(token).ok());
    // A Kerberos ticket, which would prove something, is much longer.
    token.is_some_and(|token| token.len() < 256 && token.array_windows().any(|bytes| bytes == FIRST_MESSAGE))
}
