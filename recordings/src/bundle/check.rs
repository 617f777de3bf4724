//! Checking a bundle, with no network and no key to its recordings.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::Path;

use deskgate_api::{Timestamp, visible};
use jiff::SignedDuration;

use super::contents::{CONTENTS, Contents, LEDGERS, RECORDINGS};
use super::source::Source;
use crate::ledger::{Audit, Standing, audit_excerpt};
use crate::timestamps::{Authorities, MAX_STAMP_BYTES, imprint_of};
use crate::{PublicKey, Verification, signed_text};

/// What unpacking and reading leave in a folder.
const STRAY_ENDINGS: [&str; 4] = [".key", ".DS_Store", "Thumbs.db", "desktop.ini"];

#[derive(Default, serde::Serialize)]
pub struct Checked {
    /// What was seen, in sentences.
    pub facts: Vec<String>,
    /// The bundle is whole only if there are none.
    pub findings: Vec<String>,
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.facts.iter().try_for_each(|fact| writeln!(f, "{}", visible(fact)))?;
        self.findings.iter().try_for_each(|finding| writeln!(f, "WRONG: {}", visible(finding)))?;
        match self.findings.len() {
            0 => write!(f, "The bundle is whole and untouched."),
            count => write!(f, "The bundle is NOT proven. Findings: {count}"),
        }
    }
}

struct Checker<'a> {
    source: Source,
    contents: Contents,
    keys: Vec<PublicKey>,
    authorities: Option<&'a Authorities>,
    found: Checked,
}

/// One `trusted` key is enough if it signed the bundle, since that vouches for the keys inside.
pub fn check(path: &Path, trusted: &[PublicKey], authorities: Option<&Authorities>) -> io::Result<Checked> {
    let mut source = Source::new(path)?;
    let ((contents, text), mut found) = (source.contents()?, Checked::default());
    let keys: Vec<_> = contents.keys.iter().filter_map(|key| PublicKey::from_digits(key)).collect();
    let signer = signed_text::signer(&text, &keys).unwrap_or(Err("not signed"));
    let signer = signer.map_err(|fault| io::Error::other(format!("{CONTENTS} is {fault}")))?;
    let scope = &contents.scope;
    let profiles = scope.profiles.as_ref().map(|names| format!(", profiles {}", names.join(", ")));
    found.facts.push(format!(
        "A bundle for {:.0} to {:.0}, team {}{}, signed by {signer}",
        scope.since,
        scope.until,
        scope.team,
        profiles.unwrap_or_default()
    ));
    if !trusted.contains(&signer) {
        found.findings.push("it is signed by a key that you did not give. Get that key from its owner, and give it with --key".into());
    }
    found.facts.extend(contents.discrepancies.iter().map(|words| format!("Its report says: {words}")));

    let left_out = contents.left_out.iter();
    found.findings.extend(left_out.map(|session| {
        format!("session {session}: it has ended, but is left out, since no ledger here closes it")
    }));

    let mut checker = Checker { source, contents, keys, authorities, found };
    checker.check_files();
    let ledgers = checker.check_ledgers();
    checker.check_recordings(&ledgers);
    Ok(checker.found)
}

/// When the authority saw this very copy of a ledger, if it did.
fn time_of_copy(source: &mut Source, name: &str, authorities: &Authorities) -> Option<Timestamp> {
    let stamp = source.read(&format!("{}.tsr", name.strip_suffix(".txt")?), MAX_STAMP_BYTES as u64).ok()?;
    let imprint = source.open(name).and_then(imprint_of).ok()?;
    Some(authorities.check(&stamp, &imprint).ok()?.time)
}

impl Checker<'_> {
    /// Afterwards, the contents list only the files that are sound.
    fn check_files(&mut self) {
        let Self { source, contents, found, .. } = self;
        let is_expected = |name: &&String| {
            *name == CONTENTS
                || contents.files.contains_key(*name)
                || STRAY_ENDINGS.iter().any(|end| name.ends_with(end))
        };
        let added = source.names.iter().filter(|name| !is_expected(name));
        found.findings.extend(added.map(|name| format!("{name} was added")));
        contents.files.retain(|name, listed| {
            let hash =
                source.open(name).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
            match hash {
                Ok(hash) if hash.to_string() == *listed => return true,
                Ok(_) => found.findings.push(format!("{name} was altered")),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    found.findings.push(error.to_string())
                }
                Err(error) => found.findings.push(format!("{name} was altered or cannot be read: {error}")),
            }
            false
        });
    }

    fn check_ledgers(&mut self) -> Vec<Audit> {
        let Self { source, contents, keys, authorities, found } = self;
        let (mut ledgers, scope) = (Vec::new(), &contents.scope);
        for name in contents.files.keys().filter(|name| name.starts_with(LEDGERS) && name.ends_with(".txt")) {
            let audit = match source.open(name).map_err(Into::into).and_then(|file| audit_excerpt(file, keys))
            {
                Ok(audit) => ledgers.push_mut(audit),
                Err(fault) => {
                    found.findings.push(format!("{name}: {fault}"));
                    continue;
                }
            };
            let head = audit.head();
            found.facts.push(format!("{name}: {} entries, untouched. Its head is {}", head.seq, head.blake3));
            match (audit.withheld, &authorities) {
                (0, None) => {}
                (0, Some(authorities)) => {
                    let copied = time_of_copy(source, name, authorities);
                    match audit.check_times(authorities, scope.since..scope.until, copied) {
                        Ok(words) => found.facts.push(format!("{name}: {words}")),
                        Err(why) => found.findings.push(format!("{name}: {why}")),
                    }
                }
                (count, _) => found.facts.push(format!(
                    "{name}: {count} entries of other teams or profiles are withheld, so only the whole ledger can show that no session is left out and no entry is backdated"
                )),
            }
        }
        ledgers
    }

    fn check_recordings(&mut self, ledgers: &[Audit]) {
        let Self { source, contents, keys, authorities, found } = self;
        let mut standings: BTreeMap<_, _> =
            ledgers.iter().flat_map(|audit| audit.expected(&contents.scope)).collect();
        let (mut stamped, mut longest) = (0, SignedDuration::ZERO);
        for name in contents.files.keys() {
            let Some(session) = name.strip_prefix(RECORDINGS).and_then(|name| name.strip_suffix(".dgrec"))
            else {
                continue;
            };
            let Ok(verification) = source.open(name).map(|file| Verification::of(file, keys)) else {
                continue;
            };
            let ledger = ledgers.iter().find(|audit| audit.start_of(session).is_some()).or(ledgers.first());
            let standing = ledger.map(|audit| audit.standing(session, &verification));
            standings.insert(
                session.to_owned(),
                standing.unwrap_or(Standing::Wrong("there is no ledger for it".into())),
            );
            if let Some(authorities) = authorities {
                let stamp = source.read(&format!("{RECORDINGS}{session}.tsr"), MAX_STAMP_BYTES as u64).ok();
                let recording = source.open(name).map_err(|error| error.to_string());
                let checked = recording
                    .and_then(|file| authorities.check_recording(file, stamp.as_deref(), &verification));
                // A recording made today must not pass for a session that the ledger dates earlier.
                let started = ledger.and_then(|audit| audit.start_of(session));
                match checked.and_then(|(stamp, delay)| {
                    started.map_or(Ok(delay), |started| authorities.delay(started, stamp.time).map(|_| delay))
                }) {
                    Ok(delay) => (stamped, longest) = (stamped + 1, longest.max(delay)),
                    Err(why) => found.findings.push(format!("session {session}: {why}")),
                }
            }
        }
        for (session, standing) in &mut standings {
            if *standing == Standing::Missing {
                *standing =
                    ledgers.iter().find_map(|audit| audit.deletion_of(session)).unwrap_or(Standing::Missing);
            }
            match standing {
                Standing::Deleted(how) => found.facts.push(format!("session {session}: deleted {how}")),
                Standing::Open => {
                    found.facts.push(format!("session {session}: it had not ended, and is left out"))
                }
                Standing::Missing => {
                    found.findings.push(format!("session {session}: its recording is missing"))
                }
                Standing::Wrong(why) => found.findings.push(format!("session {session}: {why}")),
                _ => {}
            }
        }
        let count = |wanted: Standing| standings.values().filter(|standing| **standing == wanted).count();
        let [whole, interrupted, older] =
            [Standing::Whole, Standing::Interrupted, Standing::OlderThanLedger].map(count);
        found.facts.push(format!(
            "Recordings: {whole} whole, {interrupted} interrupted, {older} older than the ledger"
        ));
        found.facts.push(match authorities {
            Some(_) => {
                format!("Timestamps: {stamped} good, each within {longest:#} of its recording's start")
            }
            None => {
                "Timestamps were not checked, so all times are the host's own word. Give --authority for that"
                    .into()
            }
        });
    }
}
