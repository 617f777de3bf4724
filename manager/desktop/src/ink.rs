//! Finding the pieces of text in a part of the screen, without its rules, borders, caret and highlight.

use std::collections::HashMap;
use std::ops::Range;

use deskgate_api::Rect;
use deskgate_recordings::Frame;
use image::{GrayImage, Luma, imageops};

/// Shades that differ by less are the same.
const MIN_CONTRAST: u8 = 20;
/// No letter has a longer straight edge.
const MIN_RULE: usize = 16;
/// Anything lower is an arrow or a speck.
const MIN_TEXT_HEIGHT: u32 = 7;
/// A rule across a lower row could be the stem of a letter.
const MIN_RULED_HEIGHT: u32 = 14;
const MIN_CARET_HEIGHT: u32 = 13;
/// A wider gap divides two texts.
const MAX_SPACE: u32 = 24;
const MAX_LETTER_GAP: u32 = 3;
const INK: u8 = 128;

/// One line of text.
#[derive(Clone)]
pub struct Piece {
    pub area: Rect,
    /// The cell around it, as far as rules mark one.
    pub cell: Rect,
    /// How far it stands out from its background. Hints and disabled text are faint.
    pub contrast: u8,
    /// Black on white, whatever its colours are.
    pub picture: GrayImage,
}

/// In reading order within each ruled row.
pub fn pieces(frame: &Frame, area: Rect) -> Vec<Piece> {
    let Some(area) = frame.clip(area) else { return Vec::new() };
    let pixels = frame.rows(area).flat_map(|row| row.chunks_exact(3));
    let shades =
        pixels.map(|rgb| ((u32::from(rgb[0]) * 3 + u32::from(rgb[1]) * 6 + u32::from(rgb[2])) / 10) as u8);
    let grey =
        GrayImage::from_raw(area.width as u32, area.height as u32, shades.collect()).unwrap_or_default();
    let on_screen = |columns: &Range<u32>, rows: &Range<u32>| Rect {
        x: area.x + columns.start as i32,
        y: area.y + rows.start as i32,
        width: columns.len() as i32,
        height: rows.len() as i32,
    };
    let mut pieces = Vec::new();
    for rows in ruled_rows(&grey) {
        for columns in ruled_columns(&grey, &rows) {
            let cell = on_screen(&columns, &rows);
            let shades =
                imageops::crop_imm(&grey, columns.start, rows.start, cell.width as u32, cell.height as u32);
            pieces.extend(lines_in(&shades.to_image(), cell));
        }
    }
    pieces
}

/// Whether they are the same text in the same type, though perhaps moved or in other colours.
pub fn look_alike(these: &[Piece], those: &[Piece]) -> bool {
    // Smoothed edges come out a little bolder or thinner on another background.
    const TOLERANCE: u8 = 110;
    let is_alike = |(this, that): (&Piece, &Piece)| {
        this.picture.dimensions() == that.picture.dimensions()
            && this.picture.iter().zip(that.picture.iter()).all(|(a, b)| a.abs_diff(*b) <= TOLERANCE)
    };
    these.len() == those.len() && these.iter().zip(those).all(is_alike)
}

/// The stretches of `range` in which `is_set` holds, joined across gaps of up to `max_gap`.
fn runs(range: Range<u32>, max_gap: u32, is_set: impl Fn(u32) -> bool) -> Vec<Range<u32>> {
    let mut runs: Vec<Range<u32>> = Vec::new();
    for index in range.filter(|index| is_set(*index)) {
        match runs.last_mut() {
            Some(run) if index - run.end <= max_gap => run.end = index + 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}

/// Cuts `0..length` at each edge, and keeps the parts that have room for text.
fn between_edges(length: u32, is_edge: impl Fn(u32) -> bool) -> Vec<Range<u32>> {
    let cuts: Vec<_> = (0..=length).filter(|at| [0, length].contains(at) || is_edge(*at)).collect();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).filter(|part| part.len() as u32 >= MIN_TEXT_HEIGHT).collect()
}

fn differ(grey: &GrayImage, a: (u32, u32), b: (u32, u32)) -> bool {
    grey[a].0[0].abs_diff(grey[b].0[0]) >= MIN_CONTRAST
}

fn ruled_rows(grey: &GrayImage) -> Vec<Range<u32>> {
    between_edges(grey.height(), |y| {
        let edges = runs(0..grey.width(), 0, |x| differ(grey, (x, y), (x, y - 1)));
        let length: usize = edges.iter().map(Range::len).filter(|length| *length >= MIN_RULE).sum();
        length * 10 >= grey.width() as usize * 7
    })
}

fn ruled_columns(grey: &GrayImage, rows: &Range<u32>) -> Vec<Range<u32>> {
    // A border has round corners.
    let needed = (rows.len() * 17 / 20).max(MIN_RULED_HEIGHT as usize);
    between_edges(grey.width(), |x| {
        rows.clone().filter(|y| differ(grey, (x, *y), (x - 1, *y))).count() >= needed
    })
}

/// How far each pixel is from the commonest shade, scaled up to 255, and the greatest distance.
fn ink_of(shades: &GrayImage) -> (GrayImage, u8) {
    let mut counts = HashMap::new();
    shades.iter().for_each(|shade| *counts.entry(*shade).or_insert(0) += 1);
    let background =
        counts.into_iter().max_by_key(|(shade, count)| (*count, *shade)).map_or(0, |(shade, _)| shade);
    let contrast = shades.iter().map(|shade| shade.abs_diff(background)).max().unwrap_or(0);
    let scale = |shade: u8| (u32::from(shade.abs_diff(background)) * 255 / u32::from(contrast.max(1))) as u8;
    (GrayImage::from_fn(shades.width(), shades.height(), |x, y| Luma([scale(shades[(x, y)].0[0])])), contrast)
}

/// Blanks a dashed or dotted frame. No text has so many dashes in a row with nothing just above or below them.
fn erase_focus_outline(ink: &mut GrayImage) {
    const MAX_GAP: u32 = 2;
    const MIN_DASHES: usize = 5;
    let (width, height) = ink.dimensions();
    let source = ink.clone();
    let is_set = |x, y| source.get_pixel_checked(x, y).is_some_and(|shade| shade.0[0] >= INK / 2);
    for y in 0..height {
        for line in runs(0..width, MAX_GAP, |x| is_set(x, y)) {
            let dashes = runs(line.clone(), 0, |x| is_set(x, y)).len();
            let touching =
                line.clone().filter(|x| is_set(*x, y.wrapping_sub(1)) || is_set(*x, y + 1)).count();
            if dashes < MIN_DASHES || dashes * 5 < line.len() || touching * 5 > line.len() {
                continue;
            }
            line.clone().for_each(|x| ink[(x, y)] = Luma([0]));
            // The sides stand at its ends, or just beyond a round corner.
            let sides =
                (line.start.saturating_sub(3)..=line.start).chain(line.end - 1..width.min(line.end + 3));
            for x in sides.filter(|x| runs(0..height, 0, |y| is_set(*x, y)).len() >= MIN_DASHES - 1) {
                (0..height).for_each(|y| ink[(x, y)] = Luma([0]));
            }
        }
    }
}

/// Blanks a thin upright line that is taller than all else.
fn erase_caret(ink: &mut GrayImage) {
    let (width, height) = ink.dimensions();
    let stem = |x| runs(0..height, 0, |y| ink[(x, y)].0[0] >= INK).iter().map(Range::len).max().unwrap_or(0);
    let stems: Vec<_> = (0..width).map(stem).collect();
    let tallest = stems.iter().copied().max().unwrap_or(0);
    let caret: Vec<_> = (0..width).filter(|x| stems[*x as usize] + 1 >= tallest).collect();
    if tallest >= MIN_CARET_HEIGHT as usize && caret.len() <= 2 {
        caret.into_iter().for_each(|x| (0..height).for_each(|y| ink[(x, y)] = Luma([0])));
    }
}

fn lines_in(shades: &GrayImage, cell: Rect) -> Vec<Piece> {
    let (mut ink, contrast) = ink_of(shades);
    if contrast < 2 * MIN_CONTRAST {
        return Vec::new();
    }
    erase_focus_outline(&mut ink);
    erase_caret(&mut ink);
    let has_ink = |columns: Range<u32>, rows: Range<u32>| {
        rows.into_iter().any(|y| columns.clone().any(|x| ink[(x, y)].0[0] >= INK / 2))
    };
    let mut pieces = Vec::new();
    // The gap lets a letter keep its accent.
    for line in runs(0..ink.height(), 2, |y| has_ink(0..ink.width(), y..y + 1)) {
        let is_block = |columns: &Range<u32>| {
            let is_filled =
                |x: &u32| [line.start, line.end - 1].iter().all(|y| has_ink(*x..x + 1, *y..y + 1));
            columns.len() >= MIN_RULE && columns.clone().filter(is_filled).count() * 10 >= columns.len() * 9
        };
        let words = runs(0..ink.width(), MAX_LETTER_GAP, |x| has_ink(x..x + 1, line.clone()));
        let belong_together = |left: &Range<u32>, right: &Range<u32>| {
            right.start - left.end <= MAX_SPACE && !is_block(left) && !is_block(right)
        };
        for words in words.chunk_by(belong_together) {
            let columns = words[0].start..words[words.len() - 1].end;
            let Some(rows) = runs(line.clone(), u32::MAX, |y| has_ink(columns.clone(), y..y + 1)).pop()
            else {
                continue;
            };
            let (width, height) = (columns.len() as u32, rows.len() as u32);
            if height < MIN_TEXT_HEIGHT {
                continue;
            }
            let (x, y) = (cell.x + columns.start as i32, cell.y + rows.start as i32);
            let area = Rect { x, y, width: width as i32, height: height as i32 };
            let mut picture = imageops::crop_imm(&ink, columns.start, rows.start, width, height).to_image();
            let is_solid = |y| {
                (0..width).filter(|x| picture[(*x, y)].0[0] >= INK / 2).count() * 10 >= width as usize * 9
            };
            // Selected text stands on a block of its own.
            if height >= MIN_CARET_HEIGHT
                && is_solid(0)
                && is_solid(height - 1)
                && picture.dimensions() != ink.dimensions()
            {
                let block = imageops::crop_imm(shades, columns.start, rows.start, width, height).to_image();
                pieces.extend(lines_in(&block, area).into_iter().map(|piece| Piece { cell, ..piece }));
            } else {
                imageops::invert(&mut picture);
                pieces.push(Piece { area, cell, contrast, picture });
            }
        }
    }
    pieces
}
