//! Finding a session to replay.

use deskgate_api::{Search, Session};
use deskgate_reports::export::clock;
use eframe::egui::{CentralPanel, Key, Panel, ScrollArea, TextEdit, Ui};

use crate::background::{Work, finished};
use crate::link::Link;
use crate::navigation::Navigate;
use crate::status::posting_look;
use crate::theme::{self, palette};
use crate::widgets::{Widgets, title_of};
use crate::{icon, text};

const PAGE: u32 = 50;
const ROW_HEIGHT: f32 = 48.0;

#[derive(Default)]
pub struct SearchView {
    form: Search,
    /// What `found` answers.
    asked: Option<Search>,
    found: Vec<Session>,
    has_more: bool,
    searching: Option<Work<Vec<Session>>>,
    error: Option<String>,
}

impl SearchView {
    pub fn refresh(&mut self) {
        self.asked = None;
    }

    fn search(&mut self, link: &Link, search: Search) {
        let page = Search {
            limit: Some(PAGE),
            after: self.found.last().map(|last| last.id.clone()),
            ..search.clone()
        };
        (self.searching, self.asked, self.error) =
            (Some(link.call(async move |client| Ok(client.search(&page).await?))), Some(search), None);
    }

    pub fn ui(&mut self, ui: &mut Ui, link: &Link) -> Option<Navigate> {
        let is_sent = Panel::left("filters")
            .exact_size(264.0)
            .resizable(false)
            .frame(theme::panel(ui))
            .show(ui, |ui| ScrollArea::vertical().show(ui, |ui| self.form_ui(ui)).inner);
        if is_sent.inner || self.asked.is_none() {
            self.found.clear();
            self.search(link, self.form.clone());
        }
        match finished(&mut self.searching) {
            Some(Ok(page)) => {
                self.has_more = page.len() == PAGE as usize;
                self.found.extend(page);
            }
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        CentralPanel::default().frame(theme::canvas(ui)).show(ui, |ui| self.results_ui(ui, link)).inner
    }

    fn form_ui(&mut self, ui: &mut Ui) -> bool {
        let (form, mut is_sent) = (&mut self.form, false);
        ui.spacing_mut().item_spacing.y = 3.0;
        for (name, hint, value) in [
            ("Any text", "An id, a task, a value…", &mut form.text),
            ("Label or business key", "Such as PO-4711", &mut form.label),
            ("Field value", "Such as Quantity=96", &mut form.field),
            ("Reviewer", "", &mut form.reviewer),
            ("Profile", "", &mut form.profile),
            ("Refused destination", "* for any", &mut form.denied),
            ("From (UTC)", "YYYY-MM-DD", &mut form.since),
            ("To (UTC)", "YYYY-MM-DD", &mut form.until),
        ] {
            ui.note(name);
            let edit = TextEdit::singleline(value.get_or_insert_default())
                .hint_text(hint)
                .char_limit(500)
                .desired_width(f32::INFINITY);
            is_sent |= ui.field(name, edit).lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
            ui.add_space(6.0);
        }
        let mut clears = false;
        ui.split(
            34.0,
            |ui| is_sent |= ui.primary("Search", true).clicked(),
            |ui| clears = ui.button("Clear").clicked(),
        );
        if clears {
            self.form = Search::default();
        }
        is_sent || clears
    }

    fn results_ui(&mut self, ui: &mut Ui, link: &Link) -> Option<Navigate> {
        match (&self.error, self.found.is_empty(), &self.searching) {
            (Some(error), true, _) => ui.empty_state(icon::BAD, "The search failed", error, |_| {}),
            (_, true, Some(_)) => ui.empty_state(icon::WAITING, "Searching…", "", |_| {}),
            (_, true, None) => ui.empty_state(
                icon::SEARCH,
                "No session matches",
                "Every session is listed here from its start. Try fewer filters.",
                |_| {},
            ),
            (error, false, _) => {
                error.iter().for_each(|error| ui.error(error));
                ui.note(&format!(
                    "{}{}, newest first",
                    text::counted(self.found.len(), "session"),
                    if self.has_more { " so far" } else { "" }
                ));
            }
        }
        let (mut go, mut wants_more, rows) =
            (None, false, self.found.len() + usize::from(self.has_more && !self.found.is_empty()));
        ScrollArea::vertical().auto_shrink(false).show_rows(ui, ROW_HEIGHT, rows, |ui, rows| {
            for row in rows {
                match self.found.get(row) {
                    Some(session) => {
                        let name = format!("Replay {}, {}", title_of(session), session.state);
                        if ui.row(&name, ROW_HEIGHT, false, |ui| row_ui(ui, session)).clicked() {
                            go = Some(Navigate::Replay(session.id.clone(), None));
                        }
                    }
                    None => wants_more = ui.vertical_centered(|ui| ui.button("Show more").clicked()).inner,
                }
            }
        });
        if let (true, None, Some(asked)) = (wants_more, &self.searching, self.asked.clone()) {
            self.search(link, asked);
        }
        go
    }
}

fn row_ui(ui: &mut Ui, session: &Session) {
    let colours = palette(ui);
    let chips = |ui: &mut Ui| {
        ui.state_chip(session);
        if let Some(posting) = &session.posting {
            let (icon, colour) = posting_look(posting, colours);
            ui.chip(icon, &format!("{:.40}", posting.describe()), colour);
        }
        if session.legal_hold.is_some() {
            ui.chip(icon::LOCK, "Legal hold", colours.link);
        } else if session.recording_deleted {
            ui.chip(icon::FORGET, "Deleted", colours.quiet);
        }
    };
    let length = session
        .ended
        .map(|ended| format!(", for {}", clock(session.created.duration_until(ended).as_secs_f64())));
    let mut about = format!(
        "{}{}  ·  {}  ·  {}",
        text::when(session.created),
        length.unwrap_or_default(),
        session.profile,
        session.started_by
    );
    about.extend(session.labels.iter().map(|(name, value)| format!("  ·  {name} {value}")));
    ui.split(ROW_HEIGHT - 12.0, chips, |ui| {
        ui.vertical(|ui| {
            ui.say_briefly(&format!("{}   {}", title_of(session), session.task), 13.0, colours.strong);
            ui.say_briefly(&about, 12.0, colours.quiet);
        });
    });
}
