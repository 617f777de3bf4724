//! What happened, beside a replay: a summary, and the steps and events.

use deskgate_api::{EventKind, Evidence};
use deskgate_recordings::Recording;
use deskgate_reports::export::clock;
use deskgate_reports::story::{self, Line};
use eframe::egui::{Frame, Key, Panel, ScrollArea, TextEdit, Ui, vec2};

use super::timeline::Timeline;
use crate::event_style::colour_of;
use crate::scroll;
use crate::step_crop::StepCrop;
use crate::theme::palette;
use crate::widgets::{Widgets, stepped};

const ROW_HEIGHT: f32 = 26.0;
const SUMMARY_HEIGHT: f32 = 130.0;
const STEP_HEIGHT: f32 = 140.0;

#[derive(Default)]
pub struct EventList {
    summary: Vec<String>,
    filter: String,
    shows_routine: bool,
    /// Each line that is listed, with its seconds from the start.
    rows: Vec<(f64, Line)>,
    current: Option<usize>,
    /// The current row's, by its event's number.
    crop: Option<(u64, Option<StepCrop>)>,
}

impl EventList {
    pub fn new(recording: &Recording) -> Self {
        let events = recording.events();
        let mut list = Self { summary: story::summary(events, &story::steps(events)), ..Self::default() };
        list.refill(recording);
        list
    }

    fn refill(&mut self, recording: &Recording) {
        let (events, wanted) = (recording.events(), self.filter.trim().to_lowercase());
        let mut lines = match self.shows_routine {
            true => Vec::from_iter(
                events.iter().enumerate().map(|(index, event)| Line::of_event(index, &event.kind)),
            ),
            false => story::lines(events, |kind| !wanted.is_empty() || !kind.is_routine()),
        };
        lines.retain(|line| line.words.to_lowercase().contains(&wanted));
        let timed =
            |line: Line| (recording.start().duration_until(events[line.event].time).as_secs_f64(), line);
        (self.rows, self.current) = (lines.into_iter().map(timed).collect(), None);
    }

    /// The whole of the current line, and the place where it acted.
    fn current_ui(&mut self, ui: &mut Ui, recording: &mut Recording) {
        let Some((_, Line { words, place, .. })) = self.current.map(|row| &self.rows[row]) else { return };
        ui.say(&format!("{words:.300}"), 13.0, palette(ui).strong);
        let Some(place) = *place else { return };
        self.crop.take_if(|(seq, _)| *seq != place.seq);
        let mut cut =
            || StepCrop::new(ui.ctx(), &recording.frame(recording.frame_number_at(place.time)?).ok()?, place);
        if let (_, Some(crop)) = self.crop.get_or_insert_with(|| (place.seq, cut())) {
            crop.ui(ui, words);
        }
    }

    /// Gives the evidence that is to be opened.
    pub fn ui(
        &mut self,
        ui: &mut Ui,
        recording: &mut Recording,
        timeline: &mut Timeline,
    ) -> Option<Box<Evidence>> {
        scroll::bounded(ui, "summary", SUMMARY_HEIGHT, |ui| {
            _ = ui.say(&self.summary.join(" "), 12.5, palette(ui).text)
        });
        let below =
            Panel::bottom("step").exact_size(STEP_HEIGHT).frame(Frame::NONE.inner_margin(vec2(0.0, 6.0)));
        below.show(ui, |ui| self.current_ui(ui, recording));
        let (mut is_toggled, mut is_typed) = (false, false);
        ui.split(
            28.0,
            |ui| is_toggled = ui.toggle_value(&mut self.shows_routine, "Every event").changed(),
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
                let (time, line) = (clock(self.rows[row].0), &self.rows[row].1);
                let (kind, words) = (&recording.events()[line.event].kind, format!("{:.400}", line.words));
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
        let earlier = std::mem::replace(&mut self.current, chosen.or(current));
        chosen.into_iter().for_each(|row| timeline.go_to(self.rows[row].0));
        if chosen.is_some() || earlier != self.current {
            ui.ctx().request_repaint();
        }
        match &recording.events()[self.rows[self.current.filter(|_| opens)?].1.event].kind {
            EventKind::ApprovalRequested { evidence, .. } => Some(evidence.clone()),
            _ => None,
        }
    }
}
