//! The dialog that exports a recording. A manager's is exported there, so that its ledger says so.

use std::io::Write;
use std::path::PathBuf;

use deskgate_api::ExportFormat;
use deskgate_reports::export::{Export, Moment};
use eframe::egui::{TextEdit, Ui};

use super::opened::OpenRecording;
use crate::background::{Background, Work, finished};
use crate::icon;
use crate::link::Link;
use crate::theme::palette;
use crate::widgets::Widgets;

const FORMATS: [(ExportFormat, &str, &str); 5] = [
    (ExportFormat::Html, "Report", "One HTML page with the steps, the approvals and their diffs"),
    (ExportFormat::Mp4, "Video", "An MP4 with the pointer and captions; it needs ffmpeg"),
    (ExportFormat::Png, "This frame", "A PNG of the screen at the playhead"),
    (ExportFormat::Csv, "CSV", "The events, for a spreadsheet"),
    (ExportFormat::Jsonl, "JSON Lines", "The events, for a program"),
];

#[derive(Default)]
pub struct Exporter {
    /// While the dialog is open.
    path: Option<String>,
    choice: usize,
    picking: Option<Work<Option<PathBuf>>>,
    saving: Option<Work<PathBuf>>,
}

impl Exporter {
    pub fn open(&mut self, session: &str) {
        let home = std::env::home_dir().unwrap_or_default();
        let folder = Some(home.join("Downloads")).filter(|folder| folder.is_dir()).unwrap_or(home);
        let name: String = session.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
        self.path = Some(folder.join(format!("{name}.{}", FORMATS[self.choice].0)).display().to_string());
    }

    pub fn ui(
        &mut self,
        ui: &mut Ui,
        background: &Background,
        link: Option<&Link>,
        opened: &OpenRecording,
        frame: Option<u64>,
    ) {
        let Some(path) = &mut self.path else { return };
        if let Some(Ok(Some(picked))) = finished(&mut self.picking) {
            *path = picked.display().to_string();
        }
        let mut is_confirmed = false;
        let stays = ui.dialog("Export", |ui| {
            ui.horizontal(|ui| {
                for (index, (format, name, _)) in FORMATS.into_iter().enumerate() {
                    if ui.choice(&mut self.choice, index, name).changed() {
                        *path = PathBuf::from(&path).with_extension(format.as_str()).display().to_string();
                    }
                }
            });
            ui.note(FORMATS[self.choice].2);
            let suggested = PathBuf::from(path.trim());
            let (exists, name) = (
                suggested.exists(),
                suggested.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            );
            let browse = |ui: &mut Ui| {
                if ui.button("Browse…").clicked() {
                    self.picking = Some(
                        background.blocking(|| Ok(rfd::FileDialog::new().set_file_name(name).save_file())),
                    );
                }
            };
            ui.split(30.0, browse, |ui| {
                _ = ui.field("File", TextEdit::singleline(path).char_limit(4000).desired_width(f32::INFINITY))
            });
            let result = self.saving.as_mut().map(Work::result);
            let is_busy = matches!(result, Some(None));
            match result.flatten() {
                Some(Ok(saved)) => {
                    ui.notice(icon::GOOD, &format!("Saved {}", saved.display()), palette(ui).good)
                }
                Some(Err(error)) => ui.error(error),
                None => {}
            }
            let verb = if is_busy {
                "Exporting…"
            } else if exists {
                "Replace it"
            } else {
                "Save"
            };
            is_confirmed = ui.confirm(verb, !is_busy && !path.trim().is_empty());
        });
        if is_confirmed {
            self.saving = Some(
                save(
                    background,
                    link,
                    opened,
                    (FORMATS[self.choice].0, frame.unwrap_or(0)),
                    path.trim().into(),
                )
                .detached(),
            );
        }
        self.path.take_if(|_| !stays);
    }
}

fn save(
    background: &Background,
    link: Option<&Link>,
    opened: &OpenRecording,
    (format, frame): (ExportFormat, u64),
    path: PathBuf,
) -> Work<PathBuf> {
    let (session, recording, verification) =
        (opened.recording.session().to_owned(), opened.path.clone(), opened.verification.clone());
    match link {
        Some(link) => link.call(async move |client| {
            let bytes = client.export(&session, format, Some(&format!("frame:{frame}"))).await?;
            deskgate_reports::export::save_with(&path, |file| Ok(file.write_all(&bytes)?))?;
            Ok(path)
        }),
        None => background.blocking(move || {
            Export {
                recording: &recording,
                verification: &verification,
                format,
                moment: Moment::Frame(frame),
            }
            .save(&path)?;
            Ok(path)
        }),
    }
}
