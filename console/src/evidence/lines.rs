//! Fields as one line for each row of a table, so that a long document fits on a screen.

use deskgate_api::{FieldChange, Source};
use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{FontId, Label, Ui};

use crate::text;
use crate::theme::palette;

const SIZE: f32 = 12.5;
/// So that the values of most rows stand one above the other.
const TITLE_WIDTH: f32 = 190.0;
/// In a line, a shorter value is read at a glance, and marks would only clutter it.
const MIN_MARKED_BYTES: usize = 9;

/// Groups neighbours that are cells of one row.
pub fn grouped(fields: &[FieldChange], indexes: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut lines: Vec<Vec<usize>> = Vec::new();
    for index in indexes {
        let field = &fields[index];
        let is_beside = |other: &usize| {
            let other = &fields[*other];
            field.row.is_some()
                && (&other.section, &other.row) == (&field.section, &field.row)
                && other.label != field.label
        };
        match lines.last_mut().filter(|line| line.iter().all(is_beside)) {
            Some(line) => line.push(index),
            None => lines.push(vec![index]),
        }
    }
    lines
}

/// The value before and after, with the characters that differ marked.
pub fn append_change(ui: &Ui, job: &mut LayoutJob, field: &FieldChange, size: f32) {
    let colours = palette(ui);
    let [before, after] =
        [&field.before, &field.after].map(|value| value.as_ref().map(|value| text::drawable(ui, value)));
    let marks = before
        .as_ref()
        .zip(after.as_ref())
        .filter(|(_, after)| size > SIZE || after.len() >= MIN_MARKED_BYTES)
        .map(|(before, after)| text::differences(before, after))
        .unwrap_or_default();
    let format = |colour| TextFormat::simple(FontId::proportional(size), colour);
    let remark = TextFormat { italics: true, ..format(colours.quiet) };
    for ((value, marks), (colour, absent, then)) in [before, after].into_iter().zip(marks).zip([
        (colours.quiet, if field.source == Source::Wire { "set" } else { "added" }, " → "),
        (colours.caution, "removed", ""),
    ]) {
        match value.as_deref() {
            None => job.append(absent, 0.0, remark.clone()),
            Some("") => job.append("empty", 0.0, remark.clone()),
            Some(value) => text::append(job, value, format(colour), &marks),
        }
        job.append(then, 0.0, format(colours.quiet));
    }
    if field.is_provisional() {
        job.append(" (provisional)", 0.0, remark);
    }
}

pub fn line_ui(ui: &mut Ui, cells: &[&FieldChange]) {
    let (colours, mut job) = (palette(ui), LayoutJob::default());
    let write = |job: &mut LayoutJob, words: &str, colour| {
        text::append(
            job,
            &text::drawable(ui, words),
            TextFormat::simple(FontId::proportional(SIZE), colour),
            &[],
        );
    };
    let is_changed = cells.iter().any(|cell| cell.is_changed());
    if let Some(row) = &cells[0].row {
        write(&mut job, row, if is_changed { colours.strong } else { colours.text });
        let width = ui.painter().layout_job(job.clone()).size().x;
        job.append(
            " ",
            (TITLE_WIDTH - width).max(12.0),
            TextFormat::simple(FontId::proportional(SIZE), colours.quiet),
        );
    }
    for cell in cells {
        write(&mut job, &format!("{}  ", cell.label), colours.quiet);
        match cell.after.as_deref().filter(|value| !value.is_empty()) {
            // A new row would say "added" in every cell.
            Some(value)
                if cell.before.is_none()
                    && cell.row.is_some()
                    && cell.source != Source::Wire
                    && !cell.is_provisional() =>
            {
                write(&mut job, &format!("+ {value}"), colours.caution)
            }
            _ if cell.is_changed() => append_change(ui, &mut job, cell, SIZE),
            value => write(&mut job, value.unwrap_or("–"), colours.text),
        }
        if let Some(check) = cell.check.as_ref().filter(|check| !check.matches) {
            write(&mut job, &format!("  expected {}", check.expected), colours.bad);
        }
        write(&mut job, "     ", colours.quiet);
    }
    ui.add(Label::new(job).wrap().selectable(false));
}
