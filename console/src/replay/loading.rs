//! A recording on its way from a manager or from disk.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use deskgate_api::Timestamp;
use deskgate_recordings::{PublicKey, Recording, Verification};
use eframe::egui::{CentralPanel, Ui};

use super::Replay;
use crate::jobs::{Job, Jobs};
use crate::link::Link;
use crate::widgets::Widgets;
use crate::workspace::Go;
use crate::{icon, theme};

pub struct Opened {
    pub path: PathBuf,
    pub recording: Recording,
    pub verification: Arc<Verification>,
    /// Its session had not ended, so it lacks a seal.
    pub is_live: bool,
    _download: Option<tempfile::TempPath>,
}

impl Opened {
    fn new(path: PathBuf, trusted: &[PublicKey]) -> Result<Self> {
        let recording = Recording::open(&path).with_context(|| path.display().to_string())?;
        let verification = Verification::of(std::fs::File::open(&path)?, trusted).into();
        Ok(Self { path, recording, verification, is_live: false, _download: None })
    }
}

pub struct Loading {
    jobs: Jobs,
    replay: Job<Replay>,
}

impl Loading {
    pub fn file(jobs: &Jobs, path: PathBuf, trusted: Vec<PublicKey>) -> Self {
        Self {
            jobs: jobs.clone(),
            replay: jobs.blocking(move || Ok(Replay::new(Opened::new(path, &trusted)?, None))),
        }
    }

    pub fn download(link: &Link, session: String, moment: Option<Timestamp>) -> Self {
        let trusted = link.trusted.clone();
        let replay = link.call(async move |client| {
            let is_live = client.session(&session).await?.ended.is_none();
            let bytes = client.recording(&session).await?;
            let open = move || {
                let mut file = tempfile::NamedTempFile::new()?;
                file.write_all(&bytes)?;
                let opened = Opened::new(file.path().to_owned(), &trusted)?;
                anyhow::ensure!(
                    opened.recording.session() == session,
                    "the manager sent another session's recording"
                );
                let is_live = is_live && opened.verification.status() == "truncated";
                Ok(Replay::new(Opened { is_live, _download: Some(file.into_temp_path()), ..opened }, moment))
            };
            tokio::task::spawn_blocking(open).await?
        });
        Self { jobs: link.jobs.clone(), replay }
    }

    pub fn ui(&mut self, ui: &mut Ui, link: Option<&Link>) -> Option<Go> {
        let (icon, title, advice) = match self.replay.result() {
            Some(Ok(replay)) => return replay.ui(ui, &self.jobs, link),
            Some(Err(error)) => (icon::BAD, "The recording cannot be opened", error.as_str()),
            None => (icon::WAITING, "Opening and checking the recording…", ""),
        };
        let mut go = None;
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            ui.empty_state(icon, title, advice, |ui| {
                go = (link.is_some() && ui.action(icon::BACK, "Back").clicked()).then_some(Go::Back)
            });
        });
        go
    }
}
