//! The file's framing: a preamble, then records that each end in the chain's hash so far.

use std::io::{self, Read};

use deskgate_api::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::encryption::Envelope;

const MAGIC: &[u8; 8] = b"DGREC\r\n\x1a";
pub const PLAIN_VERSION: u32 = 2;
pub const ENCRYPTED_VERSION: u32 = 3;
pub const PREAMBLE_BYTES: u64 = 12;
pub const HEAD_BYTES: usize = 13;
/// What a record takes besides its payload.
pub const FRAMING_BYTES: u64 = (HEAD_BYTES + blake3::OUT_LEN) as u64;
/// A key's id and a signature.
pub const SIGNED_BYTES: usize = 96;
pub const MAX_PAYLOAD_BYTES: usize = 256 << 20;

pub mod kind {
    pub const HEADER: u8 = 1;
    pub const EVENT: u8 = 2;
    pub const FRAME_V1: u8 = 3;
    pub const SEAL: u8 = 4;
    /// Closes a recording whose writer was cut off.
    pub const RECOVERY: u8 = 5;
    pub const CHECKPOINT: u8 = 6;
    pub const PACKED_EVENT: u8 = 7;
    pub const TILES: u8 = 8;
    pub const FRAME: u8 = 9;
    /// A frame that places every tile.
    pub const KEY_FRAME: u8 = 10;
    pub const INDEX: u8 = 11;
    /// The source document, or one of its pages.
    pub const DOCUMENT: u8 = 12;
    /// The session's entry in the ledger, for a verifier that cannot read the events.
    pub const LEDGER_LINK: u8 = 13;

    /// Whether version 3 encrypts its payload.
    pub fn is_content(kind: u8) -> bool {
        is_event(kind) || [TILES, DOCUMENT].contains(&kind)
    }

    pub fn is_event(kind: u8) -> bool {
        [EVENT, PACKED_EVENT].contains(&kind)
    }

    pub fn is_frame(kind: u8) -> bool {
        [FRAME_V1, FRAME, KEY_FRAME].contains(&kind)
    }

    pub fn is_closing(kind: u8) -> bool {
        [SEAL, RECOVERY].contains(&kind)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub session: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Envelope>,
}

pub fn preamble(version: u32) -> Vec<u8> {
    [MAGIC.as_slice(), &version.to_le_bytes()].concat()
}

/// Whether the input starts as a recording does, even one of a newer format.
pub fn is_recording(mut input: impl Read) -> bool {
    matches!(read_preamble(&mut input), Ok(_) | Err(Error::NewerVersion(_)))
}

/// Gives the version.
pub fn read_preamble(input: &mut impl Read) -> Result<u32, Error> {
    let bytes = read_up_to(input, PREAMBLE_BYTES as usize)?;
    match bytes.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes) {
        Some(version @ 1..=ENCRYPTED_VERSION) => Ok(version),
        Some(0) | None => Err(Error::NotARecording),
        Some(newer) => Err(Error::NewerVersion(newer)),
    }
}

/// What a signed record signs: which kind it is, the chain before it, and its own time.
pub fn signed_message(kind: u8, chain: &blake3::Hash, time_us: i64) -> Vec<u8> {
    let label = match kind {
        kind::SEAL => "deskgate recording seal",
        kind::RECOVERY => "deskgate recording recovery",
        _ => "deskgate recording checkpoint",
    };
    [label.as_bytes(), chain.as_bytes(), &time_us.to_le_bytes()].concat()
}

/// The start of a record.
#[derive(Clone, Copy)]
pub struct Head {
    pub length: usize,
    pub kind: u8,
    pub time_us: i64,
}

impl Head {
    pub fn parse([l0, l1, l2, l3, kind, time @ ..]: [u8; HEAD_BYTES]) -> Result<Self, Error> {
        let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
        if length > MAX_PAYLOAD_BYTES {
            return Err(Error::damaged(format!("a record claims {length} bytes")));
        }
        Ok(Self { length, kind, time_us: i64::from_le_bytes(time) })
    }

    pub fn time(&self) -> Result<Timestamp, Error> {
        Timestamp::from_microsecond(self.time_us).map_err(Error::damaged)
    }

    pub fn is_closing(&self) -> bool {
        kind::is_closing(self.kind) && self.length == SIGNED_BYTES
    }
}

pub struct Record {
    pub kind: u8,
    pub time_us: i64,
    pub payload: Vec<u8>,
}

/// What [`Record::read`] found.
pub enum Next {
    /// A record and the hash that the file gives for it.
    Record(Record, blake3::Hash),
    End,
    /// The file stops inside a record, after these bytes of its payload and hash.
    Cut(Vec<u8>),
}

impl Record {
    fn head(&self) -> Vec<u8> {
        [(self.payload.len() as u32).to_le_bytes().as_slice(), &[self.kind], &self.time_us.to_le_bytes()]
            .concat()
    }

    pub fn time(&self) -> Result<Timestamp, Error> {
        Timestamp::from_microsecond(self.time_us).map_err(Error::damaged)
    }

    pub fn stored_bytes(&self) -> u64 {
        FRAMING_BYTES + self.payload.len() as u64
    }

    pub fn chained(&self, previous: &blake3::Hash) -> blake3::Hash {
        blake3::Hasher::new()
            .update(previous.as_bytes())
            .update(&self.head())
            .update(&self.payload)
            .finalize()
    }

    pub fn to_bytes(&self, hash: &blake3::Hash) -> Vec<u8> {
        [self.head().as_slice(), &self.payload, hash.as_bytes()].concat()
    }

    pub fn read(input: &mut impl Read) -> Result<Next, Error> {
        let head = read_up_to(input, HEAD_BYTES)?;
        let Ok(head) = head.as_slice().try_into() else {
            return Ok(if head.is_empty() { Next::End } else { Next::Cut(Vec::new()) });
        };
        let Head { length, kind, time_us } = Head::parse(head)?;
        let mut payload = read_up_to(input, length + blake3::OUT_LEN)?;
        let Some(Ok(hash)) = payload.get(length..).map(blake3::Hash::from_slice) else {
            return Ok(Next::Cut(payload));
        };
        payload.truncate(length);
        Ok(Next::Record(Self { kind, time_us, payload }, hash))
    }
}

/// Allocates for the bytes that are there, not for the number claimed.
fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
