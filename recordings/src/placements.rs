//! A frame record: which stored tile goes where.

use deskgate_api::Size;

use crate::format::kind;
use crate::tiles::{Update, tile_count};
use crate::{Error, Frame, numbers};

/// Where a tile is stored. In version 1, `record` is 0 and `slot` is the tile's number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The offset of a record of tiles.
    pub record: u64,
    pub slot: u64,
}

pub struct Placements {
    pub size: Size,
    /// The tiles are sorted by their position in the grid.
    pub tiles: Vec<(usize, Address)>,
}

impl Placements {
    pub fn is_whole(&self) -> bool {
        self.tiles.len() == tile_count(self.size) as usize
    }

    /// The payload for a record at `offset`.
    pub fn to_bytes(&self, offset: u64) -> Vec<u8> {
        let (mut bytes, mut next, mut record) = (Vec::new(), 0, 0);
        numbers::put(&mut bytes, self.size.width.into());
        numbers::put(&mut bytes, self.size.height.into());
        for (position, address) in &self.tiles {
            let distance = if address.record == record { 0 } else { offset - address.record };
            for number in [(position - next) as u64, distance, address.slot] {
                numbers::put(&mut bytes, number);
            }
            (next, record) = (position + 1, address.record);
        }
        bytes
    }

    pub fn parse(kind: u8, offset: u64, mut bytes: &[u8]) -> Result<Self, Error> {
        if kind == kind::FRAME_V1 {
            let Update { size, placements, .. } = Update::parse(bytes)?;
            let tiles = placements
                .iter()
                .map(|at| (at.position as usize, Address { record: 0, slot: at.tile.into() }));
            return Ok(Self { size, tiles: tiles.collect() });
        }
        let mut side = || numbers::take_up_to(&mut bytes, Frame::MAX_SIDE as usize, "a frame's side");
        let size = Size { width: side()? as u32, height: side()? as u32 };
        if tile_count(size) == 0 {
            return Err(Error::damaged("a frame has no pixels"));
        }
        let (mut tiles, mut next, mut record) = (Vec::new(), 0, 0);
        while !bytes.is_empty() {
            let position = next + numbers::take(&mut bytes)?;
            record = match numbers::take(&mut bytes)? {
                0 => record,
                distance => offset.saturating_sub(distance),
            };
            if position >= tile_count(size).into() || record == 0 {
                return Err(Error::damaged(
                    "a frame places a tile outside itself, or one that was never stored",
                ));
            }
            tiles.push((position as usize, Address { record, slot: numbers::take(&mut bytes)? }));
            next = position + 1;
        }
        Ok(Self { size, tiles })
    }
}
