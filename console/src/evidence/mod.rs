//! The facts of an approval, drawn the same for a reviewer and in a replay.

mod document;
mod fields;
pub mod lines;
mod payload;
mod pictures;
mod screens;

use deskgate_api::Evidence;
use eframe::egui::{CentralPanel, Key, Panel, Sense, Ui, vec2};

pub use self::document::{DocumentView, fetch_pages};
use self::fields::FieldList;
use self::payload::Payload;
pub use self::pictures::Pictures;
use self::screens::Screens;
use crate::picture::{PanZoom, Picture};
use crate::theme::{self, palette};
use crate::widgets::Widgets;
use crate::{icon, scroll, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Fields,
    Steps,
    Result,
}

pub struct EvidenceView {
    pub tab: Tab,
    pub afterwards: Option<Picture>,
    pictures: Pictures,
    fields: FieldList,
    payload: Option<Payload>,
    screens: Screens,
    document: DocumentView,
    shows_document: bool,
}

pub fn headline_ui(ui: &mut Ui, evidence: &Evidence) {
    scroll::bounded(ui, "headline", 70.0, |ui| _ = ui.say(&evidence.headline(), 18.0, palette(ui).strong));
}

impl EvidenceView {
    pub fn new(evidence: &Evidence, pictures: Pictures) -> Self {
        let payload = Payload::of(evidence, pictures.file.as_deref());
        Self {
            tab: Tab::Fields,
            afterwards: None,
            fields: FieldList::new(evidence),
            screens: Screens::default(),
            document: DocumentView::default(),
            shows_document: !pictures.pages.is_empty(),
            payload,
            pictures,
        }
    }

    /// What has still to be on view before anyone approves.
    pub fn unseen(&self) -> Option<&'static str> {
        (!self.fields.was_seen())
            .then_some("Not every warning and change has been on view. Scroll, or press End")
    }

    /// `fill` draws the `more` tabs.
    pub fn ui(&mut self, ui: &mut Ui, evidence: &Evidence, more: &[Tab], fill: impl FnOnce(&mut Ui, Tab)) {
        let width = ui.available_width();
        let share = if self.pictures.pages.is_empty() { 0.36 } else { 0.44 };
        let facts = Panel::left("facts")
            .default_size((width * share).clamp(330.0, 720.0))
            .size_range(280.0..=(width * 0.7).max(280.0));
        facts.frame(theme::panel(ui).inner_margin(vec2(12.0, 4.0))).show(ui, |ui| {
            self.tabs_ui(ui, evidence, more);
            match self.tab {
                Tab::Fields => {
                    if let Some(field) = self.fields.ui(ui, evidence, &self.pictures) {
                        self.screens.go_to(evidence.fields[field].bounds);
                    }
                }
                tab => fill(ui, tab),
            }
        });
        let document =
            evidence.document.as_ref().filter(|_| !self.pictures.pages.is_empty() && self.tab != Tab::Result);
        if let Some(document) = document {
            self.shows_document ^= ui.shortcut(Key::S);
            if self.shows_document {
                CentralPanel::default()
                    .frame(theme::canvas(ui).inner_margin(vec2(12.0, 4.0)))
                    .show(ui, |ui| self.document.ui(ui, &document.name, &self.pictures.pages));
                return;
            }
        }
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| {
            match (&self.afterwards, &self.payload, &self.pictures.now) {
                (Some(picture), ..) if self.tab == Tab::Result => {
                    ui.note("The screen afterwards");
                    PanZoom::default().show(
                        ui,
                        ui.available_rect_before_wrap(),
                        picture,
                        "The screen afterwards",
                        Sense::hover(),
                    );
                }
                (_, payload, now) => {
                    if let Some(payload) = payload {
                        let below = Panel::bottom("payload")
                            .resizable(true)
                            .default_size(ui.available_height() * 0.42);
                        below
                            .frame(theme::canvas(ui).inner_margin(vec2(0.0, 8.0)))
                            .show(ui, |ui| payload.ui(ui));
                    }
                    match now {
                        Some(now) => {
                            self.screens.ui(ui, evidence, (self.pictures.before.as_ref(), now), &self.fields)
                        }
                        None => ui.empty_state(
                            icon::LIVE,
                            "No screenshot",
                            "It was closed before its evidence was gathered",
                            |_| {},
                        ),
                    }
                }
            }
        });
    }

    fn tabs_ui(&mut self, ui: &mut Ui, evidence: &Evidence, more: &[Tab]) {
        let tabs: Vec<_> = [Tab::Fields].into_iter().chain(more.iter().copied()).collect();
        if ui.shortcut(Key::T) {
            self.tab = tabs
                [tabs.iter().position(|tab| *tab == self.tab).map_or(0, |index| (index + 1) % tabs.len())];
        }
        ui.horizontal(|ui| {
            for tab in tabs {
                let name = match tab {
                    Tab::Fields => text::counted(evidence.fields.len(), "field"),
                    Tab::Steps => "Steps".into(),
                    Tab::Result => "Result".into(),
                };
                ui.choice(&mut self.tab, tab, &name);
            }
            if !self.pictures.pages.is_empty() {
                let sides = |ui: &mut Ui| {
                    ui.choice(&mut self.shows_document, false, "Screen").on_hover_text("S");
                    ui.choice(&mut self.shows_document, true, "Document").on_hover_text("S");
                };
                ui.split(26.0, sides, |_| {});
            }
        });
    }
}
