//! UnpackedTiles tiles, fetched by their address, with the latest records kept unpacked.

use lru::LruCache;

use crate::format::kind;
use crate::index::Index;
use crate::pieces::{MAX_STREAM_BYTES, MAX_STREAM_PIECES, Piece, Unpacker};
use crate::pixels::Tile;
use crate::placements::Address;
use crate::records::Records;
use crate::tiles::{self, Update};
use crate::{Error, Frame, numbers};

const CACHE_BYTES: usize = 32 << 20;

/// The tiles of one record.
struct UnpackedTiles {
    bytes: Vec<u8>,
    tiles: Vec<std::ops::Range<usize>>,
}

impl UnpackedTiles {
    fn split(bytes: Vec<u8>) -> Result<Self, Error> {
        let (mut rest, mut tiles) = (bytes.as_slice(), Vec::new());
        while !rest.is_empty() {
            let length = numbers::take_up_to(&mut rest, bytes.len(), "a tile's length")?;
            let start = bytes.len() - rest.len();
            rest = rest.get(length..).filter(|_| length > 0).ok_or_else(missing)?;
            tiles.push(start..start + length);
        }
        Ok(Self { bytes, tiles })
    }

    fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(self.tiles.as_slice()) + size_of::<Self>()
    }
}

fn missing() -> Error {
    Error::damaged("a frame uses a tile that was never stored")
}

pub struct TileCache {
    unpacked: LruCache<u64, UnpackedTiles>,
    cached_bytes: usize,
    unpacker: Unpacker,
}

impl TileCache {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { unpacked: LruCache::unbounded(), cached_bytes: 0, unpacker: Unpacker::new()? })
    }

    pub fn paint(
        &mut self,
        records: &mut Records,
        index: &Index,
        frame: &mut Frame,
        (position, Address { mut record, mut slot }): (usize, Address),
    ) -> Result<(), Error> {
        let is_version_1 = record == 0;
        let mut known = 0;
        if is_version_1 {
            let earlier =
                &index.first_tiles[..index.first_tiles.partition_point(|(first, _)| *first <= slot)];
            (known, record) = *earlier.last().ok_or_else(missing)?;
            slot -= known;
        }
        if !self.unpacked.contains(&record) {
            if is_version_1 {
                self.load_frame(records, record, known)
            } else {
                self.load_stream(records, record)
            }?;
        }
        let stored = self.unpacked.get(&record).ok_or_else(missing)?;
        let bytes = &stored.bytes[stored.tiles.get(slot as usize).ok_or_else(missing)?.clone()];
        if is_version_1 {
            return tiles::paint(frame, position as u32, bytes);
        }
        Tile::unpack(bytes)?.paint(frame, tiles::tile_area(frame.size(), position as u32));
        Ok(())
    }

    fn keep(&mut self, offset: u64, stored: UnpackedTiles) {
        self.cached_bytes += stored.weight();
        self.cached_bytes -= self.unpacked.put(offset, stored).as_ref().map_or(0, UnpackedTiles::weight);
        while self.cached_bytes > CACHE_BYTES && self.unpacked.len() > 1 {
            self.cached_bytes -= self.unpacked.pop_lru().map_or(0, |(_, stored)| stored.weight());
        }
    }

    fn load_frame(&mut self, records: &mut Records, offset: u64, known: u64) -> Result<(), Error> {
        let record = records.at(offset)?.ok_or_else(missing)?;
        let new_tiles = Update::parse(&records.payload(record)?)?.new_tiles(known as usize)?;
        let mut end = 0;
        let tiles = new_tiles.iter().map(|tile| {
            end += tile.len();
            end - tile.len()..end
        });
        self.keep(offset, UnpackedTiles { tiles: tiles.collect(), bytes: new_tiles.concat() });
        Ok(())
    }

    /// Walks back to the start of the stream, and unpacks it as far as the record at `offset`.
    fn load_stream(&mut self, records: &mut Records, mut offset: u64) -> Result<(), Error> {
        let (mut pieces, mut plain_bytes, mut stored_bytes) = (Vec::new(), 0, 0);
        loop {
            let record =
                records.at(offset)?.filter(|record| record.head.kind == kind::TILES).ok_or_else(missing)?;
            stored_bytes += record.head.length;
            if pieces.len() == MAX_STREAM_PIECES || stored_bytes > MAX_STREAM_BYTES {
                return Err(Error::damaged("a stream of tiles is too long"));
            }
            let (_, payload) = pieces.push_mut((offset, records.payload(record)?));
            let piece = Piece::parse(payload)?;
            plain_bytes += piece.plain_bytes;
            if plain_bytes > MAX_STREAM_BYTES {
                return Err(Error::damaged("a stream of tiles claims too many bytes"));
            } else if piece.distance == 0 {
                break;
            }
            offset = offset.checked_sub(piece.distance).ok_or_else(missing)?;
        }
        for (offset, payload) in pieces.into_iter().rev() {
            let stored = UnpackedTiles::split(self.unpacker.unpack(&Piece::parse(&payload)?)?)?;
            self.keep(offset, stored);
        }
        Ok(())
    }
}
