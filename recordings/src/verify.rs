//! Proving that a recording is whole and untouched.

use std::io::{BufReader, Read};

use deskgate_api::{EventKind, LedgerLink, Timestamp};

use crate::format::{self, ENCRYPTED_VERSION, FRAMING_BYTES, Head, Header, Next, Record, SIGNED_BYTES, kind};
use crate::{Error, PublicKey, events};

#[derive(Debug, PartialEq, Eq)]
pub struct Verified {
    pub session: String,
    pub events: u64,
    pub frames: u64,
    pub key: PublicKey,
}

/// A record, counted from 1, and the byte where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Place {
    pub record: u64,
    pub offset: u64,
}

/// The last good signature. Everything before it is untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Checkpoint {
    pub record: u64,
    pub events: u64,
    pub frames: u64,
    pub time: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Unreadable(#[from] Error),
    #[error("altered in record {record}, which starts at byte {offset}")]
    Altered { record: u64, offset: u64 },
    /// The hashes were made again, so only a signature shows it.
    #[error("altered in record {record}, which starts at byte {offset}, or in one since the last checkpoint")]
    Rewritten { record: u64, offset: u64 },
    #[error("truncated, or still being written: no seal after record {record} (byte {offset})")]
    Unsealed { record: u64, offset: u64 },
    #[error("interrupted: its {} events and {} frames are untouched since the manager closed it, but its end may be missing", .0.events, .0.frames)]
    Interrupted(Box<Verified>),
    #[error("signed by an unknown key, whose id is {0}")]
    UnknownKey(String),
}

/// What a recording says of itself at its start. Only a signature after it proves that.
#[derive(Debug, Default)]
pub struct Opening {
    pub version: u32,
    pub session: String,
    pub time: Timestamp,
    pub ledger: Option<LedgerLink>,
}

/// All that a verifier has to say.
#[derive(Debug)]
pub struct Verification {
    pub result: Result<Verified, Fault>,
    /// The record that it stopped at.
    pub place: Place,
    pub checkpoint: Option<Checkpoint>,
    /// The last record's hash, by which the ledger names a closed recording.
    pub last_hash: blake3::Hash,
    pub opening: Opening,
    pub has_frames: bool,
}

/// Accepts a recording only if one of the `trusted` keys sealed exactly these bytes.
pub fn verify(input: impl Read, trusted: &[PublicKey]) -> Result<Verified, Fault> {
    Verification::of(input, trusted).result
}

impl Verification {
    pub fn of(input: impl Read, trusted: &[PublicKey]) -> Self {
        let (result, place) = (Err(Error::NotARecording.into()), Place { record: 0, offset: 0 });
        let mut found = Self {
            result,
            place,
            checkpoint: None,
            last_hash: [0; 32].into(),
            opening: Opening::default(),
            has_frames: false,
        };
        found.result = found.walk(&mut BufReader::new(input), trusted);
        found
    }

    /// `whole`, `interrupted`, `truncated`, `altered`, `unknown_key` or `unreadable`.
    pub fn status(&self) -> &'static str {
        match &self.result {
            Ok(_) => "whole",
            Err(Fault::Interrupted(_)) => "interrupted",
            Err(Fault::Unsealed { .. }) => "truncated",
            Err(Fault::Altered { .. } | Fault::Rewritten { .. }) => "altered",
            Err(Fault::UnknownKey(_)) => "unknown_key",
            Err(Fault::Unreadable(_)) => "unreadable",
        }
    }

    /// If it is closed and untouched, whether whole or interrupted.
    pub fn closed(&self) -> Option<&Verified> {
        match &self.result {
            Ok(verified) => Some(verified),
            Err(Fault::Interrupted(verified)) => Some(verified),
            Err(_) => None,
        }
    }

    fn walk(&mut self, input: &mut impl Read, trusted: &[PublicKey]) -> Result<Verified, Fault> {
        self.opening.version = format::read_preamble(input)?;
        self.last_hash = blake3::hash(&format::preamble(self.opening.version));
        self.place = Place { record: 1, offset: format::PREAMBLE_BYTES };
        let (mut events, mut frames) = (0, 0);
        loop {
            let (Place { record: number, offset }, chain) = (self.place, self.last_hash);
            let altered = Fault::Altered { record: number, offset };
            let record = match Record::read(input) {
                Ok(Next::Record(record, hash)) if record.chained(&chain) == hash => {
                    self.last_hash = hash;
                    record
                }
                Ok(Next::Record(..)) | Err(Error::Damaged(_)) => return Err(altered),
                // The file has its end, so this record's length is wrong, or bytes are missing from it.
                Ok(Next::Cut(rest)) if ends_in_seal(&rest) => return Err(altered),
                Ok(Next::End | Next::Cut(_)) => return Err(Fault::Unsealed { record: number - 1, offset }),
                Err(error) => return Err(error.into()),
            };
            let next = Place { record: number + 1, offset: offset + record.stored_bytes() };
            events += u64::from(kind::is_event(record.kind));
            frames += u64::from(kind::is_frame(record.kind));
            self.has_frames = frames > 0;
            if (record.kind == kind::HEADER) != (number == 1) {
                return Err(altered);
            } else if record.kind == kind::HEADER {
                let header: Header = serde_json::from_slice(&record.payload).map_err(|_| altered)?;
                (self.opening.session, self.opening.time) =
                    (header.session, record.time().unwrap_or(Timestamp::MIN));
            } else if record.kind == kind::LEDGER_LINK {
                self.opening.ledger = serde_json::from_slice(&record.payload).ok();
            } else if kind::is_event(record.kind) && events == 1 && self.opening.version < ENCRYPTED_VERSION {
                if let Some(EventKind::SessionStarted { ledger, .. }) =
                    events::first(record.kind, &record.payload).map(|event| event.kind)
                {
                    self.opening.ledger = ledger.map(|link| *link);
                }
            } else if record.kind == kind::CHECKPOINT || kind::is_closing(record.kind) {
                let (id, signature) = record.payload.split_first_chunk::<32>().ok_or(altered)?;
                let key = trusted.iter().find(|key| key.id() == *id);
                let key = *key.ok_or_else(|| Fault::UnknownKey(hex::encode(id)))?;
                if !key.accepts(&format::signed_message(record.kind, &chain, record.time_us), signature) {
                    return Err(Fault::Rewritten { record: number, offset });
                }
                self.checkpoint = Some(Checkpoint { record: number, events, frames, time: record.time()? });
                if kind::is_closing(record.kind) {
                    if input.read(&mut [0]).map_err(Error::Io)? > 0 {
                        self.place = next;
                        return Err(Fault::Altered { record: next.record, offset: next.offset });
                    }
                    let verified = Verified { session: self.opening.session.clone(), events, frames, key };
                    return if record.kind == kind::SEAL {
                        Ok(verified)
                    } else {
                        Err(Fault::Interrupted(verified.into()))
                    };
                }
            }
            self.place = next;
        }
    }
}

fn ends_in_seal(bytes: &[u8]) -> bool {
    let last =
        bytes.last_chunk::<{ FRAMING_BYTES as usize + SIGNED_BYTES }>().and_then(|last| last.first_chunk());
    last.is_some_and(|head| Head::parse(*head).is_ok_and(|head| head.is_closing()))
}

/// One line for a person.
impl std::fmt::Display for Verification {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Place { record, offset } = self.place;
        match &self.result {
            Ok(Verified { session, events, frames, key }) => {
                let session = deskgate_api::visible(session);
                return write!(
                    f,
                    "whole and untouched: session {session}, {events} events, {frames} frames, signed by {key}"
                );
            }
            Err(fault @ (Fault::Unreadable(_) | Fault::Interrupted(_))) => return write!(f, "{fault}"),
            Err(fault @ Fault::UnknownKey(_)) => write!(f, "{fault}, in record {record} (byte {offset})")?,
            Err(fault) => write!(f, "{fault}")?,
        }
        match self.checkpoint {
            Some(Checkpoint { record, events, frames, time }) => {
                write!(
                    f,
                    "; signed and untouched up to record {record}, at {time:.0}: {events} events and {frames} frames"
                )
            }
            None => write!(f, "; no part of it is proven"),
        }
    }
}
