//! Other people's text, made fit to read: nothing hidden, nothing as an empty box, right-to-left
//! scripts in their order, and the characters that changed marked.

use std::ops::Range;

use deskgate_api::{Timestamp, visible};
use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{Color32, FontId, Stroke, Ui};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_bidi::{BidiInfo, Level};

/// Longer values are marked whole, since comparing them takes time in the square of their length.
const MAX_COMPARED_CHARACTERS: usize = 500;

/// What no font on this machine can draw is spelled out too.
pub fn drawable(ui: &Ui, text: &str) -> String {
    let text = visible(text);
    if text.is_ascii() {
        return text;
    }
    let font = FontId::proportional(13.0);
    let spelled = |c: char| match c.is_ascii() || ui.fonts_mut(|fonts| fonts.has_glyph(&font, c)) {
        true => c.into(),
        false => format!("<U+{:04X}>", u32::from(c)),
    };
    text.chars().map(spelled).collect()
}

pub fn job(ui: &Ui, text: &str, size: f32, colour: Color32) -> LayoutJob {
    let mut job = LayoutJob::default();
    append(&mut job, &drawable(ui, text), TextFormat::simple(FontId::proportional(size), colour), &[]);
    job
}

/// `marks` are byte ranges of `text`, which must be [`drawable`].
pub fn append(job: &mut LayoutJob, text: &str, format: TextFormat, marks: &[Range<usize>]) {
    let marked = TextFormat {
        background: format.color.gamma_multiply(0.22),
        underline: Stroke::new(2.0, format.color),
        ..format.clone()
    };
    let bidi = BidiInfo::new(text, None);
    for paragraph in &bidi.paragraphs {
        let (levels, runs) = bidi.visual_runs(paragraph, paragraph.range.clone());
        for run in runs {
            for piece in pieces(text, run.clone(), levels[run.start], marks) {
                let is_marked = marks.iter().any(|mark| mark.start < piece.end && piece.start < mark.end);
                // egui joins sections that look the same, and would then shape both in one direction.
                let (apart, format) =
                    (if bidi.has_rtl() { 0.01 } else { 0.0 }, if is_marked { &marked } else { &format });
                job.append(&text[piece], apart, format.clone());
            }
        }
    }
}

/// From left to right. egui turns a right-to-left word round, but does not order the words; and a
/// mark inside such a word would break its letters apart.
fn pieces(text: &str, run: Range<usize>, level: Level, marks: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut cuts: Vec<_> = match level.is_rtl() {
        true => {
            let gaps = text[run.clone()].char_indices().filter(|(_, c)| c.is_ascii());
            gaps.flat_map(|(at, _)| [run.start + at, run.start + at + 1]).collect()
        }
        false => {
            marks.iter().flat_map(|mark| [mark.start, mark.end]).filter(|cut| run.contains(cut)).collect()
        }
    };
    cuts.extend([run.start, run.end]);
    cuts.sort();
    cuts.dedup();
    let mut pieces: Vec<_> = cuts.array_windows().map(|[start, end]| *start..*end).collect();
    if level.is_rtl() {
        pieces.reverse();
    }
    pieces
}

/// The byte ranges that differ, in each of the two.
pub fn differences(before: &str, after: &str) -> [Vec<Range<usize>>; 2] {
    let [old, new] = [before, after].map(|text| text.chars().collect::<Vec<_>>());
    if old.len().max(new.len()) > MAX_COMPARED_CHARACTERS {
        return [before, after].map(|text| std::iter::once(0..text.len()).collect());
    }
    let changes = capture_diff_slices(Algorithm::Myers, &old, &new);
    let bytes = |text: &[char], range: Range<usize>| {
        let length = |end: usize| text[..end].iter().map(|c| c.len_utf8()).sum();
        Some(length(range.start)..length(range.end)).filter(|range| !range.is_empty())
    };
    let changed = changes.iter().filter(|change| change.tag() != DiffTag::Equal);
    [
        changed.clone().filter_map(|change| bytes(&old, change.old_range())).collect(),
        changed.filter_map(|change| bytes(&new, change.new_range())).collect(),
    ]
}

/// Formats the time in this machine's zone, with the date unless it is today.
pub fn when(time: Timestamp) -> String {
    let [time, now] =
        [time, Timestamp::now()].map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()));
    time.strftime(if time.date() == now.date() { "%H:%M:%S" } else { "%Y-%m-%d %H:%M" }).to_string()
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Starts the text with a capital.
pub fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_characters_that_changed_are_marked() {
        let marked = |before: &'static str, after: &'static str| {
            let [old, new] = differences(before, after);
            [(before, old), (after, new)]
                .map(|(text, marks)| marks.into_iter().map(|mark| &text[mark]).collect::<Vec<_>>().join("|"))
        };
        assert_eq!(marked("1,250.00", "1,350.00"), ["2", "3"]);
        assert_eq!(marked("Müller 株式", "Möller 株式会社"), ["ü", "ö|会社"]);
    }

    #[test]
    fn right_to_left_words_go_from_the_right_and_numbers_stay_as_they_are() {
        let mut job = LayoutJob::default();
        append(&mut job, "אב גד 96", TextFormat::default(), &[]);
        assert_eq!(job.text, "96 גד אב");
    }
}
