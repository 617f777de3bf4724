//! Checking a ledger, and a folder of recordings against it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use deskgate_api::{EventKind, LedgerEntry, LedgerFact, LedgerLink, Timestamp};

use super::line::{LABEL, read_line, split};
use crate::{Player, PublicKey, Verification};

#[derive(Debug, thiserror::Error)]
pub enum LedgerFault {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it holds no entry")]
    Empty,
    #[error("altered in line {0}, or a line before it was removed")]
    Altered(u64),
    #[error("line {0} is signed by an unknown key, whose id is {1}")]
    UnknownKey(u64, String),
    #[error("line {0} is signed by a key that had been retired")]
    RetiredKey(u64),
}

#[derive(Default)]
struct Listed {
    has_started: bool,
    last_hash: Option<String>,
    is_held: bool,
    /// Who deleted it, when and why.
    deletion: Option<String>,
}

/// A ledger whose every line has been checked.
pub struct Audit {
    pub opened: Timestamp,
    hashes: Vec<blake3::Hash>,
    sessions: BTreeMap<String, Listed>,
}

/// How a recording stands with the ledger.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "standing", content = "detail", rename_all = "snake_case")]
pub enum Standing {
    Whole,
    Interrupted,
    /// Its session had not ended.
    Open,
    /// A signed entry says so, and the text describes that entry.
    Deleted(String),
    OlderThanLedger,
    Missing,
    Wrong(String),
}

impl Standing {
    pub fn is_finding(&self) -> bool {
        matches!(self, Self::Missing | Self::Wrong(_))
    }
}

pub fn audit(ledger: impl Read, trusted: &[PublicKey]) -> Result<Audit, LedgerFault> {
    let (mut input, mut signers) = (BufReader::new(ledger), Vec::new());
    let mut audit = Audit { opened: Timestamp::UNIX_EPOCH, hashes: Vec::new(), sessions: BTreeMap::new() };
    while let Some(line) = read_line(&mut input)? {
        if line.is_empty() {
            continue;
        }
        let last = audit.head();
        let (seq, altered) = (last.seq + 1, || LedgerFault::Altered(last.seq + 1));
        let [json, id, signature] = split(&line).ok_or_else(altered)?;
        let [id, signature] = [id, signature].map(|digits| {
            hex::decode(digits)
                .ok()
                .filter(|_| !digits.iter().any(u8::is_ascii_uppercase))
                .ok_or_else(altered)
        });
        let id = id?;
        let key = trusted
            .iter()
            .find(|key| key.id() == *id)
            .ok_or_else(|| LedgerFault::UnknownKey(seq, hex::encode(id)))?;
        if !key.accepts(&[LABEL, json].concat(), &signature?) {
            return Err(altered());
        } else if signers.last() != Some(key) {
            if signers.contains(key) {
                return Err(LedgerFault::RetiredKey(seq));
            }
            signers.push(*key);
        }
        let entry: LedgerEntry = serde_json::from_slice(json).map_err(|_| altered())?;
        if (entry.seq, &entry.previous) != (seq, &last.blake3) {
            return Err(altered());
        } else if seq == 1 {
            audit.opened = entry.time;
        }
        audit.hashes.push(blake3::hash(&line));
        match entry.fact {
            LedgerFact::SessionStarted { session, .. } => {
                audit.sessions.entry(session).or_default().has_started = true
            }
            LedgerFact::HoldPlaced { session, .. } => {
                audit.sessions.entry(session).or_default().is_held = true
            }
            LedgerFact::HoldReleased { session, .. } => {
                audit.sessions.entry(session).or_default().is_held = false
            }
            LedgerFact::SessionClosed { session, last_hash, .. } => {
                _ = audit.sessions.entry(session).or_default().last_hash.get_or_insert(last_hash)
            }
            LedgerFact::RecordingDeleted { session, by, reason } => {
                audit.sessions.entry(session).or_default().deletion =
                    Some(format!("in entry {seq}, at {:.0}, by {by}: {reason}", entry.time))
            }
            _ => {}
        }
    }
    if audit.hashes.is_empty() { Err(LedgerFault::Empty) } else { Ok(audit) }
}

impl Audit {
    /// The last entry. Whoever keeps its hash can tell later whether the ledger was cut back.
    pub fn head(&self) -> LedgerLink {
        let blake3 = self.hashes.last().map(ToString::to_string).unwrap_or_default();
        LedgerLink { seq: self.hashes.len() as u64, blake3 }
    }

    pub fn includes(&self, hash: &str) -> bool {
        blake3::Hash::from_hex(hash.trim()).is_ok_and(|hash| self.hashes.contains(&hash))
    }

    /// Every session that the ledger lists or `folder` holds.
    pub fn compare(&self, folder: &Path, trusted: &[PublicKey]) -> io::Result<BTreeMap<String, Standing>> {
        let absent = |listed: &Listed| match &listed.deletion {
            Some(_) if listed.is_held => Standing::Wrong("it was deleted while on legal hold".into()),
            Some(deletion) => Standing::Deleted(deletion.clone()),
            None => Standing::Missing,
        };
        // A hold can be entered for another host's session.
        let own = self.sessions.iter().filter(|(_, listed)| {
            listed.has_started || listed.last_hash.is_some() || listed.deletion.is_some()
        });
        let mut all: BTreeMap<_, _> = own.map(|(id, listed)| (id.clone(), absent(listed))).collect();
        for file in std::fs::read_dir(folder)? {
            let path = file?.path();
            if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("dgrec")) {
                let session = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
                match File::open(&path) {
                    Ok(file) => {
                        _ = all.insert(
                            session.clone(),
                            self.standing(&path, &session, &Verification::of(file, trusted)),
                        )
                    }
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(all)
    }

    /// Whether the file at `path` is the recording that the ledger lists for `session`.
    pub fn standing(&self, path: &Path, session: &str, found: &Verification) -> Standing {
        let wrong = |why: &str| Standing::Wrong(why.to_owned());
        let (listed, player) = (self.sessions.get(session), Player::open(path).ok());
        let is_open = listed.is_some_and(|listed| listed.last_hash.is_none());
        if found.closed().is_none() && !(is_open && found.status() == "truncated") {
            return wrong(&found.to_string());
        }
        let Some(mut player) = player.filter(|player| player.session() == session) else {
            return wrong("it is another session's recording");
        };
        let link =
            match player.events().ok().and_then(|mut events| events.next()?.ok()).map(|event| event.kind) {
                Some(EventKind::SessionStarted { ledger, .. }) => ledger,
                _ => None,
            };
        let is_listed = |link: &LedgerLink| {
            self.hashes
                .get(link.seq.wrapping_sub(1) as usize)
                .is_some_and(|hash| hash.to_string() == link.blake3)
        };
        // A manager that dies just before a session's first entry leaves a recording with nothing in it.
        let is_old = player.version() == 1 && player.start() < self.opened;
        let listed =
            listed.filter(|listed| listed.has_started || (is_old && !is_open) || player.frame_count() == 0);
        match (listed.map(|listed| &listed.last_hash), link) {
            (_, Some(link)) if !is_listed(&link) => {
                wrong(&format!("it names the ledger's entry {}, which is gone or differs", link.seq))
            }
            (None, _) if is_old => Standing::OlderThanLedger,
            (None, _) => wrong("the ledger does not list it"),
            (Some(None), _) if found.closed().is_none() => Standing::Open,
            (Some(None), _) => wrong("it is closed, but the ledger lacks that entry"),
            (Some(Some(hash)), _) if *hash != found.last_hash.to_string() => {
                wrong("it is not the file that the ledger lists")
            }
            _ if found.result.is_ok() => Standing::Whole,
            _ => Standing::Interrupted,
        }
    }
}
