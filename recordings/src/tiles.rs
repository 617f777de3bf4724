//! The grid of tiles, and the frame changes of a live stream, which version 1 also stored.

use std::collections::HashMap;

use deskgate_api::{Rect, Size};

use crate::{Error, Frame};

pub const TILE_SIDE: i32 = 64;
const COMPRESSION_LEVEL: i32 = 3;

/// Puts tile number `tile` at `position` in the frame's grid.
#[derive(Clone, Copy)]
pub struct Placement {
    pub position: u32,
    pub tile: u32,
}

/// A parsed frame change. Tiles are numbered in order of first use.
pub struct Update<'a> {
    pub size: Size,
    pub placements: Vec<Placement>,
    /// The tiles used here for the first time, one after another, as one zstd frame.
    pub compressed: &'a [u8],
}

impl<'a> Update<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let short = || Error::damaged("a frame is cut short");
        let word = |bytes: &[u8], index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let (head, rest) = bytes.split_at_checked(12).ok_or_else(short)?;
        let size = Size { width: word(head, 0), height: word(head, 1) };
        if ![size.width, size.height].iter().all(|side| (1..=Frame::MAX_SIDE).contains(side)) {
            return Err(Error::damaged(format!("a frame claims to be {}x{}", size.width, size.height)));
        }
        let count = word(head, 2);
        let (table, compressed) = rest.split_at_checked(count as usize * 8).ok_or_else(short)?;
        let placements: Vec<_> = table
            .chunks_exact(8)
            .map(|pair| Placement { position: word(pair, 0), tile: word(pair, 1) })
            .collect();
        let ascending = placements.is_sorted_by(|a, b| a.position < b.position);
        if !ascending || placements.last().is_some_and(|last| last.position >= tile_count(size)) {
            return Err(Error::damaged("a frame places tiles out of order or outside itself"));
        }
        Ok(Self { size, placements, compressed })
    }

    /// The length in bytes of each new tile, given that `known` tiles came before.
    pub fn new_tile_lengths(&self, known: usize) -> Result<Vec<usize>, Error> {
        let mut lengths = Vec::new();
        for placement in &self.placements {
            match (placement.tile as usize).cmp(&(known + lengths.len())) {
                std::cmp::Ordering::Less => {}
                std::cmp::Ordering::Equal => {
                    let area = tile_area(self.size, placement.position);
                    lengths.push((area.width * area.height * 3) as usize);
                }
                std::cmp::Ordering::Greater => {
                    return Err(Error::damaged("a frame uses a tile that was never stored"));
                }
            }
        }
        Ok(lengths)
    }

    pub fn new_tiles(&self, known: usize) -> Result<Vec<Vec<u8>>, Error> {
        let lengths = self.new_tile_lengths(known)?;
        let total = lengths.iter().sum();
        let pixels = zstd::bulk::decompress(self.compressed, total).map_err(Error::damaged)?;
        if pixels.len() != total {
            return Err(Error::damaged("a frame holds fewer pixels than its tiles need"));
        }
        let mut rest = pixels.as_slice();
        Ok(lengths.into_iter().map(|length| rest.split_off(..length).unwrap_or_default().to_vec()).collect())
    }
}

pub fn tile_count(size: Size) -> u32 {
    size.width.div_ceil(TILE_SIDE as u32) * size.height.div_ceil(TILE_SIDE as u32)
}

pub fn tile_area(size: Size, position: u32) -> Rect {
    let columns = size.width.div_ceil(TILE_SIDE as u32);
    let (x, y) = ((position % columns) as i32 * TILE_SIDE, (position / columns) as i32 * TILE_SIDE);
    Rect { x, y, width: TILE_SIDE.min(size.width as i32 - x), height: TILE_SIDE.min(size.height as i32 - y) }
}

pub fn paint(frame: &mut Frame, position: u32, tile: &[u8]) -> Result<(), Error> {
    let area = tile_area(frame.size(), position);
    if tile.len() != (area.width * area.height * 3) as usize {
        return Err(Error::damaged("a tile does not fit its place"));
    }
    for (row, pixels) in frame.rows_mut(area).zip(tile.chunks_exact(area.width as usize * 3)) {
        row.copy_from_slice(pixels);
    }
    Ok(())
}

/// One message of a live stream, or `None` when nothing changed. Start from `Frame::default()`.
pub fn encode_update(previous: &Frame, next: &Frame) -> Option<Vec<u8>> {
    let mut words = vec![next.size().width, next.size().height, 0];
    let (mut numbers, mut new_pixels) = (HashMap::new(), Vec::new());
    for (position, area) in (0..).zip(next.grid(TILE_SIDE)).filter(|(_, area)| next.differs(previous, *area))
    {
        let start = new_pixels.len();
        next.rows(area).for_each(|row| new_pixels.extend_from_slice(row));
        let unused = numbers.len() as u32;
        let number = *numbers.entry(blake3::hash(&new_pixels[start..])).or_insert(unused);
        if number != unused {
            new_pixels.truncate(start);
        }
        words.extend([position, number]);
        words[2] += 1;
    }
    (words[2] > 0).then(|| {
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        bytes.extend(zstd::bulk::compress(&new_pixels, COMPRESSION_LEVEL).expect("compressing in memory"));
        bytes
    })
}

/// Applies one message of a live stream.
pub fn apply_update(frame: &mut Frame, message: &[u8]) -> Result<(), Error> {
    let update = Update::parse(message)?;
    let tiles = update.new_tiles(0)?;
    if frame.size() != update.size {
        *frame = Frame::black(update.size).unwrap_or_default();
    }
    update.placements.iter().try_for_each(|place| paint(frame, place.position, &tiles[place.tile as usize]))
}
