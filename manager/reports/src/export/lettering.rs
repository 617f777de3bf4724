//! Text on a picture.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, ScaleFont, point};
use image::{Pixel, Rgb, RgbImage};

static FONT: LazyLock<FontRef> = LazyLock::new(|| {
    FontRef::try_from_slice(epaint_default_fonts::HACK_REGULAR).expect("the font is built in")
});

/// One line, ended with an ellipsis if it does not fit. What the font lacks is spelled out as `<U+682A>`.
pub fn write_text(picture: &mut RgbImage, (left, top): (u32, u32), size: f32, text: &str, colour: Rgb<u8>) {
    let font = FONT.as_scaled(size);
    let advance = font.h_advance(font.glyph_id('m'));
    let room = (picture.width().saturating_sub(left) as f32 / advance) as usize;
    let spelled =
        |c: char| if font.glyph_id(c).0 == 0 { format!("<U+{:04X}>", u32::from(c)) } else { c.into() };
    let mut characters: Vec<char> =
        text.chars().take(room + 1).map(spelled).collect::<String>().chars().collect();
    if characters.len() > room {
        characters.splice(room.saturating_sub(1).., ['…']);
    }
    for (index, character) in characters.into_iter().enumerate() {
        let mut glyph = font.scaled_glyph(character);
        glyph.position = point(left as f32 + index as f32 * advance, top as f32 + font.ascent());
        let Some(shape) = font.outline_glyph(glyph) else { continue };
        let corner = shape.px_bounds().min;
        shape.draw(|x, y, coverage| {
            if let Some(pixel) = picture.get_pixel_mut_checked(corner.x as u32 + x, corner.y as u32 + y) {
                pixel.apply2(&colour, |under, over| {
                    (f32::from(under) + (f32::from(over) - f32::from(under)) * coverage) as u8
                });
            }
        });
    }
}
