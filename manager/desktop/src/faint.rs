//! Finding lines of text with so little contrast that a person overlooks them, though a model reads them.

use std::ops::Range;
use std::sync::LazyLock;

use deskgate_api::Rect;
use deskgate_recordings::Frame;
use image::{GrayImage, Luma};

use crate::ink::Piece;

/// As WCAG measures it. #ddd on white is 1.36, and a disabled text field of Swing is 1.38.
const MAX_CONTRAST: f32 = 1.37;
/// This many pixels of one colour are a background, and end a line of text.
const BACKGROUND_RUN: usize = 20;
/// Some four letters.
const MIN_WIDTH: usize = 24;
const MIN_STROKES: usize = 3;
/// The smoothed edge of ordinary text is faint too, but only a row or two thick.
const HEIGHTS: Range<usize> = 5..80;
/// How far letters reach above and below the rows in which most of them have strokes.
const ASCENT: i32 = 5;

type Colour = [u8; 3];

static LINEAR: LazyLock<[f32; 256]> = LazyLock::new(|| {
    std::array::from_fn(|value| match value as f32 / 255.0 {
        low @ ..=0.04045 => low / 12.92,
        high => ((high + 0.055) / 1.055).powf(2.4),
    })
});

fn is_faint(ink: Colour, background: Colour) -> bool {
    let linear = &*LINEAR;
    let [one, other] = [ink, background].map(|colour| {
        let [red, green, blue] = colour.map(|value| linear[usize::from(value)]);
        0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
    });
    one.max(other) < MAX_CONTRAST * one.min(other)
}

/// The stretches of one row of pixels that cross several strokes, all of them faint, with their background.
fn stretches(row: &[Colour]) -> Vec<(Range<usize>, Colour)> {
    let (mut runs, mut x) = (Vec::new(), 0);
    for run in row.chunk_by(|a, b| a == b) {
        runs.push((x..x + run.len(), run[0]));
        x += run.len();
    }
    let mut found = Vec::new();
    for busy in
        runs.split(|(columns, _)| columns.len() >= BACKGROUND_RUN).filter(|busy| busy.len() > MIN_STROKES)
    {
        // Between letters the background shows again, so it is the commonest colour among them too.
        let mut widths = std::collections::HashMap::<Colour, usize>::new();
        busy.iter().for_each(|(columns, colour)| *widths.entry(*colour).or_default() += columns.len());
        let beside =
            [busy[0].0.start.checked_sub(1), Some(busy[busy.len() - 1].0.end)].map(|x| row.get(x?).copied());
        let commonest =
            widths.iter().max_by_key(|(colour, width)| (**width, **colour)).map(|(colour, _)| *colour);
        let mut backgrounds =
            Vec::from_iter(beside.into_iter().flatten().filter(|colour| widths.contains_key(colour)));
        backgrounds.extend(commonest.filter(|_| backgrounds.is_empty()));
        backgrounds.dedup();
        for background in backgrounds {
            for part in busy.split(|(_, colour)| !is_faint(*colour, background)) {
                let mut ink = part.iter().filter(|(_, colour)| *colour != background);
                let gaps = part.len() - ink.clone().count();
                let Some(columns) =
                    ink.next().zip(ink.next_back()).map(|(first, last)| first.0.start..last.0.end)
                else {
                    continue;
                };
                found.extend(
                    (gaps >= MIN_STROKES && columns.len() >= MIN_WIDTH).then_some((columns, background)),
                );
            }
        }
    }
    found
}

struct Line {
    columns: Range<usize>,
    rows: Range<usize>,
    background: Colour,
}

/// Joins stretches that lie on top of each other.
fn lines(frame: &Frame) -> Vec<Line> {
    let (mut open, mut closed) = (Vec::<Line>::new(), Vec::new());
    for (y, row) in frame.rows(frame.size().into()).enumerate() {
        for (columns, background) in stretches(row.as_chunks().0) {
            let mut line = Line { columns: columns.clone(), rows: y..y + 1, background };
            for above in open.extract_if(.., |above| {
                above.columns.start < columns.end && columns.start < above.columns.end
            }) {
                line.columns =
                    line.columns.start.min(above.columns.start)..line.columns.end.max(above.columns.end);
                line.rows.start = line.rows.start.min(above.rows.start);
            }
            open.push(line);
        }
        closed.extend(
            open.extract_if(.., |line| line.rows.end <= y).filter(|line| HEIGHTS.contains(&line.rows.len())),
        );
    }
    closed.extend(open.into_iter().filter(|line| HEIGHTS.contains(&line.rows.len())));
    closed
}

/// Black on white. `None` for a ruling or a hatching, whose rows repeat.
fn enhanced(frame: &Frame, Line { columns, rows, background }: Line) -> Option<Piece> {
    let core = Rect {
        x: columns.start as i32,
        y: rows.start as i32,
        width: columns.len() as i32,
        height: rows.len() as i32,
    };
    if std::collections::HashSet::<_>::from_iter(frame.rows(core)).len() < HEIGHTS.start - 1 {
        return None;
    }
    let distances = |area| {
        frame.rows(area).flat_map(|row| row.as_chunks().0).map(move |pixel: &Colour| {
            match is_faint(*pixel, background) {
                true => (0..3).map(|part| u32::from(pixel[part].abs_diff(background[part]))).sum(),
                false => 0,
            }
        })
    };
    // Not the deepest of all: the smoothed edge of ordinary text beside it would wash the rest out.
    let mut depths = Vec::from_iter(distances(core).filter(|distance| *distance > 0));
    depths.sort_unstable();
    let (area, deepest) =
        (frame.clip(core.grown(ASCENT.max(core.height / 2)))?, *depths.get(depths.len() * 9 / 10)?);
    let shades = distances(area).map(|distance| 255 - (distance * 255 / deepest).min(255) as u8);
    let mut picture = GrayImage::from_raw(area.width as u32, area.height as u32, shades.collect())?;
    // Its neighbours' letters would confuse the reading, so it ends at the first blank row on each side.
    let top = (core.y - area.y) as u32;
    let is_blank = |y: &u32| (0..picture.width()).all(|x| picture[(x, *y)] == Luma([255]));
    let (first, end) = ((0..top).rfind(is_blank).unwrap_or(0), (top..picture.height()).find(is_blank));
    let height = end.map_or(picture.height(), |end| end + 1) - first;
    picture = image::imageops::crop_imm(&picture, 0, first, area.width as u32, height).to_image();
    let area = Rect { y: area.y + first as i32, height: height as i32, ..area };
    Some(Piece { area, cell: area, contrast: (deepest / 3) as u8, picture })
}

/// What has the shape of faint text, the widest first. Give each piece's reading to [`is_text`].
pub fn candidates(frame: &Frame) -> Vec<Piece> {
    let mut pieces = Vec::from_iter(lines(frame).into_iter().filter_map(|line| enhanced(frame, line)));
    pieces.sort_by_key(|piece| (-piece.area.width, piece.area.y));
    pieces
}

/// OCR makes a few odd signs of an icon or of noise, but no words.
pub fn is_text(reading: &str) -> bool {
    let words = reading.split(|c: char| !c.is_alphanumeric()).map(|word| word.chars().count());
    words.filter(|letters| *letters >= 3).sum::<usize>() >= 6
}
