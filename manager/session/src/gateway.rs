//! What a session needs from the gateway that its guest's wire ends in.

use bytes::Bytes;
use deskgate_api::EventKind;
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::sql::{News, Order};
use deskgate_gate::wire::Decoded;

/// The gateway's number for something that waits in it. None is used twice in a session.
pub type Ticket = u64;

/// A status and a body, or `None` if no answer came in time.
pub type HostAnswer = Option<(u16, Bytes)>;

pub trait Gateway: Send {
    /// `None` once the wire is gone and every connection is accounted for. Safe to cancel.
    fn next(&mut self) -> impl Future<Output = Option<Traffic>> + Send;

    fn rule(&mut self, ticket: Ticket, ruling: Ruling);

    fn order(&mut self, order: Order);

    fn has_client_gone(&self, ticket: Ticket) -> bool;

    /// While the wire is cut, nothing from the guest goes on to the host.
    fn set_cut(&mut self, is_cut: bool);
}

pub enum Traffic {
    /// Something that has happened.
    Event(EventKind),
    /// Something that happens once it is recorded and ruled on.
    Intent(Ticket, EventKind),
    Request(Ticket, Box<Decoded>),
    /// What the host said when the request's record was read back.
    ReadBack(Ticket, HostAnswer),
    /// The host's answer and, if the record was then read back, whether it is posted.
    Answer(Ticket, HostAnswer, Option<bool>),
    /// The client of a held request has hung up.
    ClientGone(Ticket),
    SentTooMuch,
    Database(News),
}

#[derive(Debug)]
pub enum Ruling {
    /// With `reports_answer`, exactly one [`Traffic::Answer`] follows.
    Forward {
        reports_answer: bool,
        is_long_poll: bool,
        /// How to find out afterwards whether it has posted.
        read_back: Option<Box<ReadBack>>,
    },
    /// A [`Traffic::ReadBack`] follows, and then another ruling.
    ReadBack(Box<ReadBack>),
    /// It waits for a reviewer, and another ruling follows.
    Hold,
    Refuse(String),
}
