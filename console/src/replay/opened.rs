//! A recording that has been read and verified.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use deskgate_recordings::keyring::Keyring;
use deskgate_recordings::{Player, PublicKey, Recording, Verification};

pub struct OpenRecording {
    pub path: PathBuf,
    pub recording: Recording,
    pub verification: Arc<Verification>,
    /// Its session had not ended, so it lacks a seal.
    pub is_live: bool,
    /// A downloaded file is deleted when this is dropped.
    pub _download: Option<tempfile::TempPath>,
}

impl OpenRecording {
    pub fn new(path: PathBuf, keyring: &Keyring, trusted: &[PublicKey]) -> Result<Self> {
        let read = || Recording::load(Player::new(std::fs::File::open(&path)?)?.unlock(keyring)?);
        let recording = read().with_context(|| path.display().to_string())?;
        let verification = Verification::of(std::fs::File::open(&path)?, trusted).into();
        Ok(Self { path, recording, verification, is_live: false, _download: None })
    }
}
