//! The list of events beside a replay.

use deskgate_api::{EventKind, Evidence};
use deskgate_recordings::Recording;
use deskgate_reports::export::clock;
use eframe::egui::{Key, ScrollArea, TextEdit, Ui};

use super::timeline::Timeline;
use crate::event_style::colour_of;
use crate::theme::palette;
use crate::widgets::{Widgets, stepped};

const ROW_HEIGHT: f32 = 26.0;

#[derive(Default)]
pub struct EventList {
    filter: String,
    shows_routine: bool,
    /// The seconds from the start, and the index, of each event that is listed.
    rows: Vec<(f64, usize)>,
    current: Option<usize>,
}

impl EventList {
    pub fn new(recording: &Recording) -> Self {
        let mut list = Self::default();
        list.refill(recording);
        list
    }

    fn refill(&mut self, recording: &Recording) {
        let wanted = self.filter.trim().to_lowercase();
        let is_listed = |kind: &EventKind| {
            if wanted.is_empty() {
                self.shows_routine || !kind.is_routine()
            } else {
                kind.describe().to_lowercase().contains(&wanted)
            }
        };
        let listed = recording.events().iter().enumerate().filter(|(_, event)| is_listed(&event.kind));
        (self.rows, self.current) = (
            listed
                .map(|(index, event)| (recording.start().duration_until(event.time).as_secs_f64(), index))
                .collect(),
            None,
        );
    }

    /// Gives the evidence that is to be opened.
    pub fn ui(
        &mut self,
        ui: &mut Ui,
        recording: &Recording,
        timeline: &mut Timeline,
    ) -> Option<Box<Evidence>> {
        let (mut is_toggled, mut is_typed) = (false, false);
        ui.split(
            28.0,
            |ui| is_toggled = ui.toggle_value(&mut self.shows_routine, "Routine too").changed(),
            |ui| {
                is_typed = ui
                    .field(
                        "Find in the events",
                        TextEdit::singleline(&mut self.filter)
                            .hint_text("Find in the events")
                            .char_limit(200)
                            .desired_width(f32::INFINITY),
                    )
                    .changed();
            },
        );
        if is_toggled || is_typed {
            self.refill(recording);
        }
        // Of several events at one time, the one that was chosen stays the current one.
        let at_playhead = self.rows.partition_point(|(time, _)| *time <= timeline.position).checked_sub(1);
        let current = self.current.filter(|row| self.rows[*row].0 == timeline.position).or(at_playhead);
        let mut chosen = stepped(ui, current, self.rows.len());
        let mut opens = ui.memory(|memory| memory.focused().is_none()) && ui.shortcut(Key::Enter);
        if self.rows.is_empty() {
            ui.note("No event matches");
        }

        ui.spacing_mut().item_spacing.y = 0.0;
        let mut area = ScrollArea::vertical().auto_shrink(false);
        if let Some(row) = chosen.or(current).filter(|row| self.current != Some(*row)) {
            area =
                area.vertical_scroll_offset((row as f32 * ROW_HEIGHT - ui.available_height() / 2.0).max(0.0));
        }
        area.show_rows(ui, ROW_HEIGHT, self.rows.len(), |ui, rows| {
            for row in rows {
                let (time, kind) = (clock(self.rows[row].0), &recording.events()[self.rows[row].1].kind);
                let words: String = kind.describe().chars().take(400).collect();
                let content = |ui: &mut Ui| {
                    ui.horizontal(|ui| {
                        ui.say_briefly(&time, 12.0, palette(ui).quiet);
                        ui.say_briefly(&words, 12.0, colour_of(kind, palette(ui)));
                    });
                };
                if ui.row(&format!("{time} {words}"), ROW_HEIGHT, current == Some(row), content).clicked() {
                    (chosen, opens) = (Some(row), true);
                }
            }
        });
        self.current = chosen.or(current);
        chosen.into_iter().for_each(|row| timeline.go_to(self.rows[row].0));
        if chosen.is_some() {
            ui.ctx().request_repaint();
        }
        match &recording.events()[self.rows[self.current.filter(|_| opens)?].1].kind {
            EventKind::ApprovalRequested { evidence, .. } => Some(evidence.clone()),
            _ => None,
        }
    }
}
