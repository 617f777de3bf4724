//! Appending to a recording.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use deskgate_api::{Event, EventKind, Timestamp};

use crate::format::{self, Header, Next, Record, kind};
use crate::tiles::Encoder;
use crate::{Error, Frame, SigningKey};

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

enum Reopened {
    /// Not even its header is whole.
    Empty,
    Open(Box<Writer>),
    Closed,
}

impl Writer {
    fn new(file: File) -> Self {
        Self {
            file,
            chain: blake3::hash(&format::preamble()),
            time: Timestamp::UNIX_EPOCH,
            events: 0,
            frames: 0,
            last_frame: Arc::default(),
            encoder: Encoder::default(),
        }
    }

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

        let mut writer = Self::new(file);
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

    pub fn seal(self, key: &SigningKey) -> io::Result<()> {
        self.close(kind::SEAL, key)
    }

    /// Closes a recording that nobody writes any more as interrupted, unless it is closed. A record
    /// that was cut off moves to a `.cut` file: it was never synced, so nothing was done on it.
    pub fn recover(path: &Path, session: &str, reason: &str, key: &SigningKey) -> Result<(), Error> {
        let mut writer = match Self::reopen(path) {
            Ok(Reopened::Closed) => return Ok(()),
            Ok(Reopened::Open(writer)) => *writer,
            Ok(Reopened::Empty) => std::fs::remove_file(path).and_then(|()| Self::create(path, session))?,
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => Self::create(path, session)?,
            Err(error) => return Err(error),
        };
        writer.event(EventKind::SessionEnded { reason: reason.to_owned() })?;
        Ok(writer.close(kind::RECOVERY, key)?)
    }

    fn reopen(path: &Path) -> Result<Reopened, Error> {
        let file = File::options().read(true).append(true).open(path)?;
        if file.metadata()?.len() < format::PREAMBLE_BYTES {
            return Ok(Reopened::Empty);
        }
        let (mut input, mut writer) = (BufReader::new(file.try_clone()?), Self::new(file));
        format::read_preamble(&mut input)?;
        let mut length = format::PREAMBLE_BYTES;
        while let Next::Record(record, hash) = Record::read(&mut input)? {
            if record.chained(&writer.chain) != hash {
                return Err(Error::damaged(format!("altered at byte {length}, so it is not signed")));
            } else if [kind::SEAL, kind::RECOVERY].contains(&record.kind) {
                return Ok(Reopened::Closed);
            }
            (writer.chain, writer.time) = (hash, record.time()?);
            writer.events += u64::from(record.kind == kind::EVENT);
            length += record.stored_bytes();
        }
        // A damaged length also looks like a cut, and would take whole records with it.
        if writer.file.metadata()?.len() > length {
            let mut tail = File::open(path)?;
            tail.seek(SeekFrom::Start(length))?;
            io::copy(
                &mut tail,
                &mut File::options().append(true).create(true).open(path.with_extension("cut"))?,
            )?;
            writer.file.set_len(length)?;
        }
        Ok(if length == format::PREAMBLE_BYTES { Reopened::Empty } else { Reopened::Open(writer.into()) })
    }

    fn close(mut self, kind: u8, key: &SigningKey) -> io::Result<()> {
        self.advance_time();
        let signature = key.sign(&format::sealed_message(kind, &self.chain, self.time.as_microsecond()));
        self.append(kind, [key.public().id().as_slice(), &signature].concat())?;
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
