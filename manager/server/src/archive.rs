//! This host's recordings and its ledger.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use deskgate_api::{LedgerEntry, LedgerFact, LedgerLink};
use deskgate_recordings::ledger::{self, Ledger};
use deskgate_recordings::{Recipient, SigningKey, Verification, Writer, timestamps, trusted_keys};
use deskgate_reports::period::approvals_to_keep;
use deskgate_vm::Image;
use tokio::sync::broadcast;

use crate::home::{Home, create_private_folder};
use crate::profiles::Profiles;

/// A reader who keeps asking, as a poll does, is entered once in this time.
const SAME_READING: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Archive {
    folder: PathBuf,
    pub(crate) ledger: Ledger,
    /// Who can open new recordings, besides this installation.
    pub(crate) recipients: Vec<Recipient>,
    /// Tells of each recording that has been closed.
    pub(crate) closings: broadcast::Sender<String>,
    readings: Arc<Mutex<HashMap<[String; 3], Instant>>>,
}

impl Archive {
    pub fn open(home: &Home) -> Result<Self> {
        let folder = home.private_folder("recordings")?;
        create_private_folder(folder.join("open"))?;
        let (ledger, closings) = (home.ledger()?, broadcast::Sender::new(1000));
        ledger.signing_key()?;
        ledger.recording_recipient()?;
        Ok(Self { folder, ledger, recipients: Vec::new(), closings, readings: Arc::default() })
    }

    pub fn create_recording(&self, session: &str) -> std::io::Result<Writer> {
        let own = self.ledger.recording_recipient().map_err(std::io::Error::other)?;
        Writer::create(&self.path(session), session, &[&[own], &self.recipients[..]].concat())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, session: &str) -> PathBuf {
        self.folder.join(format!("{session}.dgrec"))
    }

    /// The ids of the sessions that have a recording here.
    pub fn sessions(&self) -> Result<Vec<String>> {
        let names =
            fs::read_dir(&self.folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter_map(|name| Some(name.strip_suffix(".dgrec")?.to_owned())).collect())
    }

    /// This file exists until the recording is closed, and is locked while its writer lives.
    pub fn marker(&self, session: &str) -> PathBuf {
        self.folder.join(format!("open/{session}.dgrec"))
    }

    pub fn signing_key(&self) -> Result<SigningKey> {
        Ok(self.ledger.signing_key()?)
    }

    /// Runs `work` off the async threads.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let archive = self.clone();
        tokio::task::spawn_blocking(move || work(&archive)).await?
    }

    /// Appends to the ledger. The entry is on disk when this returns.
    pub async fn enter(&self, fact: LedgerFact) -> Result<LedgerLink> {
        self.with(|archive| Ok(archive.ledger.append(fact)?)).await
    }

    /// Enters who reads a recording. Call it before anything of the recording is handed out.
    pub async fn enter_reading(&self, session: &str, by: &str, how: &str) -> Result<()> {
        let reading = [session, by, how].map(str::to_owned);
        let is_repeated = {
            let mut readings = self.readings.lock().expect("no holder panics");
            readings.retain(|_, entered| entered.elapsed() < SAME_READING);
            readings.contains_key(&reading)
        };
        if !is_repeated {
            let [session, by, how] = reading.clone();
            self.enter(LedgerFact::RecordingRead { session, by, how }).await?;
            self.readings.lock().expect("no holder panics").insert(reading, Instant::now());
        }
        Ok(())
    }

    pub fn entries_of(&self, session: &str) -> Result<Vec<LedgerEntry>> {
        let mut entries = ledger::entries(self.ledger.path(), session)?;
        entries.retain(|entry| entry.fact.session() == Some(session));
        Ok(entries)
    }

    /// Enters each profile in `folder` that differs from its last entry, and each that is gone.
    pub fn enter_profiles(&self, folder: &Path, profiles: &Profiles) -> Result<()> {
        let (folder, mut known) = (folder.display().to_string(), BTreeMap::new());
        for entry in ledger::entries(self.ledger.path(), "profile_changed")? {
            if let LedgerFact::ProfileChanged { folder: its, name, blake3 } = entry.fact
                && its == folder
            {
                known.insert(name, blake3);
            }
        }
        let mut now: BTreeMap<_, _> = known.keys().map(|name| (name.clone(), None)).collect();
        now.extend(profiles.iter().map(|(name, profile)| (name.clone(), Some(profile.blake3()))));
        for (name, blake3) in now.into_iter().filter(|(name, hash)| known.get(name) != Some(hash)) {
            self.ledger.append(LedgerFact::ProfileChanged { folder: folder.clone(), name, blake3 })?;
        }
        Ok(())
    }

    /// Enters each image that differs from its last entry.
    pub fn enter_images(&self, images: &[Image]) -> Result<()> {
        let mut known = HashMap::new();
        for entry in ledger::entries(self.ledger.path(), "image_changed")? {
            if let LedgerFact::ImageChanged { name, digest } = entry.fact {
                known.insert(name, digest);
            }
        }
        for Image { name, digest, .. } in
            images.iter().filter(|image| known.get(&image.name) != Some(&image.digest))
        {
            self.ledger.append(LedgerFact::ImageChanged { name: name.clone(), digest: digest.clone() })?;
        }
        Ok(())
    }

    /// Enters a recording that has just been sealed or recovered.
    pub fn enter_closing(&self, session: &str) -> Result<()> {
        self.ledger.append(ledger::closing_of(&self.path(session), session)?)?;
        remove(&self.marker(session)).map(|()| _ = self.closings.send(session.to_owned()))
    }

    /// Closes a recording that its writer could not seal, as interrupted.
    pub fn recover(&self, session: &str, reason: &str) -> Result<()> {
        let path = self.path(session);
        // Whatever lies there now must not get a signature of its own.
        if self.is_entered_as_closed(session)? {
            return remove(&self.marker(session));
        }
        match Writer::recover(&path, session, reason, &self.signing_key()?) {
            Ok(()) => self.enter_closing(session),
            Err(deskgate_recordings::Error::Io(error)) => Err(error).context(path.display().to_string()),
            Err(damage) => {
                tracing::error!("{} is left as it is: {damage}", path.display());
                remove(&self.marker(session))
            }
        }
    }

    fn is_entered_as_closed(&self, session: &str) -> Result<bool> {
        Ok(self
            .entries_of(session)?
            .iter()
            .any(|entry| matches!(entry.fact, LedgerFact::SessionClosed { .. })))
    }

    /// Closes the recordings of every manager on this home that has died, whatever its database.
    pub fn recover_abandoned(&self, reason: &str) -> Result<()> {
        for path in fs::read_dir(self.folder.join("open"))?.flatten().map(|entry| entry.path()) {
            if let Ok(marker) = File::open(&path)
                && marker.try_lock().is_ok()
                && path.exists()
            {
                self.recover(&path.file_stem().unwrap_or_default().to_string_lossy(), reason)?;
            }
        }
        Ok(())
    }

    /// The signed entry comes first. Finishing a deletion that was cut short does not enter it again.
    pub fn delete(
        &self,
        deskgate_store::Deletion { session, by, reason }: deskgate_store::Deletion,
        readable_copy: &Path,
    ) -> Result<()> {
        let path = self.path(&session);
        let is_deletion = |entry: &LedgerEntry| matches!(entry.fact, LedgerFact::RecordingDeleted { .. });
        if path.exists() || !self.entries_of(&session)?.iter().any(is_deletion) {
            for approval in approvals_to_keep(readable_copy, &trusted_keys(&[])?).unwrap_or_default() {
                self.ledger.append(approval)?;
            }
            self.ledger.append(LedgerFact::RecordingDeleted { session, by, reason })?;
        }
        [path.with_extension("cut"), timestamps::file_of(&path), path]
            .iter()
            .try_for_each(|file| remove(file))
    }
}

/// Checks a recording against `keys`, or against this installation's keys if none is given.
pub fn verify_recording(path: &Path, keys: &[String]) -> Result<Verification> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Verification::of(file, &trusted_keys(keys)?))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(error).context(path.display().to_string())
        }
        _ => Ok(()),
    }
}
