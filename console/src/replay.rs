//! Playing a recording, with the result of its verification always in view.

use std::path::Path;
use std::time::Duration;

use deskgate_api::{Event, EventKind, Evidence, Timestamp};
use deskgate_recordings::{PublicKey, Recording, verify};
use eframe::egui::{Button, CentralPanel, Key, Panel, ScrollArea, Slider, Ui, vec2};

use crate::evidence::{self, Pictures, Zoom};
use crate::picture::{Picture, image_of};
use crate::theme::{self, BAD, BRIGHT, CANVAS, CHANGED, GOOD, PANEL, QUIET, TEXT, text};

const ROW_HEIGHT: f32 = 22.0;

pub struct Replay {
    recording: Recording,
    verification: Result<String, String>,
    /// In seconds from the start.
    position: f64,
    is_playing: bool,
    shows_routine: bool,
    shown: Option<(u64, Result<Picture, String>)>,
    /// The approval that was chosen in the list, in place of the screen.
    opened: Option<(Box<Evidence>, Pictures, Zoom)>,
}

impl Replay {
    pub fn open(path: &Path, trusted: &[PublicKey]) -> anyhow::Result<Self> {
        let recording = Recording::open(path)?;
        let verification = match verify(std::fs::File::open(path)?, trusted) {
            Ok(whole) => {
                Ok(format!("Verified: whole and untouched, signed by {:.16}…", whole.key.to_string()))
            }
            Err(fault) => Err(format!("Not verified: {fault}")),
        };
        let ready = recording
            .events()
            .iter()
            .find(|event| event.kind == EventKind::SessionReady)
            .map(|event| event.time);
        let start = ready.or(recording.frame_times().next()).unwrap_or(recording.start());
        let position = recording.start().duration_until(start).as_secs_f64();
        Ok(Self {
            recording,
            verification,
            position,
            is_playing: false,
            shows_routine: false,
            shown: None,
            opened: None,
        })
    }

    fn seconds_at(&self, time: Timestamp) -> f64 {
        self.recording.start().duration_until(time).as_secs_f64()
    }

    pub fn ui(&mut self, ui: &mut Ui) {
        Panel::top("verification").frame(theme::padded(CANVAS)).show_separator_line(false).show(ui, |ui| {
            ui.label(text(&format!("Replay of session {}", self.recording.session()), BRIGHT).heading());
            match &self.verification {
                Ok(message) => theme::notice_ui(ui, message, GOOD),
                Err(message) => theme::notice_ui(ui, message, BAD),
            }
        });
        Panel::bottom("timeline").frame(theme::padded(PANEL)).show(ui, |ui| self.timeline_ui(ui));
        Panel::right("events")
            .default_size(360.0)
            .frame(theme::padded(PANEL))
            .show(ui, |ui| self.events_ui(ui));
        CentralPanel::default().frame(theme::padded(CANVAS)).show(ui, |ui| match &mut self.opened {
            Some((evidence, pictures, zoom)) => {
                _ = ScrollArea::vertical().show(ui, |ui| opened_ui(ui, evidence, pictures, zoom))
            }
            None => self.screen_ui(ui),
        });
    }

    fn timeline_ui(&mut self, ui: &mut Ui) {
        let length = self.seconds_at(self.recording.end());
        if self.is_playing {
            self.position = length.min(self.position + f64::from(ui.input(|input| input.stable_dt)));
            self.is_playing = self.position < length;
            ui.ctx().request_repaint();
        }
        ui.horizontal(|ui| {
            let play = ui
                .add(Button::new(if self.is_playing { "Pause" } else { "Play" }).min_size(vec2(70.0, 26.0)));
            if play.clicked()
                || (ui.memory(|memory| memory.focused().is_none())
                    && ui.input(|input| input.key_pressed(Key::Space)))
            {
                (self.is_playing, self.opened) = (!self.is_playing, None);
                self.position = if self.position < length { self.position } else { 0.0 };
            }
            let time = ui.label(
                text(&format!("{} / {}", theme::clock(self.position), theme::clock(length)), TEXT)
                    .monospace(),
            );
            ui.spacing_mut().slider_width = ui.available_width();
            if ui
                .add(Slider::new(&mut self.position, 0.0..=length).show_value(false))
                .labelled_by(time.id)
                .dragged()
            {
                self.opened = None;
            }
        });
    }

    fn events_ui(&mut self, ui: &mut Ui) {
        ui.checkbox(&mut self.shows_routine, "Show routine events");
        let events: Vec<_> = self
            .recording
            .events()
            .iter()
            .filter(|event| self.shows_routine || !event.kind.is_routine())
            .collect();
        let current =
            events.iter().rfind(|event| self.seconds_at(event.time) <= self.position).map(|event| event.seq);
        let mut chosen = None;
        ui.spacing_mut().item_spacing.y = 0.0;
        ScrollArea::vertical().auto_shrink(false).show_rows(ui, ROW_HEIGHT, events.len(), |ui, rows| {
            for event in &events[rows] {
                let colour = match event.kind {
                    _ if current == Some(event.seq) => BRIGHT,
                    EventKind::ApprovalRequested { .. } | EventKind::Decision { .. } => CHANGED,
                    EventKind::EgressDenied { .. } => BAD,
                    _ => TEXT,
                };
                let line =
                    format!("{}  {}", theme::clock(self.seconds_at(event.time)), event.kind.describe());
                let row = Button::selectable(current == Some(event.seq), text(&line, colour).small())
                    .right_text("")
                    .truncate();
                if ui.add(row.min_size(vec2(ui.available_width(), ROW_HEIGHT))).on_hover_text(&line).clicked()
                {
                    chosen = Some((*event).clone());
                }
            }
        });
        if let Some(event) = chosen {
            self.go_to(ui, event);
        }
    }

    fn go_to(&mut self, ui: &Ui, event: Event) {
        (self.position, self.is_playing, self.opened) = (self.seconds_at(event.time), false, None);
        if let EventKind::ApprovalRequested { evidence, .. } = event.kind {
            let [before, now] = [&evidence.before, &evidence.now].map(|shot| {
                Some(Picture::new(ui.ctx(), image_of(&self.recording.frame(shot.as_ref()?.frame).ok()?)))
            });
            self.opened = Some((evidence, Pictures { file: None, before, now }, Zoom::default()));
        }
    }

    fn screen_ui(&mut self, ui: &mut Ui) {
        // Rounding must not land just before the frame that the position was taken from.
        let time = self
            .recording
            .start()
            .checked_add(Duration::from_secs_f64(self.position.max(0.0) + 1e-6))
            .unwrap_or(self.recording.end());
        let Some(number) = self.recording.frame_number_at(time) else {
            return theme::empty_ui(ui, "The VM has not started yet");
        };
        if self.shown.as_ref().is_none_or(|(shown, _)| *shown != number) {
            let picture = self.recording.frame(number).map(|frame| Picture::new(ui.ctx(), image_of(&frame)));
            self.shown = Some((number, picture.map_err(|error| error.to_string())));
        }
        match &self.shown {
            Some((_, Ok(picture))) => {
                _ = picture.fitted_ui(ui, ui.available_size(), &format!("Frame {number}"))
            }
            Some((_, Err(error))) => theme::notice_ui(ui, error, BAD),
            None => {}
        }
    }
}

fn opened_ui(ui: &mut Ui, evidence: &Evidence, pictures: &Pictures, zoom: &mut Zoom) {
    ui.label(text(&evidence.summary, BRIGHT).heading());
    ui.label(text(&format!("What the reviewer was shown. Held because: {}", evidence.rule), QUIET));
    evidence::preface_ui(ui, evidence);
    let pointed_at = evidence::fields_ui(ui, evidence, pictures, true);
    evidence::wire_ui(ui, evidence);
    evidence::screenshots_ui(ui, evidence, pictures, zoom, pointed_at);
    evidence::fields_ui(ui, evidence, pictures, false);
    evidence::agent_note_ui(ui, evidence);
}
