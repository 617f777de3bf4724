//! From a frame to its new tiles and its placements.

use std::io;
use std::sync::Arc;

use deskgate_api::Timestamp;

use super::Writer;
use crate::format::kind;
use crate::pieces::STREAM_BYTES;
use crate::pixels::Tile;
use crate::placements::{Address, Placements};
use crate::tiles::{TILE_SIDE, tile_count};
use crate::{Frame, numbers};

const KEY_FRAME_EVERY: u64 = 256;

impl Writer {
    /// Stores `frame` unless it equals the last one, and gives its number either way.
    pub fn frame(&mut self, frame: Arc<Frame>) -> io::Result<u64> {
        if !Arc::ptr_eq(&frame, &self.frames.last) && frame != self.frames.last {
            self.advance_to(Timestamp::now());
            let mut placed = Placements { size: frame.size(), tiles: self.store_changed_tiles(&frame)? };
            let showing = &mut self.frames.showing;
            showing.resize(tile_count(placed.size) as usize, Address::default());
            placed.tiles.iter().for_each(|(position, address)| showing[*position] = *address);
            let is_key =
                frame.size() != self.frames.last.size() || self.index.frames.is_multiple_of(KEY_FRAME_EVERY);
            if is_key {
                placed.tiles = showing.iter().copied().enumerate().collect();
            }
            self.index.add_frame(self.length, self.time.as_microsecond(), &placed, is_key);
            self.append(if is_key { kind::KEY_FRAME } else { kind::FRAME }, placed.to_bytes(self.length))?;
        }
        self.frames.last = frame;
        self.index.frames.checked_sub(1).ok_or_else(|| io::Error::other("an empty frame cannot be recorded"))
    }

    fn store_changed_tiles(&mut self, frame: &Frame) -> io::Result<Vec<(usize, Address)>> {
        let (last, mut changed, mut new_tiles, mut slot) =
            (self.frames.last.clone(), Vec::new(), Vec::new(), 0);
        for (position, area) in
            frame.grid(TILE_SIDE).enumerate().filter(|(_, area)| frame.differs(&last, *area))
        {
            let tile = Tile::cut(frame, area);
            let address = self.frames.addresses.entry(tile.hash()).or_insert_with(|| {
                let packed = tile.pack();
                numbers::put(&mut new_tiles, packed.len() as u64);
                new_tiles.extend(packed);
                slot += 1;
                Address { record: self.length, slot: slot - 1 }
            });
            changed.push((position, *address));
            if new_tiles.len() >= STREAM_BYTES {
                self.append_tiles(&std::mem::take(&mut new_tiles))?;
                slot = 0;
            }
        }
        if !new_tiles.is_empty() {
            self.append_tiles(&new_tiles)?;
        }
        Ok(changed)
    }

    fn append_tiles(&mut self, tiles: &[u8]) -> io::Result<()> {
        let payload = self.frames.packer.pack(self.length, tiles)?;
        self.append(kind::TILES, payload)
    }
}
