//! The warnings and the field diff, as one list. Only the rows in view are laid out.

use std::collections::BTreeSet;

use deskgate_api::{Evidence, FaintText, FieldChange, Source};
use eframe::egui::accesskit::Role;
use eframe::egui::style::ScrollAnimation;
use eframe::egui::text::LayoutJob;
use eframe::egui::{
    Align, Align2, Color32, FontId, Frame, Key, Label, Rect, ScrollArea, Sense, Ui, UiBuilder, Vec2,
    WidgetInfo, vec2,
};

use super::{Pictures, lines};
use crate::theme::{CHANGE_MARK, palette};
use crate::widgets::Widgets;
use crate::{icon, scroll, text};

const GAP: f32 = 4.0;
/// A reviewer has to see this many first rows of a longer list, and its last.
const MAX_ROWS_TO_SEE: usize = 50;
/// With more changed fields, each row of a table gets one line in place of a card for each cell.
const MAX_CARDS: usize = 5;

enum Row {
    Mismatch(String),
    Warning(String),
    /// The index of a faint text.
    Faint(usize),
    Title(String),
    Remark(String),
    /// The field's index, and its number among the changed ones.
    Field(usize, Option<usize>),
    /// The indexes of its fields.
    Line(Vec<usize>),
}

pub struct FieldList {
    /// Each with its height, which is a guess until it has been drawn.
    rows: Vec<(Row, f32)>,
    /// The indexes of the changed fields, in their order.
    pub changed: Vec<usize>,
    /// The field under the pointer, or else the one that was chosen.
    pub pointed_at: Option<usize>,
    chosen: Option<usize>,
    /// The rows that have still to be seen.
    unseen: BTreeSet<usize>,
}

impl Row {
    fn fields(&self) -> &[usize] {
        match self {
            Self::Field(index, _) => std::slice::from_ref(index),
            Self::Line(indexes) => indexes,
            _ => &[],
        }
    }

    fn gap(&self) -> f32 {
        if matches!(self, Self::Line(_)) { 0.0 } else { GAP }
    }
}

fn needs_picture(field: &FieldChange) -> bool {
    field.source == Source::Pixels || field.doubt.is_some()
}

/// Lines under a title for each section. Columns that have no label come last.
fn line_rows(fields: &[FieldChange], indexes: &[usize], what: &str) -> Vec<Row> {
    let (mut indexes, mut rows, mut last) = (indexes.to_vec(), Vec::new(), None);
    indexes.sort_by_key(|index| fields[*index].unlabelled);
    for part in indexes.chunk_by(|one, other| fields[*one].unlabelled == fields[*other].unlabelled) {
        for line in lines::grouped(fields, part.iter().copied()) {
            let first = &fields[line[0]];
            let heading = (&first.section, first.source, first.unlabelled);
            if last.replace(heading) != Some(heading) {
                let place = Some(&first.section)
                    .filter(|section| !section.is_empty())
                    .map(|section| format!(": {section}"));
                let kind = if first.unlabelled { ", other columns as they are stored" } else { "" };
                rows.push(Row::Title(format!(
                    "{what}{}{kind}  ·  Source: {}",
                    place.unwrap_or_default(),
                    first.source.describe()
                )));
            }
            rows.push(Row::Line(line));
        }
    }
    rows
}

impl FieldList {
    pub fn new(evidence: &Evidence) -> Self {
        let (changed, unchanged): (Vec<_>, Vec<_>) = (0..evidence.fields.len()).partition(|index| {
            evidence.fields[*index].is_changed() || evidence.fields[*index].doubt.is_some()
        });
        let mut rows = mismatch_rows(evidence);
        if let (Some(_), Some(words)) = (evidence.asks, &evidence.agent_note) {
            let rows = [Row::Title("The agent's own words, unverified".into()), Row::Remark(words.clone())];
            let rows = rows.map(|row| (row, 24.0)).into();
            return Self { rows, changed, pointed_at: None, chosen: None, unseen: [0, 1].into() };
        }
        for warning in &evidence.warnings {
            rows.push(Row::Warning(warning.clone()));
            rows.extend(
                (0..evidence.faint_texts.len()).filter(|_| warning == FaintText::WARNING).map(Row::Faint),
            );
        }
        if evidence.fields.iter().any(|field| field.source == Source::Pixels)
            && evidence.warnings.iter().all(|warning| warning != Source::OCR_WARNING)
        {
            rows.push(Row::Warning(Source::OCR_WARNING.into()));
        }
        let unapproved = evidence.writes.iter().filter(|write| write.approved_call.is_none()).count();
        if unapproved > 0 {
            rows.push(Row::Warning(format!(
                "{} had already reached the application without an approval; see below",
                text::counted(unapproved, "edit")
            )));
        }
        let is_compact = changed.len() > MAX_CARDS && !evidence.fields.iter().any(needs_picture);
        if is_compact {
            rows.extend(line_rows(&evidence.fields, &changed, "Changed"));
        } else {
            rows.push(Row::Title(if changed.is_empty() {
                "No field has changed".into()
            } else {
                format!("{} changed", changed.len())
            }));
            rows.extend((1..).zip(&changed).map(|(number, index)| Row::Field(*index, Some(number))));
        }
        if !evidence.writes.is_empty() {
            rows.push(Row::Title("Earlier writes. Source: the wire".into()));
        }
        for write in &evidence.writes {
            rows.push(Row::Remark(format!("{}: {}", text::when(write.time), write.describe())));
        }
        if !evidence.later_actions.is_empty() {
            rows.push(Row::Title("The approval also lets these be tried".into()));
            rows.extend(evidence.later_actions.iter().map(|action| Row::Remark(action.to_string())));
        }
        let titled = |title: &str, words: String| [Row::Title(title.into()), Row::Remark(words)];
        rows.extend(
            evidence.action_in_words().into_iter().flat_map(|words| titled("The whole action", words)),
        );
        let unseen = (0..rows.len().min(MAX_ROWS_TO_SEE)).chain([rows.len() - 1]).collect();
        rows.extend(
            evidence
                .agent_note
                .iter()
                .flat_map(|note| titled("The agent's own words, unverified", note.clone())),
        );
        if is_compact {
            rows.extend(line_rows(&evidence.fields, &unchanged, "Unchanged"));
        } else {
            rows.extend(
                (!unchanged.is_empty()).then(|| Row::Title(format!("{} unchanged", unchanged.len()))),
            );
            rows.extend(unchanged.into_iter().map(|index| Row::Field(index, None)));
        }
        let guess = |row: Row| match row {
            Row::Field(_, Some(_)) => (row, 76.0),
            Row::Line(_) => (row, 16.0),
            _ => (row, 24.0),
        };
        Self { rows: rows.into_iter().map(guess).collect(), changed, pointed_at: None, chosen: None, unseen }
    }

    /// Whether the changed fields have numbers, which the screenshot then shows too.
    pub fn is_numbered(&self) -> bool {
        self.rows.iter().any(|(row, _)| matches!(row, Row::Field(_, Some(_))))
    }

    pub fn was_seen(&self) -> bool {
        self.unseen.is_empty()
    }

    /// Gives the field that was chosen just now.
    pub fn ui(&mut self, ui: &mut Ui, evidence: &Evidence, pictures: &Pictures) -> Option<usize> {
        let next = self
            .chosen
            .and_then(|chosen| self.changed.iter().position(|index| *index == chosen))
            .map_or(0, |at| (at + 1) % self.changed.len());
        let by_key = self.changed.get(next).copied().filter(|_| ui.shortcut(Key::F));
        let (mut chosen, mut hovered) = (by_key, None);
        ScrollArea::vertical().id_salt("fields").auto_shrink(false).show_viewport(ui, |ui, view| {
            let wanted = self.unseen.first().copied().filter(|_| ui.shortcut(Key::End));
            scroll::by_keys(ui);
            let (origin, width, mut top) = (ui.max_rect().min, ui.available_width(), 0.0);
            for (number, (row, height)) in self.rows.iter_mut().enumerate() {
                let area = Rect::from_min_size(origin + vec2(0.0, top), vec2(width, *height));
                let (field, has) = (row.fields().first().copied(), |one: Option<usize>| {
                    one.is_some_and(|one| row.fields().contains(&one))
                });
                if has(by_key) {
                    ui.scroll_to_rect_animation(area, Some(Align::Center), ScrollAnimation::none());
                } else if wanted == Some(number) {
                    let end = area.with_min_y(area.bottom() - area.height().min(view.height() - 2.0 * GAP));
                    ui.scroll_to_rect_animation(end, Some(Align::Min), ScrollAnimation::none());
                }
                if top + *height >= view.top() && top <= view.bottom() {
                    let sense = if field.is_some() { Sense::click() } else { Sense::hover() };
                    let mut inner =
                        ui.new_child(UiBuilder::new().id_salt(number).max_rect(area).sense(sense));
                    row_ui(&mut inner, row, evidence, pictures, has(self.pointed_at));
                    let (response, drawn) = (inner.response(), inner.min_rect().height());
                    if (std::mem::replace(height, drawn) - drawn).abs() > 0.5 {
                        ui.ctx().request_repaint();
                    }
                    if (view.top()..=view.bottom() + 1.0).contains(&(top + *height))
                        && self.unseen.remove(&number)
                    {
                        ui.ctx().request_repaint();
                    }
                    if let Some(index) = field {
                        response.widget_info(|| {
                            let fields = row.fields().iter().map(|index| spoken(&evidence.fields[*index]));
                            WidgetInfo::labeled(Role::Button, true, Vec::from_iter(fields).join(". "))
                        });
                        hovered = (response.contains_pointer() || response.has_focus())
                            .then_some(index)
                            .or(hovered);
                        chosen = response.clicked().then_some(index).or(chosen);
                    }
                }
                top += *height + row.gap();
            }
            ui.set_min_size(vec2(width, top));
        });
        self.chosen = chosen.or(self.chosen);
        if std::mem::replace(&mut self.pointed_at, hovered.or(self.chosen)) != self.pointed_at
            || chosen.is_some()
        {
            ui.ctx().request_repaint();
        }
        chosen
    }
}

fn mismatch_rows(evidence: &Evidence) -> Vec<Row> {
    let checked: Vec<_> =
        evidence.fields.iter().filter_map(|field| Some((field, field.check.as_ref()?))).collect();
    let mismatches = checked.iter().filter(|(_, check)| !check.matches).map(|(field, check)| {
        let row = field.row.as_ref().map(|row| format!(", in row {row},")).unwrap_or_default();
        let shown = field
            .after
            .as_deref()
            .map_or("not there", |value| if value.is_empty() { "empty" } else { value });
        Row::Mismatch(format!("{}{row} is {shown}. Expected: {}", field.label, check.expected))
    });
    let mismatches: Vec<_> = mismatches.collect();
    let title = match (checked.len(), mismatches.len()) {
        (0, _) => None,
        (all, 0) => Some(format!("{} as the operator expects", text::counted(all, "value"))),
        (all, wrong) => Some(format!("{wrong} of {all} not as the operator expects")),
    };
    title.map(Row::Title).into_iter().chain(mismatches).collect()
}

fn spoken(field: &FieldChange) -> String {
    let [before, after] = [&field.before, &field.after].map(|value| value.as_deref().unwrap_or("nothing"));
    let value =
        if field.is_changed() { format!("changed from {before} to {after}") } else { format!("is {after}") };
    deskgate_api::visible(&format!(
        "{} {value}. {}. Source: {}",
        field.label,
        field.place(),
        field.source.describe()
    ))
}

fn origin(field: &FieldChange) -> String {
    let place =
        Some(&field.section).filter(|section| !section.is_empty()).map(|section| format!("{section}  ·  "));
    let check = field
        .check
        .as_ref()
        .map(|check| if check.matches { "  ·  As expected" } else { "  ·  Not as expected" });
    format!("{}Source: {}{}", place.unwrap_or_default(), field.source.describe(), check.unwrap_or_default())
}

fn row_ui(ui: &mut Ui, row: &Row, evidence: &Evidence, pictures: &Pictures, is_pointed_at: bool) {
    let colours = palette(ui);
    (ui.spacing_mut().item_spacing.y, ui.spacing_mut().interact_size.y) = (3.0, 0.0);
    let (field, number) = match row {
        Row::Mismatch(words) => return ui.notice(icon::BAD, words, colours.bad),
        Row::Warning(words) => return ui.notice(icon::WARNING, words, colours.caution),
        Row::Faint(index) => {
            let faint = &evidence.faint_texts[*index];
            ui.say(&faint.describe(), 13.0, colours.caution);
            let whole = deskgate_api::Rect { x: 0, y: 0, ..faint.area };
            return pictures.faint[*index]
                .iter()
                .for_each(|picture| picture.crop_ui(ui, whole, "The faint text, enhanced"));
        }
        Row::Title(words) => {
            ui.add_space(3.0);
            return drop(ui.note(words));
        }
        Row::Line(indexes) => {
            let fill = if is_pointed_at { colours.link.gamma_multiply(0.16) } else { Color32::TRANSPARENT };
            Frame::NONE.fill(fill).corner_radius(3).show(ui, |ui| {
                ui.set_width(ui.available_width());
                lines::line_ui(ui, &Vec::from_iter(indexes.iter().map(|index| &evidence.fields[*index])));
            });
            return;
        }
        Row::Remark(words) => return drop(ui.say(words, 13.0, colours.text)),
        Row::Field(index, number) => (&evidence.fields[*index], *number),
    };
    ui.style_mut().interaction.selectable_labels = false;
    let label = if field.label.is_empty() { "(no label)" } else { &field.label };
    let name = field.row.as_ref().map_or(label.to_owned(), |row| format!("{label}, in row {row}"));
    let edge = if is_pointed_at { colours.link } else { Color32::TRANSPARENT };
    let frame = Frame::NONE.corner_radius(6).stroke((1.0, edge));
    let frame = if number.is_some() {
        frame.fill(colours.raised.gamma_multiply(0.7)).inner_margin(vec2(10.0, 8.0))
    } else {
        frame.inner_margin(vec2(4.0, 1.0))
    };
    frame.show(ui, |ui| {
        ui.set_width(ui.available_width());
        if let Some(number) = number {
            ui.horizontal(|ui| {
                number_ui(ui, number);
                ui.say(&name, 14.0, colours.strong);
            });
            let (mut change, is_long) =
                (LayoutJob::default(), field.before.iter().chain(&field.after).any(|value| value.len() > 60));
            lines::append_change(ui, &mut change, field, if is_long { 14.0 } else { 19.0 });
            ui.add(Label::new(change).wrap());
            ui.say(&origin(field), 11.5, colours.quiet);
            if let Some(doubt) = &field.doubt {
                ui.notice(icon::WARNING, doubt, colours.caution);
            }
        } else {
            ui.columns_const(|[left, right]| {
                left.say_briefly(&name, 12.5, colours.quiet)
                    .on_hover_text(text::drawable(left, &origin(field)));
                right.say_briefly(
                    field.after.as_deref().filter(|value| !value.is_empty()).unwrap_or("–"),
                    12.5,
                    colours.text,
                );
            });
        }
        if let Some(area) = field.bounds.filter(|_| needs_picture(field)) {
            [pictures.before.as_ref().filter(|_| number.is_some()), pictures.now.as_ref()]
                .into_iter()
                .flatten()
                .for_each(|picture| picture.crop_ui(ui, area, "The pixels that were read"));
        }
    });
}

/// The same number stands at the field's place on the screenshot.
fn number_ui(ui: &mut Ui, number: usize) {
    let galley = ui.painter().layout_no_wrap(number.to_string(), FontId::proportional(12.0), Color32::BLACK);
    let (area, _) = ui.allocate_exact_size(galley.size() + Vec2::new(10.0, 2.0), Sense::hover());
    ui.painter().rect_filled(area, 3, CHANGE_MARK);
    ui.painter().galley(
        Align2::CENTER_CENTER.anchor_size(area.center(), galley.size()).min,
        galley,
        Color32::BLACK,
    );
}
