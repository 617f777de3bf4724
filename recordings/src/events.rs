//! A recording's events, one at a time.

use deskgate_api::Event;

use crate::Error;
use crate::format::{FRAMING_BYTES, PREAMBLE_BYTES, kind};
use crate::pieces::{Piece, Unpacker};
use crate::records::{Located, Records};

/// How many times its record's size an event may be, so that a small file cannot fill the memory.
const MAX_EXPANSION: usize = 16;

pub fn may_be_packed(plain_bytes: usize, payload_bytes: usize) -> bool {
    plain_bytes <= MAX_EXPANSION * (payload_bytes + FRAMING_BYTES as usize)
}

/// Goes on after a damaged event.
pub struct Events<'a> {
    records: &'a mut Records,
    next: u64,
    unpacker: Unpacker,
    /// The last record that the unpacker took whole.
    last_piece: Option<u64>,
}

impl<'a> Events<'a> {
    pub(crate) fn new(records: &'a mut Records) -> Result<Self, Error> {
        Ok(Self { records, next: PREAMBLE_BYTES, unpacker: Unpacker::new()?, last_piece: None })
    }

    /// The event as it was written, with any keys that this release does not know.
    pub fn next_json(&mut self) -> Option<Result<Vec<u8>, Error>> {
        let found = self.records.find(std::mem::replace(&mut self.next, u64::MAX), kind::is_event);
        Some(found.transpose()?.and_then(|record| {
            self.next = record.end();
            self.read(record)
        }))
    }

    fn read(&mut self, record: Located) -> Result<Vec<u8>, Error> {
        let payload = self.records.payload(record)?;
        if record.head.kind == kind::EVENT {
            return Ok(payload);
        }
        let (previous, piece) = (self.last_piece.take(), Piece::parse(&payload)?);
        if !may_be_packed(piece.plain_bytes, payload.len()) {
            return Err(Error::damaged(format!("an event claims {} bytes", piece.plain_bytes)));
        } else if piece.distance != 0 && previous != Some(record.offset.wrapping_sub(piece.distance)) {
            return Err(Error::damaged("an event follows one that is damaged"));
        }
        self.unpacker.unpack(&piece).inspect(|_| self.last_piece = Some(record.offset))
    }
}

impl Iterator for Events<'_> {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_json()?.and_then(|json| serde_json::from_slice(&json).map_err(Error::damaged)))
    }
}

/// The event in a recording's first record of either kind, which needs no earlier one.
pub fn first(kind: u8, payload: &[u8]) -> Option<Event> {
    match kind {
        kind::EVENT => serde_json::from_slice(payload).ok(),
        _ => serde_json::from_slice(&Unpacker::new().ok()?.unpack(&Piece::parse(payload).ok()?).ok()?).ok(),
    }
}
