//! A tile's pixels as runs and near-grey colours, which zstd packs far smaller than plain RGB.
//! They go column by column, since a line of text then repeats in longer stretches.

use deskgate_api::Rect;

use crate::{Error, Frame, numbers};

const SIDE: usize = crate::tiles::TILE_SIDE as usize;
const AREA: usize = SIDE * SIDE;
/// How far red and blue may lie from green in a colour of two bytes.
const TINT: u8 = 7;
const TINTS: u8 = 2 * TINT + 1;
const NEAR_GREYS: u8 = TINTS * TINTS;
const COLOUR: u8 = 253;
const AS_ABOVE: u8 = 254;
const AS_LEFT: u8 = 255;

/// One black column, and then the tile's, so that every pixel has neighbours.
pub struct Tile([[u8; 3]; SIDE + AREA]);

impl Tile {
    const BLACK: Self = Self([[0; 3]; SIDE + AREA]);

    /// What lies past the frame's edge is black.
    pub fn cut(frame: &Frame, area: Rect) -> Self {
        let mut tile = Self::BLACK;
        for (y, row) in frame.rows(area).enumerate() {
            for (x, pixel) in row.as_chunks().0.iter().enumerate() {
                tile.0[(x + 1) * SIDE + y] = *pixel;
            }
        }
        tile
    }

    pub fn paint(&self, frame: &mut Frame, area: Rect) {
        for (y, row) in frame.rows_mut(area).enumerate() {
            for (x, pixel) in row.as_chunks_mut().0.iter_mut().enumerate() {
                *pixel = self.0[(x + 1) * SIDE + y];
            }
        }
    }

    pub fn hash(&self) -> blake3::Hash {
        blake3::hash(self.0.as_flattened())
    }

    pub fn pack(&self) -> Vec<u8> {
        let (pixels, mut bytes, mut at) = (&self.0, Vec::new(), SIDE);
        while at < pixels.len() {
            let run =
                |back| pixels[at..].iter().zip(&pixels[at - back..]).take_while(|(a, b)| a == b).count();
            let (code, length) = match (run(1), run(SIDE)) {
                (above, left) if left >= 4 && left > above => (AS_LEFT, left),
                (above, _) if above >= 2 => (AS_ABOVE, above),
                _ => (COLOUR, 1),
            };
            let [red, green, blue] = pixels[at];
            let tints = [red, blue].map(|part| part.wrapping_sub(green).wrapping_add(TINT));
            match (code, tints) {
                (COLOUR, [red @ ..TINTS, blue @ ..TINTS]) => bytes.extend([red * TINTS + blue, green]),
                (COLOUR, _) => bytes.extend([COLOUR, red, green, blue]),
                _ => {
                    bytes.push(code);
                    numbers::put(&mut bytes, length as u64);
                }
            }
            at += length;
        }
        bytes
    }

    pub fn unpack(mut bytes: &[u8]) -> Result<Self, Error> {
        let (mut tile, mut at) = (Self::BLACK, SIDE);
        while at < tile.0.len() {
            match *bytes {
                [tints @ ..NEAR_GREYS, green, ..] => {
                    let part = |tint: u8| green.wrapping_add(tint).wrapping_sub(TINT);
                    (tile.0[at], at, bytes) =
                        ([part(tints / TINTS), green, part(tints % TINTS)], at + 1, &bytes[2..]);
                }
                [COLOUR, red, green, blue, ..] => {
                    (tile.0[at], at, bytes) = ([red, green, blue], at + 1, &bytes[4..])
                }
                [code @ (AS_ABOVE | AS_LEFT), ..] => {
                    bytes = &bytes[1..];
                    let end = at + numbers::take_up_to(&mut bytes, tile.0.len() - at, "a run of pixels")?;
                    if end == at {
                        return Err(Error::damaged("a run has no pixels"));
                    }
                    let back = if code == AS_ABOVE { 1 } else { SIDE };
                    for index in at..end {
                        tile.0[index] = tile.0[index - back];
                    }
                    at = end;
                }
                _ => return Err(Error::damaged("a tile is cut short, or has an unknown code")),
            }
        }
        Ok(tile)
    }
}
