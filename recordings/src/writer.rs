//! Appending to a recording.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use deskgate_api::{Event, EventKind, Timestamp};

use crate::format::{self, Header, Record, kind};
use crate::tiles::Encoder;
use crate::{Frame, SigningKey};

/// After an error the file may end inside a record, so write nothing more to it.
pub struct Writer {
    file: File,
    chain: blake3::Hash,
    time: Timestamp,
    events: u64,
    frames: u64,
    last_frame: Arc<Frame>,
    encoder: Encoder,
}

impl Writer {
    /// Never replaces an existing file.
    pub fn create(path: &Path, session: &str) -> io::Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.append(true).create_new(true).open(path)?;
        file.write_all(&format::preamble())?;
        // Syncing a file does not make its name durable.
        #[cfg(unix)]
        File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all()?;

        let mut writer = Self {
            file,
            chain: blake3::hash(&format::preamble()),
            time: Timestamp::UNIX_EPOCH,
            events: 0,
            frames: 0,
            last_frame: Arc::default(),
            encoder: Encoder::default(),
        };
        writer.advance_time();
        writer.append(kind::HEADER, serde_json::to_vec(&Header { session: session.to_owned() })?)?;
        Ok(writer)
    }

    pub fn event(&mut self, kind: EventKind) -> io::Result<()> {
        self.advance_time();
        self.events += 1;
        self.append(kind::EVENT, serde_json::to_vec(&Event { seq: self.events, time: self.time, kind })?)
    }

    /// Stores `frame` unless it equals the last one, and gives its number either way.
    pub fn frame(&mut self, frame: Arc<Frame>) -> io::Result<u64> {
        if let Some(update) = self.encoder.encode(&self.last_frame, &frame) {
            self.advance_time();
            self.append(kind::FRAME, update)?;
            self.last_frame = frame;
            self.frames += 1;
        }
        self.frames.checked_sub(1).ok_or_else(|| io::Error::other("an empty frame cannot be recorded"))
    }

    pub fn file_bytes(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Returns once everything written is on disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync_data()
    }

    pub fn seal(mut self, key: &SigningKey) -> io::Result<()> {
        self.advance_time();
        let signature = key.sign(&format::sealed_message(&self.chain, self.time.as_microsecond()));
        self.append(kind::SEAL, [key.public().id().as_slice(), &signature].concat())?;
        self.sync()
    }

    /// Time never runs backwards in a file, even when the host's clock does.
    fn advance_time(&mut self) {
        let now = Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or(self.time);
        self.time = self.time.max(now);
    }

    fn append(&mut self, kind: u8, payload: Vec<u8>) -> io::Result<()> {
        if payload.len() > format::MAX_PAYLOAD_BYTES {
            return Err(io::Error::other(format!("a record of {} bytes is too large", payload.len())));
        }
        let record = Record { kind, time_us: self.time.as_microsecond(), payload };
        self.chain = record.chained(&self.chain);
        self.file.write_all(&record.to_bytes(&self.chain))
    }
}
