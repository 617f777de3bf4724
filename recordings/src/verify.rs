//! Proving that a recording is whole and untouched.

use std::io::{BufReader, Read};

use crate::format::{self, Header, Next, Record, kind};
use crate::{Error, PublicKey};

#[derive(Debug, PartialEq, Eq)]
pub struct Verified {
    pub session: String,
    pub events: u64,
    pub frames: u64,
    pub key: PublicKey,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Unreadable(#[from] Error),
    #[error("altered in record {record}, which starts at byte {offset}")]
    Altered { record: u64, offset: u64 },
    #[error("no seal after record {record} (byte {offset}): it was cut short, or is still being written")]
    Unsealed { record: u64, offset: u64 },
    #[error("interrupted: its {} events and {} frames are untouched since the manager closed it, but its end may be missing", .0.events, .0.frames)]
    Interrupted(Box<Verified>),
    #[error("signed by an unknown key, whose id is {0}")]
    UnknownKey(String),
}

/// Accepts a recording only if one of the `trusted` keys sealed exactly these bytes.
pub fn verify(input: impl Read, trusted: &[PublicKey]) -> Result<Verified, Fault> {
    let mut input = BufReader::new(input);
    format::read_preamble(&mut input)?;
    let mut chain = blake3::hash(&format::preamble());
    let (mut index, mut offset) = (0, format::PREAMBLE_BYTES);
    let (mut session, mut events, mut frames) = (String::new(), 0, 0);
    loop {
        let altered = Fault::Altered { record: index + 1, offset };
        let (record, hash) = match Record::read(&mut input) {
            Ok(Next::Record(record, hash)) if record.chained(&chain) == hash => (record, hash),
            Ok(Next::Record(..)) | Err(Error::Damaged(_)) => return Err(altered),
            Ok(Next::End | Next::Cut) => return Err(Fault::Unsealed { record: index, offset }),
            Err(error) => return Err(error.into()),
        };
        index += 1;
        offset += record.stored_bytes();
        match record.kind {
            kind::HEADER => {
                session = serde_json::from_slice::<Header>(&record.payload).map_err(|_| altered)?.session
            }
            kind::EVENT => events += 1,
            kind::FRAME => frames += 1,
            kind::SEAL | kind::RECOVERY => {
                let Some((id, signature)) = record.payload.split_first_chunk::<32>() else {
                    return Err(altered);
                };
                let key = *trusted
                    .iter()
                    .find(|key| key.id() == *id)
                    .ok_or_else(|| Fault::UnknownKey(hex::encode(id)))?;
                if !key.accepts(&format::sealed_message(record.kind, &chain, record.time_us), signature) {
                    return Err(altered);
                }
                if input.read(&mut [0]).map_err(Error::Io)? > 0 {
                    return Err(Fault::Altered { record: index + 1, offset });
                }
                let verified = Verified { session, events, frames, key };
                return if record.kind == kind::SEAL {
                    Ok(verified)
                } else {
                    Err(Fault::Interrupted(verified.into()))
                };
            }
            _ => {}
        }
        chain = hash;
    }
}
