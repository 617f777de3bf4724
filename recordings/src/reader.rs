//! Reading and seeking. Reading proves nothing: see [`crate::verify`].

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use deskgate_api::{Event, Size, Timestamp};

use crate::format::{self, Header, Next, Record, kind};
use crate::tiles::{self, Placement, Update};
use crate::{Error, Frame};

/// Decompressed tiles are kept up to this size, so that playing on does not decode them again.
const TILE_CACHE_BYTES: usize = 64 << 20;

struct FrameEntry {
    time: Timestamp,
    offset: u64,
    size: Size,
    placements: Vec<Placement>,
    /// How many tiles were stored before this frame.
    known_tiles: usize,
}

/// A recording as far as it has been written.
pub struct Recording {
    file: BufReader<File>,
    session: String,
    start: Timestamp,
    end: Timestamp,
    events: Vec<Event>,
    frames: Vec<FrameEntry>,
    tile_cache: HashMap<usize, Vec<u8>>,
    cached_bytes: usize,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut file = BufReader::new(File::open(path)?);
        format::read_preamble(&mut file)?;
        let first = match Record::read(&mut file)? {
            Next::Record(record, _) if record.kind == kind::HEADER => record,
            _ => return Err(Error::damaged("the header is missing")),
        };
        let header: Header = serde_json::from_slice(&first.payload).map_err(Error::damaged)?;

        let (mut events, mut frames, mut known_tiles) = (Vec::new(), Vec::new(), 0);
        let mut offset = format::PREAMBLE_BYTES + first.stored_bytes();
        let mut end = first.time()?;
        while let Next::Record(record, _) = Record::read(&mut file)? {
            end = end.max(record.time()?);
            if record.kind == kind::EVENT {
                events.push(serde_json::from_slice(&record.payload).map_err(Error::damaged)?);
            } else if record.kind == kind::FRAME {
                let update = Update::parse(&record.payload)?;
                let new_tiles = update.new_tile_lengths(known_tiles)?.len();
                frames.push(FrameEntry {
                    time: end,
                    offset,
                    size: update.size,
                    placements: update.placements,
                    known_tiles,
                });
                known_tiles += new_tiles;
            }
            offset += record.stored_bytes();
        }
        let (session, start) = (header.session, first.time()?);
        Ok(Self { file, session, start, end, events, frames, tile_cache: HashMap::new(), cached_bytes: 0 })
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn start(&self) -> Timestamp {
        self.start
    }

    pub fn end(&self) -> Timestamp {
        self.end
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// When each frame appeared, in the order of their numbers.
    pub fn frame_times(&self) -> impl ExactSizeIterator<Item = Timestamp> {
        self.frames.iter().map(|frame| frame.time)
    }

    /// The number of the frame that was showing at `time`.
    pub fn frame_number_at(&self, time: Timestamp) -> Option<u64> {
        (self.frames.partition_point(|frame| frame.time <= time) as u64).checked_sub(1)
    }

    pub fn frame(&mut self, number: u64) -> Result<Frame, Error> {
        let history = usize::try_from(number).ok().and_then(|last| self.frames.get(..=last));
        let history = history.ok_or(Error::NoSuchFrame(number))?;
        let size = history[history.len() - 1].size;

        // Going backwards, the first tile found for a place is the one that shows there.
        let mut showing = HashMap::new();
        for entry in history.iter().rev().take_while(|entry| entry.size == size) {
            for placement in &entry.placements {
                showing.entry(placement.position).or_insert(placement.tile as usize);
            }
            if showing.len() == tiles::tile_count(size) as usize {
                break;
            }
        }
        // In tile order, each stored frame is decompressed at most once.
        let mut showing: Vec<_> = showing.into_iter().collect();
        showing.sort_by_key(|(_, tile)| *tile);

        let mut frame = Frame::black(size).unwrap_or_default();
        for (position, tile) in showing {
            tiles::paint(&mut frame, position, self.tile(tile)?)?;
        }
        Ok(frame)
    }

    fn tile(&mut self, number: usize) -> Result<&[u8], Error> {
        if !self.tile_cache.contains_key(&number) {
            if self.cached_bytes > TILE_CACHE_BYTES {
                self.tile_cache.clear();
                self.cached_bytes = 0;
            }
            let entry = &self.frames[self.frames.partition_point(|frame| frame.known_tiles <= number) - 1];
            self.file.seek(SeekFrom::Start(entry.offset))?;
            if let Next::Record(record, _) = Record::read(&mut self.file)? {
                let tiles = Update::parse(&record.payload)?.new_tiles(entry.known_tiles)?;
                self.cached_bytes += tiles.iter().map(Vec::len).sum::<usize>();
                self.tile_cache.extend((entry.known_tiles..).zip(tiles));
            }
        }
        let tile = self.tile_cache.get(&number);
        tile.map(Vec::as_slice).ok_or_else(|| Error::damaged("the file changed while it was open"))
    }
}
