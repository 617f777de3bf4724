//! A host's ledger: one signed line for each session and each change, so that what is missing shows.
//! `docs/recording-format.md` gives the lines.

mod check;
mod excerpt;
mod line;
mod sessions;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

pub(crate) use check::audit_excerpt;
pub use check::{Audit, LedgerFault, Standing, audit};
use deskgate_api::{LedgerEntry, LedgerFact, LedgerLink, Timestamp};
pub use excerpt::{MAINTENANCE_TEAM, write_excerpt};
pub use sessions::Scope;

use self::line::{LABEL, MAX_LINE_BYTES, read_line, split};
use crate::keyring::{Keyring, current_recipient};
use crate::{KeyError, PublicKey, Recipient, SigningKey};

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("cannot use the ledger {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error(transparent)]
    Key(#[from] KeyError),
}

/// The entries whose line holds `text`, unchecked.
pub fn entries(path: &Path, text: &str) -> Result<Vec<LedgerEntry>, LedgerError> {
    let read = || {
        let (mut input, mut found) = (BufReader::new(File::open(path)?), Vec::new());
        while let Some(line) = read_line(&mut input)? {
            if String::from_utf8_lossy(&line).contains(text) {
                found.extend(split(&line).and_then(|[json, ..]| serde_json::from_slice(json).ok()));
            }
        }
        Ok(found)
    };
    read().map_err(|error| LedgerError::File(path.to_owned(), error))
}

/// Any number of processes may append at once. Each entry is signed with the key of that moment.
#[derive(Clone)]
pub struct Ledger {
    path: PathBuf,
    keys: PathBuf,
    host: String,
}

impl Ledger {
    pub fn new(path: PathBuf, keys: PathBuf, host: String) -> Self {
        Self { path, keys, host }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The current key. It is read under the lock, so never halfway through a rotation.
    pub fn signing_key(&self) -> Result<SigningKey, LedgerError> {
        let _locked = self.lock()?;
        Ok(SigningKey::load_or_create(&self.keys)?)
    }

    /// The entry is on disk when this returns.
    pub fn append(&self, fact: LedgerFact) -> Result<LedgerLink, LedgerError> {
        let mut file = self.lock()?;
        let key = SigningKey::load_or_create(&self.keys)?;
        self.announce(&mut file, &key)
            .and_then(|last| self.write(&mut file, &key, &last, fact))
            .map_err(|error| self.failed(error))
    }

    /// Gives the new key.
    pub fn rotate_key(&self) -> Result<PublicKey, LedgerError> {
        let mut file = self.lock()?;
        let old = SigningKey::load_or_create(&self.keys)?;
        self.announce(&mut file, &old).map_err(|error| self.failed(error))?;
        let key = SigningKey::replace(&self.keys)?;
        self.announce(&mut file, &key).map(|_| key.public()).map_err(|error| self.failed(error))
    }

    /// What this host encrypts new recordings to. A backup takes the same lock, and so meets no half-written key.
    pub fn recording_recipient(&self) -> Result<Recipient, LedgerError> {
        let _locked = self.lock()?;
        Ok(current_recipient(&self.keys, false)?)
    }

    /// The earlier keys stay, for what was encrypted to them.
    pub fn rotate_recording_key(&self, by: String) -> Result<Recipient, LedgerError> {
        let recipient = self.lock().and_then(|_locked| Ok(current_recipient(&self.keys, true)?))?;
        self.append(LedgerFact::RecordingKeyRotated { recipient: recipient.short_name(), by })
            .map(|_| recipient)
    }

    /// Keeps the keys of `others` too, and gives all that this host now has.
    pub fn merge_recording_keys(&self, others: &Keyring) -> Result<Keyring, LedgerError> {
        let _locked = self.lock()?;
        others.keep_in(&self.keys)?;
        Ok(Keyring::of_folder(&self.keys)?)
    }

    /// The last entry, unless there is none, or it is the timestamp of the one before.
    pub fn unstamped_head(&self) -> Result<Option<LedgerLink>, LedgerError> {
        let line = self.last_line(&mut self.lock()?).map_err(|error| self.failed(error))?;
        let entry = split(&line).and_then(|[json, ..]| serde_json::from_slice::<LedgerEntry>(json).ok());
        let entry = entry.filter(
            |entry| !matches!(&entry.fact, LedgerFact::Timestamped { head, .. } if head.seq + 1 == entry.seq),
        );
        Ok(entry.map(|entry| LedgerLink { seq: entry.seq, blake3: blake3::hash(&line).to_string() }))
    }

    fn lock(&self) -> Result<File, LedgerError> {
        let file = File::options().read(true).append(true).create(true).open(&self.path);
        file.and_then(|file| file.lock().map(|()| file)).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> LedgerError {
        LedgerError::File(self.path.clone(), error)
    }

    /// Gives the last entry, after adding one for `key` if it has signed none yet.
    fn announce(&self, file: &mut File, key: &SigningKey) -> io::Result<LedgerLink> {
        let (mut last, line) = (LedgerLink::default(), self.last_line(file)?);
        if line.is_empty() {
            crate::durable::sync_folder_of(&self.path)?;
        } else {
            let damaged = || {
                io::Error::other(
                    "its last line is damaged; move the file aside and keep it, and a new one starts",
                )
            };
            let [json, signer, _] = split(&line).ok_or_else(damaged)?;
            let entry: LedgerEntry = serde_json::from_slice(json).map_err(|_| damaged())?;
            last = LedgerLink { seq: entry.seq, blake3: blake3::hash(&line).to_string() };
            if signer == hex::encode(key.public().id()).as_bytes() {
                return Ok(last);
            }
        }
        self.write(file, key, &last, LedgerFact::KeyInUse { public_key: key.public().to_string() })
    }

    /// Half a line was never synced, so nothing was done on it. It moves to a `.cut` file.
    fn last_line(&self, file: &mut File) -> io::Result<Vec<u8>> {
        let (start, mut tail) = (file.metadata()?.len().saturating_sub(2 * MAX_LINE_BYTES), Vec::new());
        file.seek(SeekFrom::Start(start))?;
        file.read_to_end(&mut tail)?;
        let after_newline =
            |bytes: &[u8]| bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let (lines, unfinished) = tail.split_at(after_newline(&tail));
        if unfinished.len() as u64 > MAX_LINE_BYTES {
            return Err(io::Error::other("it does not end in a line"));
        } else if !unfinished.is_empty() {
            File::options()
                .append(true)
                .create(true)
                .open(self.path.with_extension("cut"))?
                .write_all(unfinished)?;
            file.set_len(start + lines.len() as u64)?;
        }
        let lines = lines.trim_ascii_end();
        Ok(lines[after_newline(lines)..].to_vec())
    }

    fn write(
        &self,
        file: &mut File,
        key: &SigningKey,
        last: &LedgerLink,
        fact: LedgerFact,
    ) -> io::Result<LedgerLink> {
        let (seq, previous) = (last.seq + 1, last.blake3.clone());
        let json = serde_json::to_string(&LedgerEntry {
            seq,
            time: Timestamp::now(),
            host: self.host.clone(),
            previous,
            fact,
        })?;
        let signature = key.sign(&[LABEL, json.as_bytes()].concat());
        let line = format!("{json}\t{}\t{}", hex::encode(key.public().id()), hex::encode(signature));
        if line.len() as u64 >= MAX_LINE_BYTES - 1 {
            return Err(io::Error::other(format!("an entry is limited to {MAX_LINE_BYTES} bytes")));
        }
        file.write_all(format!("{line}\n").as_bytes()).and_then(|()| file.sync_data())?;
        Ok(LedgerLink { seq, blake3: blake3::hash(line.as_bytes()).to_string() })
    }
}

/// What the ledger says of a recording that has just been closed.
pub fn closing_of(recording: &Path, session: &str) -> io::Result<LedgerFact> {
    let (mut file, mut hash) = (File::open(recording)?, [0; blake3::OUT_LEN]);
    let bytes = file.seek(SeekFrom::End(-(hash.len() as i64)))? + hash.len() as u64;
    file.read_exact(&mut hash)?;
    Ok(LedgerFact::SessionClosed { session: session.to_owned(), bytes, last_hash: hex::encode(hash) })
}
