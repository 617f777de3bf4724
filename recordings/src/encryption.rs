//! Each recording has a key of its own, which its header holds for some `age` recipients. The hash
//! chain runs over the encrypted bytes, so verifying needs no key.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::age_keys::Recipient;

const KEY_PREFIX: &str = "DESKGATE-RECORDING-KEY-";

/// Opens one recording, and no other.
#[derive(Clone, PartialEq, Eq)]
pub struct ContentKey([u8; 32]);

/// What the header says of the content key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub key_id: String,
    /// Their short names.
    pub recipients: Vec<String>,
    /// For each of them, an `age` file with the key's line, in base64.
    pub keys: Vec<String>,
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(io::Error::other)
}

impl ContentKey {
    pub(crate) fn new(recipients: &[Recipient]) -> io::Result<(Self, Envelope)> {
        let key = Self(random()?);
        let wrap =
            |recipient: &Recipient| Ok(BASE64_STANDARD.encode(recipient.encrypt(key.to_line().as_bytes())?));
        let envelope = Envelope {
            key_id: key.id(),
            recipients: recipients.iter().map(Recipient::short_name).collect(),
            keys: recipients.iter().map(wrap).collect::<io::Result<_>>()?,
        };
        Ok((key, envelope))
    }

    /// As a key file holds it.
    pub fn to_line(&self) -> String {
        format!("{KEY_PREFIX}{}\n", hex::encode_upper(self.0))
    }

    pub(crate) fn from_line(line: &str) -> Option<Self> {
        hex::decode(line.strip_prefix(KEY_PREFIX)?).ok()?.try_into().ok().map(Self)
    }

    /// The header names its key by this, so a signed recording can be read in one way only.
    pub(crate) fn id(&self) -> String {
        blake3::keyed_hash(&self.0, b"deskgate recording key id").to_string()
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(
            UnboundKey::new(&CHACHA20_POLY1305, &self.0).expect("the key has the cipher's length"),
        )
    }

    /// The nonce is random, since recovery writes a second record at the offset of one that was cut off.
    pub(crate) fn encrypt(&self, mut payload: Vec<u8>) -> io::Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>()?;
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut payload)
            .map_err(|_| io::Error::other("a record is too large to encrypt"))?;
        payload.extend(nonce);
        Ok(payload)
    }

    pub(crate) fn decrypt(&self, mut payload: Vec<u8>) -> Result<Vec<u8>, Error> {
        let opened = payload.split_last_chunk_mut::<NONCE_LEN>().and_then(|(sealed, nonce)| {
            self.cipher().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()
        });
        let length = opened.ok_or_else(|| Error::damaged("a record does not decrypt"))?.len();
        payload.truncate(length);
        Ok(payload)
    }
}
