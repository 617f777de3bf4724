//! A recording on its way from a manager or from disk.

use std::io::Write;
use std::path::PathBuf;

use deskgate_api::Timestamp;
use deskgate_recordings::PublicKey;
use deskgate_recordings::keyring::Keyring;
use eframe::egui::{CentralPanel, Ui};

use super::Replay;
use super::opened::OpenRecording;
use crate::background::{Background, Work};
use crate::link::Link;
use crate::navigation::Navigate;
use crate::widgets::Widgets;
use crate::{icon, theme};

pub struct Loading {
    background: Background,
    replay: Work<Replay>,
}

impl Loading {
    pub fn file(background: &Background, path: PathBuf, trusted: Vec<PublicKey>) -> Self {
        let open = move || {
            let keyring = Keyring::for_recording(&path)?;
            Ok(Replay::new(OpenRecording::new(path, &keyring, &trusted)?, None))
        };
        Self { background: background.clone(), replay: background.blocking(open) }
    }

    pub fn download(link: &Link, session: String, moment: Option<Timestamp>) -> Self {
        let trusted = link.trusted.clone();
        let replay = link.call(async move |client| {
            let is_live = client.session(&session).await?.ended.is_none();
            let bytes = client.recording(&session).await?;
            // The key stays in memory, so the temporary file gives nothing away.
            let mut keyring = Keyring::default();
            keyring.add(
                client.recording_key(&session).await?.unwrap_or_default().as_bytes(),
                "the manager's answer",
            )?;
            let open = move || {
                let mut file = tempfile::NamedTempFile::new()?;
                file.write_all(&bytes)?;
                let opened = OpenRecording::new(file.path().to_owned(), &keyring, &trusted)?;
                anyhow::ensure!(
                    opened.recording.session() == session,
                    "the manager sent another session's recording"
                );
                let is_live = is_live && opened.verification.status() == "truncated";
                Ok(Replay::new(
                    OpenRecording { is_live, _download: Some(file.into_temp_path()), ..opened },
                    moment,
                ))
            };
            tokio::task::spawn_blocking(open).await?
        });
        Self { background: link.background.clone(), replay }
    }

    pub fn ui(&mut self, ui: &mut Ui, link: Option<&Link>) -> Option<Navigate> {
        let (icon, title, advice) = match self.replay.result() {
            Some(Ok(replay)) => return replay.ui(ui, &self.background, link),
            Some(Err(error)) => (icon::BAD, "The recording cannot be opened", error.as_str()),
            None => (icon::WAITING, "Opening and checking the recording…", ""),
        };
        let mut go = None;
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            ui.empty_state(icon, title, advice, |ui| {
                go = (link.is_some() && ui.action(icon::BACK, "Back").clicked()).then_some(Navigate::Back)
            });
        });
        go
    }
}
