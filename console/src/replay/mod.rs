//! Playing a recording, with the result of its verification always in view.

mod events;
mod export;
mod loading;
mod opened;
mod timeline;

use std::time::Duration;

use deskgate_api::{EventKind, Evidence, Timestamp};
use deskgate_recordings::{Fault, Frame, PointerTrack};
use eframe::egui::{CentralPanel, Key, Panel, Sense, Ui};
pub use loading::Loading;

use self::events::EventList;
use self::export::Exporter;
use self::opened::OpenRecording;
use self::timeline::Timeline;
use crate::background::Background;
use crate::evidence::{EvidenceView, Pictures};
use crate::link::Link;
use crate::navigation::Navigate;
use crate::picture::{PanZoom, Picture};
use crate::theme::{self, palette};
use crate::widgets::Widgets;
use crate::{icon, text};

struct Replay {
    opened: OpenRecording,
    timeline: Timeline,
    events: EventList,
    pointer: PointerTrack,
    exporter: Exporter,
    pan_zoom: PanZoom,
    shown: Option<(u64, Result<Picture, String>)>,
    /// The approval that was chosen in the list, in place of the screen.
    evidence: Option<(Box<Evidence>, EvidenceView)>,
}

impl Replay {
    fn new(opened: OpenRecording, moment: Option<Timestamp>) -> Self {
        let recording = &opened.recording;
        let ready = recording
            .events()
            .iter()
            .find(|event| event.kind == EventKind::SessionReady)
            .map(|event| event.time);
        let mut timeline = Timeline::new(recording);
        timeline.go_to(
            moment
                .or(ready)
                .or(recording.frame_times().next())
                .map_or(0.0, |time| recording.start().duration_until(time).as_secs_f64()),
        );
        let (events, pointer) = (EventList::new(recording), PointerTrack::of(recording.events()));
        Self {
            opened,
            timeline,
            events,
            pointer,
            exporter: Exporter::default(),
            pan_zoom: PanZoom::default(),
            shown: None,
            evidence: None,
        }
    }

    fn time(&self) -> Timestamp {
        let recording = &self.opened.recording;
        // Rounding must not land just before the frame that the position was taken from.
        recording
            .start()
            .checked_add(Duration::from_secs_f64(self.timeline.position + 5e-7))
            .unwrap_or(recording.end())
    }

    fn ui(&mut self, ui: &mut Ui, background: &Background, link: Option<&Link>) -> Option<Navigate> {
        let go = Panel::top("replay")
            .frame(theme::panel(ui))
            .show(ui, |ui| self.heading_ui(ui, link.is_some()))
            .inner;
        let frame = self.opened.recording.frame_number_at(self.time());
        self.exporter.ui(ui, background, link, &self.opened, frame);
        if let Some((evidence, view)) = &mut self.evidence {
            let mut closes = ui.shortcut(Key::Escape);
            Panel::top("held").frame(theme::panel(ui)).show(ui, |ui| {
                crate::evidence::headline_ui(ui, evidence);
                let about = format!("What the reviewer was shown. Held: {}", evidence.rule);
                ui.split(
                    26.0,
                    |ui| closes |= ui.action(icon::BACK, "Back to the screen").clicked(),
                    |ui| _ = ui.say_briefly(&about, 12.0, palette(ui).quiet),
                );
            });
            view.ui(ui, evidence, &[], |_, _| {});
            self.evidence.take_if(|_| closes);
            return go;
        }
        Panel::bottom("timeline")
            .frame(theme::panel(ui))
            .show(ui, |ui| self.timeline.ui(ui, self.opened.recording.start()));
        let side = Panel::right("events")
            .default_size(380.0)
            .size_range(240.0..=800.0)
            .frame(theme::panel(ui).inner_margin(8));
        let chosen =
            side.show(ui, |ui| self.events.ui(ui, &mut self.opened.recording, &mut self.timeline)).inner;
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| self.screen_ui(ui));
        if let Some(evidence) = chosen {
            let recording = &mut self.opened.recording;
            let screens =
                [&evidence.before, &evidence.now].map(|shot| recording.frame(shot.as_ref()?.frame).ok());
            let pages = recording.document_pages().unwrap_or_default();
            let pages = pages.iter().filter_map(|page| Frame::from_png(page).ok()).collect();
            let view = EvidenceView::new(&evidence, Pictures::new(ui.ctx(), &evidence, screens, None, pages));
            self.evidence = Some((evidence, view));
            ui.ctx().request_repaint();
        }
        go
    }

    fn heading_ui(&mut self, ui: &mut Ui, can_go_back: bool) -> Option<Navigate> {
        let (colours, OpenRecording { recording, verification, .. }, mut go) =
            (palette(ui), &self.opened, None);
        let (icon, status, colour) = match &verification.result {
            Ok(_) => (icon::SEAL, "Verified: whole and untouched", colours.good),
            Err(Fault::Interrupted(_)) => {
                (icon::WARNING, "Interrupted, and untouched since", colours.caution)
            }
            Err(Fault::Unsealed { .. }) if self.opened.is_live => {
                (icon::WAITING, "Not sealed yet: the session goes on", colours.caution)
            }
            Err(Fault::Unsealed { .. }) => (icon::BAD, "Not verified: truncated", colours.bad),
            Err(Fault::UnknownKey(_)) => {
                (icon::WARNING, "Not verified: signed by an unknown key", colours.caution)
            }
            Err(_) => (icon::BAD, "Not verified: altered", colours.bad),
        };
        let purpose = deskgate_api::Purpose::of(recording.events());
        let (key, task) = purpose.map(|purpose| (purpose.key, purpose.task)).unwrap_or_default();
        let title = key.unwrap_or(recording.session());
        let tools = |ui: &mut Ui| {
            if ui.action(icon::EXPORT, "Export…").clicked() || ui.shortcut(Key::E) {
                self.exporter.open(recording.session());
            }
            ui.chip(icon, status, colour).on_hover_text(verification.to_string());
        };
        ui.split(28.0, tools, |ui| {
            go = (can_go_back && ui.tool(icon::BACK, "Back").clicked()).then_some(Navigate::Back);
            ui.say_briefly(&format!("{title:.40}"), 17.0, colours.strong);
            ui.say_briefly(&format!("{}  ·  {task}", text::when(recording.start())), 12.0, colours.quiet);
        });
        if verification.result.is_err() && !self.opened.is_live {
            let lost = Some(recording.damaged_events())
                .filter(|lost| *lost > 0)
                .map(|lost| format!(". {lost} damaged events are left out"));
            ui.notice(
                icon,
                &format!("{}{}", text::sentence(&verification.to_string()), lost.unwrap_or_default()),
                colour,
            );
        }
        go
    }

    fn screen_ui(&mut self, ui: &mut Ui) {
        let (time, recording) = (self.time(), &mut self.opened.recording);
        let Some(number) = recording.frame_number_at(time) else {
            return ui.empty_state(icon::WAITING, "The VM has not started yet", "", |_| {});
        };
        self.shown.take_if(|(shown, _)| *shown != number);
        let decode = || {
            (
                number,
                recording
                    .frame(number)
                    .map(|frame| Picture::new(ui.ctx(), &frame))
                    .map_err(|error| error.to_string()),
            )
        };
        match &self.shown.get_or_insert_with(decode).1 {
            Ok(picture) => {
                let placed = self.pan_zoom.show(
                    ui,
                    ui.available_rect_before_wrap(),
                    picture,
                    &format!("Frame {number}"),
                    Sense::CLICK | Sense::DRAG,
                );
                self.pointer.at(time).into_iter().for_each(|(_, point)| placed.pointer(point));
                self.pan_zoom.follow_pointer(ui, &placed);
                if ui.shortcut(Key::Z) {
                    let centre = self.pointer.at(time).map(|(_, at)| [at.x as f32, at.y as f32].into());
                    self.pan_zoom = PanZoom {
                        zoom: self.pan_zoom.zoom.is_none().then_some(1.0),
                        centre: centre.unwrap_or_default(),
                    };
                }
            }
            Err(error) => ui.empty_state(icon::BAD, "This frame cannot be shown", error, |_| {}),
        }
    }
}
