//! The file's framing: a preamble, then records that each end in the chain's hash so far.

use std::io::{self, Read};

use deskgate_api::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;

const MAGIC: &[u8; 8] = b"DGREC\r\n\x1a";
const VERSION: u32 = 1;
pub const PREAMBLE_BYTES: u64 = 12;
const HEAD_BYTES: usize = 13;
pub const MAX_PAYLOAD_BYTES: usize = 256 << 20;

pub mod kind {
    pub const HEADER: u8 = 1;
    pub const EVENT: u8 = 2;
    pub const FRAME: u8 = 3;
    pub const SEAL: u8 = 4;
    /// Closes a recording whose writer was cut off.
    pub const RECOVERY: u8 = 5;
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub session: String,
}

pub fn preamble() -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat()
}

pub fn read_preamble(input: &mut impl Read) -> Result<(), Error> {
    let mut bytes = Vec::new();
    input.take(PREAMBLE_BYTES).read_to_end(&mut bytes)?;
    let version = bytes.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes);
    match version {
        Some(VERSION) => Ok(()),
        Some(0) | None => Err(Error::NotARecording),
        Some(newer) => Err(Error::NewerVersion(newer)),
    }
}

/// What a seal or a recovery signs: which it is, the chain before it, and its own time.
pub fn sealed_message(kind: u8, chain: &blake3::Hash, time_us: i64) -> Vec<u8> {
    let label = if kind == kind::SEAL { "deskgate recording seal" } else { "deskgate recording recovery" };
    [label.as_bytes(), chain.as_bytes(), &time_us.to_le_bytes()].concat()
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
    /// The file stops inside a record.
    Cut,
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
        (HEAD_BYTES + self.payload.len() + blake3::OUT_LEN) as u64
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
        let Ok([l0, l1, l2, l3, kind, time @ ..]) = <[u8; HEAD_BYTES]>::try_from(head.as_slice()) else {
            return Ok(if head.is_empty() { Next::End } else { Next::Cut });
        };
        let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
        if length > MAX_PAYLOAD_BYTES {
            return Err(Error::damaged(format!("a record claims {length} bytes")));
        }
        let payload = read_up_to(input, length)?;
        let Ok(hash) = blake3::Hash::from_slice(&read_up_to(input, blake3::OUT_LEN)?) else {
            return Ok(Next::Cut);
        };
        // A file that is still being written can grow between the two reads.
        if payload.len() < length {
            return Ok(Next::Cut);
        }
        Ok(Next::Record(Self { kind, time_us: i64::from_le_bytes(time), payload }, hash))
    }
}

/// Allocates for the bytes that are there, not for the number claimed.
fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
