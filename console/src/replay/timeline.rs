//! The playhead, its buttons, and the tracks that it moves over. Times are seconds from the start.

use std::time::Duration;

use deskgate_api::{EventKind, Timestamp};
use deskgate_recordings::Recording;
use deskgate_reports::export::clock;
use eframe::egui::{
    Align2, FontId, Key, Painter, Rect, Response, Sense, Shape, Stroke, Ui, WidgetInfo, pos2, vec2,
};

use crate::event_style::is_trouble;
use crate::theme::palette;
use crate::widgets::Widgets;
use crate::{icon, text};

const TRACKS: [&str; 5] = ["Screen", "Actions", "Approvals", "Network", "Files"];
const APPROVALS: usize = 2;
const SPEEDS: [f64; 6] = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0];
const TICKS: [f64; 12] = [1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 21_600.0];
/// This much is played at each end of a longer pause.
const IDLE_SECONDS: f64 = 0.7;
const NAME_WIDTH: f32 = 84.0;
const RULER_HEIGHT: f32 = 22.0;
const TRACK_HEIGHT: f32 = 18.0;

struct Mark {
    time: f64,
    /// Where an approval was closed.
    end: f64,
    is_trouble: bool,
}

pub struct Timeline {
    pub position: f64,
    length: f64,
    tracks: [Vec<Mark>; 5],
    /// The first moment in view, and how many seconds are.
    view: (f64, f64),
    /// While it plays, the clock's time at the last frame.
    playing: Option<f64>,
    speed: f64,
    skips_idle: bool,
}

fn track_of(kind: &EventKind) -> Option<usize> {
    use EventKind::*;
    match kind {
        Action { .. } | Typed { .. } | Setup { .. } | TakenOver { .. } | HandedBack { .. } => Some(1),
        Verdict { .. } if is_trouble(kind) => Some(1),
        ApprovalRequested { .. } | Decision { .. } => Some(APPROVALS),
        Request { .. } | EgressAllowed { .. } | EgressDenied { .. } => Some(3),
        FilePut(_) | FileFetched(_) | FilesWritten { .. } => Some(4),
        _ => None,
    }
}

impl Timeline {
    pub fn new(recording: &Recording) -> Self {
        let seconds = |time| recording.start().duration_until(time).as_secs_f64();
        let (mut tracks, mut open): ([Vec<Mark>; 5], _) =
            (Default::default(), std::collections::HashMap::new());
        tracks[0] = recording
            .frame_times()
            .map(seconds)
            .map(|time| Mark { time, end: time, is_trouble: false })
            .collect();
        for event in recording.events() {
            let time = seconds(event.time);
            match &event.kind {
                EventKind::ApprovalRequested { approval, .. } => {
                    _ = open.insert(approval, tracks[APPROVALS].len())
                }
                EventKind::ApprovalClosed { approval, .. } => {
                    open.remove(approval).into_iter().for_each(|index| tracks[APPROVALS][index].end = time)
                }
                _ => {}
            }
            track_of(&event.kind).into_iter().for_each(|track| {
                tracks[track].push(Mark { time, end: time, is_trouble: is_trouble(&event.kind) })
            });
        }
        let length = seconds(recording.end()).max(0.001);
        Self {
            position: 0.0,
            length,
            tracks,
            view: (0.0, length),
            playing: None,
            speed: 1.0,
            skips_idle: false,
        }
    }

    /// Pauses there.
    pub fn go_to(&mut self, time: f64) {
        self.playing = None;
        self.move_to(time);
    }

    fn move_to(&mut self, time: f64) {
        self.position = time.clamp(0.0, self.length);
        if !(self.view.0..=self.view.0 + self.view.1).contains(&self.position) {
            self.look_at(self.position - self.view.1 * 0.1, self.view.1);
        }
    }

    fn look_at(&mut self, start: f64, span: f64) {
        self.view = (start.clamp(0.0, self.length - span), span);
    }

    fn zoom(&mut self, factor: f64, around: f64) {
        let span = (self.view.1 / factor).clamp(self.length.min(2.0), self.length);
        self.look_at(around - (around - self.view.0) * span / self.view.1, span);
    }

    /// The last mark at or before the playhead, and the first after it.
    fn neighbours(&self, marks: &[Mark]) -> (f64, f64) {
        let (before, after) = marks.split_at(marks.partition_point(|mark| mark.time <= self.position));
        (before.last().map_or(0.0, |mark| mark.time), after.first().map_or(self.length, |mark| mark.time))
    }

    fn play_on(&mut self, ui: &Ui) {
        let Some(last) = self.playing else { return };
        let now = ui.input(|input| input.time);
        let mut next = self.position + (now - last).min(0.5) * self.speed;
        let around = self.tracks.iter().map(|marks| self.neighbours(marks));
        let (earlier, later) =
            around.fold((0.0, self.length), |(earlier, later), (a, b)| (a.max(earlier), b.min(later)));
        if self.skips_idle && self.position > earlier + IDLE_SECONDS {
            next = next.max(later - IDLE_SECONDS);
        }
        self.move_to(next);
        self.playing = (self.position < self.length).then_some(now);
        ui.ctx().request_repaint_after(Duration::from_millis(33));
    }

    pub fn ui(&mut self, ui: &mut Ui, start: Timestamp) {
        self.play_on(ui);
        self.buttons_ui(ui, start);
        let size = vec2(ui.available_width(), RULER_HEIGHT + TRACK_HEIGHT * TRACKS.len() as f32);
        let (whole, response) = ui.allocate_exact_size(size, Sense::CLICK | Sense::DRAG);
        let area = whole.with_min_x(whole.left() + NAME_WIDTH).with_max_x(whole.right() - 6.0);
        self.follow_pointer(ui, &response, area);
        response.widget_info(|| WidgetInfo::slider(true, self.position, "Timeline"));
        for (index, name) in TRACKS.into_iter().enumerate() {
            let row = Rect::from_min_size(
                whole.min + vec2(0.0, RULER_HEIGHT + TRACK_HEIGHT * index as f32),
                vec2(size.x, TRACK_HEIGHT),
            );
            ui.painter().text(
                row.left_center(),
                Align2::LEFT_CENTER,
                name,
                FontId::proportional(12.0),
                palette(ui).quiet,
            );
            ui.painter().rect_filled(row.intersect(area).shrink2(vec2(0.0, 1.0)), 2, palette(ui).canvas);
        }
        let painter = ui.painter_at(area.expand2(vec2(6.0, 0.0)));
        self.paint_ruler(ui, &painter, area);
        self.paint_marks(ui, &painter, area);
        let (x, colour) = (self.x_of(self.position, area), palette(ui).strong);
        painter.vline(x, area.y_range(), Stroke::new(1.5, colour));
        painter.add(Shape::convex_polygon(
            vec![pos2(x - 5.0, area.top()), pos2(x + 5.0, area.top()), pos2(x, area.top() + 7.0)],
            colour,
            Stroke::NONE,
        ));
    }

    fn buttons_ui(&mut self, ui: &mut Ui, start: Timestamp) {
        let is_free = ui.memory(|memory| memory.focused().is_none());
        let time =
            start.checked_add(Duration::from_secs_f64(self.position)).map(text::when).unwrap_or_default();
        ui.horizontal(|ui| {
            ui.spacing_mut().item_spacing.x = 2.0;
            if ui.tool(icon::PREVIOUS, "A frame back").clicked() || ui.shortcut(Key::ArrowLeft) {
                let earlier =
                    &self.tracks[0][..self.tracks[0].partition_point(|mark| mark.time < self.position)];
                self.go_to(earlier.last().map_or(0.0, |mark| mark.time));
            }
            if if self.playing.is_some() {
                ui.tool(icon::PAUSE, "Pause")
            } else {
                ui.tool(icon::PLAY, "Play")
            }
            .clicked()
                || (is_free && ui.shortcut(Key::Space))
            {
                self.move_to(if self.position < self.length { self.position } else { 0.0 });
                self.playing = self.playing.is_none().then(|| ui.input(|input| input.time));
                ui.ctx().request_repaint();
            }
            if ui.tool(icon::NEXT, "A frame on").clicked() || ui.shortcut(Key::ArrowRight) {
                self.go_to(self.neighbours(&self.tracks[0]).1);
            }
            ui.add_space(10.0);
            if ui.shortcut(Key::S) {
                self.speed = SPEEDS.into_iter().find(|speed| *speed > self.speed).unwrap_or(SPEEDS[0]);
            }
            SPEEDS.into_iter().for_each(|speed| _ = ui.choice(&mut self.speed, speed, &format!("{speed}×")));
            ui.add_space(10.0);
            self.skips_idle ^= ui.shortcut(Key::I);
            ui.checkbox(&mut self.skips_idle, "Skip idle time");
            ui.add_space(14.0);
            ui.say_briefly(
                &format!("{} of {}", clock(self.position), clock(self.length)),
                13.0,
                palette(ui).strong,
            );
            ui.add_space(10.0);
            ui.split(26.0, |ui| _ = ui.say_briefly(&time, 12.0, palette(ui).quiet), |_| {});
        });
        for (key, time) in [(Key::Home, 0.0), (Key::End, self.length)] {
            if ui.shortcut(key) {
                self.go_to(time);
            }
        }
        for (key, factor) in [(Key::Plus, 2.0), (Key::Equals, 2.0), (Key::Minus, 0.5)] {
            if ui.shortcut(key) {
                self.zoom(factor, self.position);
            }
        }
    }

    fn x_of(&self, time: f64, area: Rect) -> f32 {
        area.left() + ((time - self.view.0) / self.view.1) as f32 * area.width()
    }

    /// Dragging scrubs, the wheel zooms at the pointer, and a sideways wheel moves along.
    fn follow_pointer(&mut self, ui: &Ui, response: &Response, area: Rect) {
        let (start, span) = self.view;
        let time_at = |x: f32| start + f64::from(((x - area.left()) / area.width()).clamp(0.0, 1.0)) * span;
        if let Some(at) = response.interact_pointer_pos() {
            self.go_to(time_at(at.x));
        } else if let Some(at) = response.hover_pos() {
            let (wheel, pinch) = ui.input(|input| (input.smooth_scroll_delta, input.zoom_delta()));
            self.zoom(f64::from(pinch * (wheel.y / 200.0).exp()), time_at(at.x));
            self.look_at(self.view.0 - f64::from(wheel.x / area.width()) * span, self.view.1);
        }
    }

    fn paint_ruler(&self, ui: &Ui, painter: &Painter, area: Rect) {
        let least = self.view.1 * 70.0 / f64::from(area.width().max(1.0));
        let step = TICKS.into_iter().find(|step| *step >= least).unwrap_or(least);
        for tick in (self.view.0 / step).ceil() as u64..=((self.view.0 + self.view.1) / step) as u64 {
            let x = self.x_of(tick as f64 * step, area);
            painter.vline(x, area.top() + 4.0..=area.bottom(), Stroke::new(1.0, palette(ui).line));
            painter.text(
                pos2(x + 4.0, area.top() + 10.0),
                Align2::LEFT_CENTER,
                clock(tick as f64 * step),
                FontId::proportional(11.0),
                palette(ui).quiet,
            );
        }
    }

    /// At most one mark to a point of width, however many there are. A refusal is a cross.
    fn paint_marks(&self, ui: &Ui, painter: &Painter, area: Rect) {
        let colours = palette(ui);
        for (index, (marks, colour)) in self
            .tracks
            .iter()
            .zip([colours.quiet, colours.link, colours.caution, colours.good, colours.text])
            .enumerate()
        {
            let (middle, mut painted) =
                (area.top() + RULER_HEIGHT + TRACK_HEIGHT * (index as f32 + 0.5), [f32::MIN; 2]);
            for mark in marks
                .iter()
                .filter(|mark| mark.end >= self.view.0)
                .take_while(|mark| mark.time <= self.view.0 + self.view.1)
            {
                let (x, last) =
                    (self.x_of(mark.time, area).round(), &mut painted[usize::from(mark.is_trouble)]);
                if std::mem::replace(last, x) == x && mark.end == mark.time {
                    continue;
                } else if mark.is_trouble {
                    painter.text(
                        pos2(x, middle),
                        Align2::CENTER_CENTER,
                        icon::BAD,
                        crate::theme::icon_font(15.0),
                        colours.bad,
                    );
                    continue;
                }
                let span = Rect::from_min_max(
                    pos2(x - 1.0, middle - 6.0),
                    pos2(self.x_of(mark.end, area).max(x) + 1.0, middle + 6.0),
                );
                painter.rect_filled(
                    span,
                    1,
                    colour.gamma_multiply(if mark.end > mark.time { 0.6 } else { 0.9 }),
                );
            }
        }
    }
}
