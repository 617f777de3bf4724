//! An approval's evidence as one picture, for a machine with no display.

use anyhow::Result;
use deskgate_api::{Evidence, Rect, visible};
use deskgate_reports::export::write_text;
use image::{GenericImage, Rgb, RgbImage};

const MARGIN: u32 = 24;
const LINE_HEIGHT: u32 = 34;
const TEXT_SIZE: f32 = 24.0;
const BACKGROUND: Rgb<u8> = Rgb([20, 21, 24]);
const QUIET: Rgb<u8> = Rgb([160, 164, 172]);
const BRIGHT: Rgb<u8> = Rgb([255, 255, 255]);
const CHANGED: Rgb<u8> = Rgb([245, 166, 35]);
const TARGET: Rgb<u8> = Rgb([229, 57, 70]);

pub struct Line {
    pub text: String,
    pub stands_out: bool,
}

/// Warnings and changes first, then everything else.
pub fn lines(evidence: &Evidence) -> Vec<Line> {
    let line = |stands_out, text: String| Line { text: visible(&text), stands_out };
    let mut lines: Vec<_> =
        evidence.warnings.iter().map(|warning| line(true, format!("Warning: {warning}"))).collect();
    lines.extend(evidence.fields.iter().map(|field| {
        let origin = format!("{}; source: {}", field.place(), field.source);
        let [before, after] = [&field.before, &field.after].map(|value| value.as_deref().unwrap_or("(none)"));
        let value = if field.is_changed() { format!("{before} → {after}") } else { after.to_owned() };
        line(field.is_changed(), format!("{} {value}  ({})", field.label, origin.trim_start_matches("; ")))
    }));
    lines.extend(evidence.covered_actions().map(|words| line(false, words)));
    lines.extend(
        evidence.agent_note.iter().map(|note| line(false, format!("The agent says, unverified: {note}"))),
    );
    lines.sort_by_key(|line| !line.stands_out);
    lines
}

/// Only a held step has a screenshot from before.
pub fn draw(evidence: &Evidence, before_png: Option<&[u8]>, now_png: &[u8]) -> Result<RgbImage> {
    let load = |png| image::load_from_memory(png).map(image::DynamicImage::into_rgb8);
    let (mut before, mut now) = (before_png.map(load).transpose()?.unwrap_or_default(), load(now_png)?);
    for region in &evidence.changed_regions {
        outline(&mut before, region.grown(2), CHANGED);
        outline(&mut now, region.grown(2), CHANGED);
    }
    evidence.target.iter().for_each(|target| outline(&mut now, target.bounds.grown(3), TARGET));

    let lines = lines(evidence);
    let (screens_top, right) = (MARGIN + 2 * LINE_HEIGHT, 2 * MARGIN + before.width());
    let lines_top = screens_top + before.height().max(now.height()) + MARGIN;
    let mut picture = RgbImage::from_pixel(
        right.max(now.width()) + now.width() + MARGIN,
        lines_top + lines.len() as u32 * LINE_HEIGHT + MARGIN,
        BACKGROUND,
    );
    picture.copy_from(&before, MARGIN, screens_top)?;
    picture.copy_from(&now, right, screens_top)?;

    let mut write = |x, y, text: &str, colour| write_text(&mut picture, (x, y), TEXT_SIZE, text, colour);
    write(
        MARGIN,
        MARGIN,
        &visible(&format!("{} — held because: {}", evidence.summary, evidence.rule)),
        BRIGHT,
    );
    if before_png.is_some() {
        write(MARGIN, MARGIN + LINE_HEIGHT, "Before", QUIET);
        write(right, MARGIN + LINE_HEIGHT, "Now (changes in amber, the target in red)", QUIET);
    }
    for (index, line) in (0..).zip(&lines) {
        write(
            MARGIN,
            lines_top + index * LINE_HEIGHT,
            &line.text,
            if line.stands_out { CHANGED } else { QUIET },
        );
    }
    Ok(picture)
}

fn outline(picture: &mut RgbImage, area: Rect, colour: Rgb<u8>) {
    let inside = area.grown(-3);
    for y in area.y.max(0)..area.bottom().min(picture.height() as i32) {
        for x in (area.x.max(0)..area.right().min(picture.width() as i32))
            .filter(|x| !inside.contains(deskgate_api::Point { x: *x, y }))
        {
            picture.put_pixel(x as u32, y as u32, colour);
        }
    }
}
