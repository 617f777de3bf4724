//! Appending to a recording.

mod frames;
mod recovery;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use deskgate_api::{Event, EventKind, Timestamp};

use crate::age_keys::Recipient;
use crate::encryption::ContentKey;
use crate::events::may_be_packed;
use crate::format::{self, Header, Record, kind};
use crate::index::Index;
use crate::pieces::{Packer, STREAM_BYTES};
use crate::placements::Address;
use crate::{Frame, SigningKey};

/// What the next frame is compared with, so that no tile is stored twice.
#[derive(Default)]
struct WrittenFrames {
    last: Arc<Frame>,
    showing: Vec<Address>,
    addresses: HashMap<blake3::Hash, Address>,
    packer: Packer,
}

/// After an error the file may end inside a record, so write nothing more to it.
pub struct Writer {
    file: File,
    version: u32,
    key: Option<ContentKey>,
    length: u64,
    chain: blake3::Hash,
    time: Timestamp,
    is_signed: bool,
    events: u64,
    event_packer: Packer,
    frames: WrittenFrames,
    index: Index,
}

impl Writer {
    fn new(file: File, version: u32) -> Self {
        Self {
            file,
            version,
            key: None,
            length: format::PREAMBLE_BYTES,
            chain: blake3::hash(&format::preamble(version)),
            time: Timestamp::UNIX_EPOCH,
            is_signed: false,
            events: 0,
            event_packer: Packer::default(),
            frames: WrittenFrames::default(),
            index: Index::default(),
        }
    }

    /// Never replaces an existing file. Without `recipients` it is not encrypted.
    pub fn create(path: &Path, session: &str, recipients: &[Recipient]) -> io::Result<Self> {
        let (key, encryption) =
            (!recipients.is_empty()).then(|| ContentKey::new(recipients)).transpose()?.unzip();
        let version = if key.is_some() { format::ENCRYPTED_VERSION } else { format::PLAIN_VERSION };
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.append(true).create_new(true).open(path)?;
        file.write_all(&format::preamble(version))?;
        crate::durable::sync_folder_of(path)?;

        let mut writer = Self { key, ..Self::new(file, version) };
        writer.advance_to(Timestamp::now());
        writer
            .append(kind::HEADER, serde_json::to_vec(&Header { session: session.to_owned(), encryption })?)?;
        Ok(writer)
    }

    pub fn event(&mut self, kind: EventKind) -> io::Result<()> {
        self.advance_to(Timestamp::now());
        if let (EventKind::SessionStarted { ledger: Some(link), .. }, Some(_)) = (&kind, &self.key) {
            self.append(kind::LEDGER_LINK, serde_json::to_vec(link)?)?;
        }
        self.events += 1;
        let json = serde_json::to_vec(&Event { seq: self.events, time: self.time, kind })?;
        if self.version >= 2 && json.len() <= STREAM_BYTES {
            let payload = self.event_packer.pack(self.length, &json)?;
            if may_be_packed(json.len(), payload.len()) {
                return self.append(kind::PACKED_EVENT, payload);
            }
            self.event_packer = Packer::default();
        }
        self.append(kind::EVENT, json)
    }

    /// The source document, and then each of its pages as a PNG. A recording has one at most.
    pub fn document(&mut self, parts: &[Vec<u8>]) -> io::Result<()> {
        parts.iter().try_for_each(|part| self.append(kind::DOCUMENT, part.clone()))
    }

    pub fn file_bytes(&self) -> io::Result<u64> {
        Ok(self.length)
    }

    /// Returns once everything written is on disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Signs what has been written so far. False if that was signed already.
    pub fn checkpoint(&mut self, key: &SigningKey) -> io::Result<bool> {
        if self.is_signed { Ok(false) } else { self.sign(kind::CHECKPOINT, key).map(|()| true) }
    }

    pub fn seal(self, key: &SigningKey) -> io::Result<()> {
        self.close(kind::SEAL, key)
    }

    /// No later record gets an earlier time, even when the host's clock runs backwards.
    pub fn advance_to(&mut self, time: Timestamp) {
        self.time = self.time.max(Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(self.time));
    }

    fn close(mut self, kind: u8, key: &SigningKey) -> io::Result<()> {
        if self.version >= 2 {
            self.append(kind::INDEX, self.index.to_bytes())?;
        }
        self.sign(kind, key)?;
        self.sync()
    }

    fn sign(&mut self, kind: u8, key: &SigningKey) -> io::Result<()> {
        self.advance_to(Timestamp::now());
        let signature = key.sign(&format::signed_message(kind, &self.chain, self.time.as_microsecond()));
        self.append(kind, [key.public().id().as_slice(), &signature].concat())?;
        self.is_signed = true;
        Ok(())
    }

    fn append(&mut self, kind: u8, payload: Vec<u8>) -> io::Result<()> {
        let payload = match &self.key {
            Some(key) if kind::is_content(kind) => key.encrypt(payload)?,
            _ => payload,
        };
        if payload.len() > format::MAX_PAYLOAD_BYTES {
            return Err(io::Error::other(format!("a record of {} bytes is too large", payload.len())));
        }
        let record = Record { kind, time_us: self.time.as_microsecond(), payload };
        (self.chain, self.is_signed) = (record.chained(&self.chain), false);
        self.length += record.stored_bytes();
        self.file.write_all(&record.to_bytes(&self.chain))
    }
}
