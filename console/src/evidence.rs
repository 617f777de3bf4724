//! The facts of an approval, drawn the same for a reviewer and in a replay.

use deskgate_api::{Evidence, FieldChange, Rect, Source, visible};
use eframe::egui::{Align, Color32, Frame, Label, Layout, RichText, ScrollArea, Ui, Vec2, vec2};

use crate::picture::Picture;
use crate::theme::{self, BAD, BRIGHT, CHANGED, QUIET, TARGET, TEXT, section_ui, text};

/// Below this width a row stacks its parts.
const TABLE_WIDTH: f32 = 560.0;

#[derive(Default)]
pub struct Pictures {
    pub before: Option<Picture>,
    pub now: Option<Picture>,
    /// The start of a file that waits to leave.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Zoom {
    #[default]
    SideBySide,
    Before,
    Now,
}

/// `pointed_at` is the field under the reviewer's pointer.
pub fn screenshots_ui(
    ui: &mut Ui,
    evidence: &Evidence,
    pictures: &Pictures,
    zoom: &mut Zoom,
    pointed_at: Option<Rect>,
) {
    ui.horizontal(|ui| {
        if pictures.before.is_some() {
            for (choice, label) in
                [(Zoom::SideBySide, "Side by side"), (Zoom::Before, "Before"), (Zoom::Now, "Now")]
            {
                ui.selectable_value(zoom, choice, label);
            }
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                ui.label(text("Changes in amber, the target in red. Source: the pixels", QUIET).small());
            });
        }
    });
    let marked = |ui: &mut Ui, picture: &Picture, space: Vec2, is_now: bool| {
        let placed =
            picture.fitted_ui(ui, space, if is_now { "The screen now" } else { "The screen before" });
        evidence.changed_regions.iter().for_each(|region| placed.mark(ui, *region, CHANGED, 1.5));
        if is_now {
            evidence.target.iter().for_each(|target| placed.mark(ui, target.bounds, TARGET, 3.0));
            pointed_at.into_iter().for_each(|field| placed.mark(ui, field, theme::ACCENT, 3.0));
        }
    };
    let shown = [(&pictures.before, false, Zoom::Before), (&pictures.now, true, Zoom::Now)];
    if *zoom == Zoom::SideBySide {
        ui.columns(2, |columns| {
            let present =
                shown.into_iter().filter_map(|(picture, is_now, _)| Some((picture.as_ref()?, is_now)));
            for (ui, (picture, is_now)) in columns.iter_mut().zip(present) {
                ui.label(text(if is_now { "Now" } else { "Before" }, QUIET).small());
                marked(ui, picture, vec2(ui.available_width(), f32::INFINITY), is_now);
            }
        });
    } else if let Some((Some(picture), is_now, _)) = shown.into_iter().find(|(.., choice)| choice == zoom) {
        ScrollArea::horizontal().show(ui, |ui| marked(ui, picture, Vec2::INFINITY, is_now));
    }
}

/// The whole action, and the warnings.
pub fn preface_ui(ui: &mut Ui, evidence: &Evidence) {
    for line in evidence.covered_actions() {
        ui.add(Label::new(text(&line, QUIET)).wrap());
    }
    evidence
        .warnings
        .iter()
        .for_each(|warning| theme::notice_ui(ui, &format!("Warning: {warning}"), CHANGED));
}

/// Gives the place of the field under the pointer.
pub fn fields_ui(ui: &mut Ui, evidence: &Evidence, pictures: &Pictures, changed: bool) -> Option<Rect> {
    let fields: Vec<_> = evidence.fields.iter().filter(|field| field.is_changed() == changed).collect();
    match (changed, fields.len()) {
        (true, 0) if evidence.request.is_none() => section_ui(ui, "No field has changed"),
        (_, 0) => {}
        (true, count) => section_ui(ui, &format!("Changed fields ({count})")),
        (false, count) => section_ui(ui, &format!("Unchanged fields ({count})")),
    }
    let pointed_at = ui.scope(|ui| {
        ui.spacing_mut().item_spacing.y = if changed { 4.0 } else { 0.0 };
        let mut pointed_at = None;
        for field in fields {
            if field_ui(ui, field, pictures) {
                pointed_at = field.bounds;
            }
        }
        pointed_at
    });
    pointed_at.inner
}

fn field_ui(ui: &mut Ui, field: &FieldChange, pictures: &Pictures) -> bool {
    let is_changed = field.is_changed();
    let fill = if is_changed { CHANGED.gamma_multiply(0.12) } else { Color32::TRANSPARENT };
    let place: Vec<_> = [Some(&field.section), field.row.as_ref()]
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty())
        .map(String::as_str)
        .collect();
    let source = match field.source {
        Source::Guest => "the guest's report",
        Source::Pixels => "OCR of the pixels",
        Source::Wire => "the wire",
        Source::File => "the file itself",
    };
    let row = Frame::NONE
        .fill(fill)
        .corner_radius(4)
        .inner_margin(vec2(10.0, if is_changed { 7.0 } else { 2.0 }))
        .show(ui, |ui| {
            let width = ui.available_width();
            let is_table = width >= TABLE_WIDTH;
            let cell = |ui: &mut Ui, share: f32, content: &dyn Fn(&mut Ui)| {
                let width = if is_table { share * width - 8.0 } else { width };
                ui.allocate_ui_with_layout(vec2(width, 0.0), Layout::top_down(Align::Min), |ui| {
                    ui.set_width(width);
                    content(ui);
                });
            };
            let label = |ui: &mut Ui, text: RichText| _ = ui.add(Label::new(text).wrap());
            ui.with_layout(
                if is_table { Layout::left_to_right(Align::Min) } else { Layout::top_down(Align::Min) },
                |ui| {
                    let name = if field.label.is_empty() { "(no label)" } else { &field.label };
                    cell(ui, 0.17, &|ui| label(ui, text(name, if is_changed { BRIGHT } else { QUIET })));
                    cell(ui, 0.37, &|ui| {
                        label(ui, value_text(field));
                        if let Some(area) = field.bounds.filter(|_| field.source == Source::Pixels) {
                            [&pictures.before, &pictures.now]
                                .into_iter()
                                .flatten()
                                .for_each(|picture| picture.crop_ui(ui, area));
                        }
                    });
                    cell(ui, 0.31, &|ui| label(ui, text(&place.join(" › "), QUIET).small()));
                    cell(ui, 0.15, &|ui| label(ui, text(source, QUIET).small()));
                },
            );
        });
    row.response.contains_pointer()
}

fn value_text(field: &FieldChange) -> RichText {
    let shown = |value: &String| if value.is_empty() { "(empty)".to_owned() } else { value.clone() };
    match (&field.before, &field.after) {
        (_, Some(same)) if !field.is_changed() => {
            text(&shown(same), if same.is_empty() { QUIET } else { TEXT })
        }
        (Some(before), Some(after)) => {
            text(&format!("{}  →  {}", shown(before), shown(after)), CHANGED).size(15.0)
        }
        (None, Some(after)) => text(&format!("new: {}", shown(after)), CHANGED).size(15.0),
        (Some(before), None) => text(&format!("removed: {}", shown(before)), BAD).size(15.0),
        (None, None) => text("(not read)", QUIET),
    }
}

/// What the gateway saw: earlier writes, and the held request itself.
pub fn wire_ui(ui: &mut Ui, evidence: &Evidence) {
    if !evidence.writes.is_empty() {
        section_ui(ui, "Already written without an approval. Source: the wire");
    }
    for write in &evidence.writes {
        let values: Vec<_> =
            write.values.iter().map(|value| format!("{} = {}", value.field, value.value)).collect();
        let line =
            format!("{:.0}, session {}, {}: {}", write.time, write.session, write.record, values.join(", "));
        ui.add(Label::new(text(&line, TEXT)).wrap());
    }
    if let Some(request) = &evidence.request {
        section_ui(ui, "The request. Source: the wire");
        let calls = request.calls.iter().map(|call| format!("{} {:#}", call.method, call.params));
        let parts: Vec<_> = [format!("{} {}", request.method, request.path)]
            .into_iter()
            .chain(calls)
            .chain(request.body.clone())
            .collect();
        let lines: Vec<_> = parts.iter().flat_map(|part| part.split('\n')).map(visible).collect();
        ui.add(Label::new(RichText::new(lines.join("\n")).monospace().color(TEXT)).wrap());
    }
}

pub fn file_ui(ui: &mut Ui, evidence: &Evidence, pictures: &Pictures) {
    let Some(file) = &evidence.file else { return };
    let Some(start) = &pictures.file else {
        return section_ui(ui, "The file shows only to a reviewer, while it waits");
    };
    let is_whole = start.len() as u64 == file.bytes;
    section_ui(
        ui,
        if is_whole {
            "The file"
        } else {
            "Part of the file, as text. Save all of it with deskgate approval --save-file"
        },
    );
    let lines: Vec<_> = start.lines().map(visible).collect();
    ScrollArea::vertical()
        .id_salt("file")
        .max_height(240.0)
        .show(ui, |ui| ui.add(Label::new(RichText::new(lines.join("\n")).monospace().color(TEXT)).wrap()));
}

pub fn agent_note_ui(ui: &mut Ui, evidence: &Evidence) {
    if let Some(note) = &evidence.agent_note {
        section_ui(ui, "The agent's own words, unverified");
        Frame::NONE
            .stroke((1.0, theme::LINE))
            .corner_radius(4)
            .inner_margin(8)
            .show(ui, |ui| ui.add(Label::new(text(note, QUIET).italics()).wrap()));
    }
}
