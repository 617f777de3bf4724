//! Checking a ledger, and a folder of recordings against it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{LedgerEntry, LedgerFact, LedgerLink, Timestamp};

use super::line::{LABEL, WITHHELD, read_line, split};
use super::sessions::{Listed, Scope, Sessions};
use crate::timestamps::{self, Authorities};
use crate::{PublicKey, Verification};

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

/// A ledger whose every line has been checked.
#[derive(Default)]
pub struct Audit {
    pub opened: Timestamp,
    /// How many entries an excerpt leaves out.
    pub withheld: u64,
    /// Each entry's time and hash, by its number.
    entries: BTreeMap<u64, (Timestamp, blake3::Hash)>,
    head: LedgerLink,
    /// By their entries' numbers: each head that was timestamped, and the authority's answer in base64.
    stamps: BTreeMap<u64, (LedgerLink, String)>,
    sessions: Sessions,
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
    read(ledger, trusted, false)
}

/// The same for a ledger of which lines may be withheld.
pub(crate) fn audit_excerpt(ledger: impl Read, trusted: &[PublicKey]) -> Result<Audit, LedgerFault> {
    read(ledger, trusted, true)
}

fn read(ledger: impl Read, trusted: &[PublicKey], is_excerpt: bool) -> Result<Audit, LedgerFault> {
    let (mut input, mut signers, mut audit) = (BufReader::new(ledger), Vec::new(), Audit::default());
    while let Some(line) = read_line(&mut input)? {
        if line.is_empty() {
            continue;
        }
        let last = audit.head();
        let (seq, altered) = (last.seq + 1, || LedgerFault::Altered(last.seq + 1));
        let [json, id, signature] = split(&line).ok_or_else(altered)?;
        if is_excerpt && json == WITHHELD.as_bytes() {
            let count = String::from_utf8_lossy(id).parse().map(NonZeroU32::get).map_err(|_| altered())?;
            audit.withheld += u64::from(count);
            audit.head = LedgerLink {
                seq: last.seq + u64::from(count),
                blake3: String::from_utf8_lossy(signature).into(),
            };
            continue;
        }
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
        audit.entries.insert(seq, (entry.time, blake3::hash(&line)));
        audit.head = LedgerLink { seq, blake3: blake3::hash(&line).to_string() };
        match entry.fact {
            LedgerFact::Timestamped { head, stamp } => _ = audit.stamps.insert(seq, (head, stamp)),
            _ => audit.sessions.note(entry),
        }
    }
    if audit.entries.is_empty() { Err(LedgerFault::Empty) } else { Ok(audit) }
}

impl Listed {
    /// How it stands if there is no recording.
    fn absence(&self) -> Standing {
        match &self.deletion {
            Some(_) if self.is_held => Standing::Wrong("it was deleted while on legal hold".into()),
            Some(deletion) => Standing::Deleted(deletion.clone()),
            None => Standing::Missing,
        }
    }
}

impl Audit {
    /// The last entry. Whoever keeps its hash can tell later whether the ledger was cut back.
    pub fn head(&self) -> LedgerLink {
        self.head.clone()
    }

    pub fn includes(&self, hash: &str) -> bool {
        blake3::Hash::from_hex(hash.trim())
            .is_ok_and(|hash| self.entries.values().any(|(_, own)| *own == hash))
    }

    fn has(&self, link: &LedgerLink) -> bool {
        self.entries.get(&link.seq).is_some_and(|(_, hash)| hash.to_string() == link.blake3)
    }

    pub(crate) fn start_of(&self, session: &str) -> Option<Timestamp> {
        self.sessions.0.get(session)?.started
    }

    /// The host that deletes a recording need not be the one that made it.
    pub(crate) fn deletion_of(&self, session: &str) -> Option<Standing> {
        self.sessions.0.get(session).filter(|listed| listed.deletion.is_some()).map(Listed::absence)
    }

    /// The sessions within `scope`, each as it stands if its recording is not at hand.
    pub(crate) fn expected(&self, scope: &Scope) -> impl Iterator<Item = (String, Standing)> {
        let within = self.sessions.0.iter().filter(|(_, listed)| listed.is_within(scope));
        within.map(|(id, listed)| match listed.absence() {
            Standing::Missing if listed.last_hash.is_none() => (id.clone(), Standing::Open),
            absence => (id.clone(), absence),
        })
    }

    /// Holds each entry of the `period` against the first timestamp that covers it. Gives a sentence either way.
    /// `copied` is the time of a stamp on the whole file.
    pub fn check_times(
        &self,
        authorities: &Authorities,
        period: Range<Timestamp>,
        copied: Option<Timestamp>,
    ) -> Result<String, String> {
        if !self.entries.values().any(|(time, _)| period.contains(time)) {
            return Ok("it has no entry in that period".into());
        }
        let mut stamped = BTreeMap::from_iter(copied.map(|time| (self.head.seq, time)));
        for (head, stamp) in self.stamps.values().filter(|(head, _)| self.has(head)) {
            let imprint =
                timestamps::imprint_of(head.blake3.as_bytes()).map_err(|error| error.to_string())?;
            let stamp =
                BASE64_STANDARD.decode(stamp).ok().and_then(|der| authorities.check(&der, &imprint).ok());
            stamped.extend(stamp.map(|stamp| (head.seq, stamp.time)));
        }
        let (last, time) = stamped.last_key_value().ok_or("it has no timestamp by that authority")?;
        let mut shown_by = Timestamp::now();
        for (seq, (claims, _)) in self.entries.iter().rev() {
            shown_by = stamped.get(seq).map_or(shown_by, |time| shown_by.min(*time));
            // A stamp's own entry is covered only once something else happens.
            if period.contains(claims) && !self.stamps.contains_key(seq) {
                authorities.delay(*claims, shown_by).map_err(|late| format!("entry {seq}: {late}"))?;
            }
        }
        Ok(format!("its first {last} entries were timestamped by {time:.0}, each in time"))
    }

    /// Every session that the ledger lists or `folder` holds.
    pub fn compare(&self, folder: &Path, trusted: &[PublicKey]) -> io::Result<BTreeMap<String, Standing>> {
        // A hold can be entered for another host's session.
        let own = self.sessions.0.iter().filter(|(_, listed)| {
            listed.started.is_some() || listed.last_hash.is_some() || listed.deletion.is_some()
        });
        let mut all: BTreeMap<_, _> = own.map(|(id, listed)| (id.clone(), listed.absence())).collect();
        for file in std::fs::read_dir(folder)? {
            let path = file?.path();
            if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("dgrec")) {
                let session = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
                match File::open(&path) {
                    Ok(file) => {
                        _ = all.insert(
                            session.clone(),
                            self.standing(&session, &Verification::of(file, trusted)),
                        )
                    }
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(all)
    }

    /// Whether what was `found` is the recording that the ledger lists for `session`.
    pub fn standing(&self, session: &str, found: &Verification) -> Standing {
        let wrong = |why: &str| Standing::Wrong(why.to_owned());
        let (listed, opening) = (self.sessions.0.get(session), &found.opening);
        let is_open = listed.is_some_and(|listed| listed.last_hash.is_none());
        if found.closed().is_none() && !(is_open && found.status() == "truncated") {
            return wrong(&found.to_string());
        } else if opening.session != session {
            return wrong("it is another session's recording");
        }
        // A manager that dies just before a session's first entry leaves a recording with nothing in it.
        let is_old = opening.version == 1 && opening.time < self.opened;
        let listed =
            listed.filter(|listed| listed.started.is_some() || (is_old && !is_open) || !found.has_frames);
        match (listed.map(|listed| &listed.last_hash), &opening.ledger) {
            (_, Some(link)) if !self.has(link) => {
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
