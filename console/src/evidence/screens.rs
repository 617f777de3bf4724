//! The screen before and now, compared in three ways.

use deskgate_api::{Evidence, Rect as Pixels};
use eframe::egui::{Align2, Color32, FontId, Key, Rect, Sense, Slider, Stroke, Ui, pos2, vec2};

use super::fields::FieldList;
use crate::picture::{PanZoom, Picture, Placed, rect_of};
use crate::theme::{ACCENT, CHANGE_MARK, TARGET_MARK};
use crate::widgets::{Widgets, named, shifted_arrow};

/// More numbers than this would cover the screen.
const MAX_TAGS: u32 = 12;
const MAX_MARKS: usize = 200;
const PAN_PIXELS: f32 = 120.0;
/// With less room, the tools would overlap.
const ONE_ROW_WIDTH: f32 = 520.0;

#[derive(Clone, Copy, PartialEq)]
enum Comparison {
    Highlight,
    SideBySide,
    Slider,
}

const COMPARISONS: [(Comparison, &str); 3] = [
    (Comparison::Highlight, "Highlight"),
    (Comparison::SideBySide, "Side by side"),
    (Comparison::Slider, "Slider"),
];

pub struct Screens {
    way: Comparison,
    pan_zoom: PanZoom,
    /// How much of the width shows the earlier screen.
    share: f32,
}

impl Default for Screens {
    fn default() -> Self {
        Self { way: Comparison::Highlight, pan_zoom: PanZoom::default(), share: 0.5 }
    }
}

impl Screens {
    pub fn go_to(&mut self, place: Option<Pixels>) {
        if let Some(place) = place {
            self.pan_zoom =
                PanZoom { zoom: self.pan_zoom.zoom.or(Some(1.0)), centre: rect_of(place).center() };
        }
    }

    pub fn ui(
        &mut self,
        ui: &mut Ui,
        evidence: &Evidence,
        (before, now): (Option<&Picture>, &Picture),
        fields: &FieldList,
    ) {
        self.tools_ui(ui, evidence, before.is_some());
        let (room, sense) = (ui.available_rect_before_wrap(), Sense::CLICK | Sense::DRAG);
        let placed = match (self.way, before) {
            (Comparison::SideBySide, Some(before)) => {
                let is_wide = room.aspect_ratio() > now.aspect_ratio();
                let (first, second) = if is_wide {
                    room.split_left_right_at_fraction(0.5)
                } else {
                    room.split_top_bottom_at_fraction(0.5)
                };
                let [earlier, placed] =
                    [(first, before, "The screen before"), (second, now, "The screen now")].map(
                        |(room, picture, name)| {
                            self.pan_zoom.show(ui, room.shrink(3.0), picture, name, sense)
                        },
                    );
                evidence.changed_regions.iter().for_each(|region| earlier.mark(*region, CHANGE_MARK, 1.0));
                caption(&earlier, Align2::LEFT_TOP, "Before");
                caption(&placed, Align2::LEFT_TOP, "Now");
                self.pan_zoom.follow_pointer(ui, &earlier);
                placed
            }
            _ => self.pan_zoom.show(ui, room, now, "The screen now", sense),
        };
        self.pan_zoom.follow_pointer(ui, &placed);
        match (self.way, before) {
            (Comparison::Slider, Some(before)) => self.wipe_ui(ui, &placed, before),
            _ => mark(&placed, evidence, fields),
        }
    }

    fn tools_ui(&mut self, ui: &mut Ui, evidence: &Evidence, has_before: bool) {
        if ui.shortcut(Key::V) {
            self.way = COMPARISONS[(self.way as usize + 1) % COMPARISONS.len()].0;
        }
        self.pan_zoom.centre += shifted_arrow(ui) * PAN_PIXELS;
        let zooms = |ui: &mut Ui| {
            let (was_whole, by_key) = (self.pan_zoom.zoom.is_none(), ui.shortcut(Key::Z));
            if ui
                .selectable_label(self.pan_zoom.zoom == Some(1.0), "Real pixels")
                .on_hover_text("Z, or a double click. The wheel zooms")
                .clicked()
                || (by_key && was_whole)
            {
                let first_change =
                    evidence.fields.iter().filter(|field| field.is_changed()).find_map(|field| field.bounds);
                let centre = first_change
                    .or(evidence.target.as_ref().map(|target| target.bounds))
                    .filter(|_| was_whole);
                self.pan_zoom = PanZoom {
                    zoom: Some(1.0),
                    centre: centre.map_or(self.pan_zoom.centre, |area| rect_of(area).center()),
                };
            }
            if ui.selectable_label(was_whole, "Fit").clicked() || (by_key && !was_whole) {
                self.pan_zoom.zoom = None;
            }
        };
        let ways = |ui: &mut Ui| {
            if !has_before {
                ui.note("The screen when it was held");
                return;
            }
            COMPARISONS.into_iter().for_each(|(way, name)| _ = ui.choice(&mut self.way, way, name));
            if self.way == Comparison::Slider {
                let slider = ui.add(Slider::new(&mut self.share, 0.0..=1.0).show_value(false).step_by(0.02));
                named(ui, slider, "How much of the earlier screen shows");
            }
        };
        if ui.available_width() < ONE_ROW_WIDTH {
            ui.horizontal_wrapped(ways);
            ui.split(26.0, zooms, |_| {});
        } else {
            ui.split(26.0, zooms, ways);
        }
    }

    fn wipe_ui(&mut self, ui: &mut Ui, placed: &Placed, before: &Picture) {
        let shown = placed.response.rect;
        let (left, _) = shown.split_left_right_at_fraction(self.share);
        let grip = ui.interact(
            Rect::from_center_size(left.right_center(), vec2(28.0, shown.height())),
            ui.scope_id().with("wipe"),
            Sense::DRAG,
        );
        if let Some(at) =
            grip.on_hover_cursor(eframe::egui::CursorIcon::ResizeHorizontal).interact_pointer_pos()
        {
            self.share = ((at.x - shown.left()) / shown.width()).clamp(0.0, 1.0);
        }
        placed.paint(before, left);
        placed.painter.vline(left.right(), shown.y_range(), Stroke::new(2.0, ACCENT));
        placed.painter.circle_filled(left.right_center(), 13.0, ACCENT);
        placed.painter.text(
            left.right_center(),
            Align2::CENTER_CENTER,
            "‹ ›",
            FontId::proportional(16.0),
            Color32::WHITE,
        );
        caption(placed, Align2::LEFT_TOP, "Before");
        caption(placed, Align2::RIGHT_TOP, "Now");
    }
}

fn caption(placed: &Placed, corner: Align2, words: &str) {
    let galley = placed.painter.layout_no_wrap(words.into(), FontId::proportional(12.0), Color32::WHITE);
    let area =
        corner.align_size_within_rect(galley.size() + vec2(12.0, 4.0), placed.response.rect.shrink(4.0));
    placed.painter.rect_filled(area, 4, Color32::from_black_alpha(200));
    placed.painter.galley(pos2(area.left() + 6.0, area.top() + 2.0), galley, Color32::WHITE);
}

fn mark(placed: &Placed, evidence: &Evidence, fields: &FieldList) {
    evidence
        .changed_regions
        .iter()
        .for_each(|region| placed.mark(*region, CHANGE_MARK.gamma_multiply(0.6), 1.0));
    let places = (1..)
        .zip(&fields.changed)
        .filter_map(|(number, index)| Some((number, evidence.fields[*index].bounds?)));
    let is_numbered = fields.is_numbered();
    for (number, place) in places.take(MAX_MARKS) {
        placed.mark(place, CHANGE_MARK, if is_numbered { 2.0 } else { 1.0 });
        if is_numbered && number <= MAX_TAGS {
            placed.tag(place, &number.to_string(), CHANGE_MARK, Color32::BLACK);
        }
    }
    if let Some(target) = &evidence.target {
        placed.mark(target.bounds, TARGET_MARK, 2.5);
        placed.tag(
            target.bounds,
            if target.point.is_some() { "The click goes here" } else { "The key goes here" },
            TARGET_MARK,
            Color32::WHITE,
        );
    }
    if let Some(place) = fields.pointed_at.and_then(|index| evidence.fields[index].bounds) {
        placed.mark(place.grown(3), ACCENT, 3.0);
    }
}
