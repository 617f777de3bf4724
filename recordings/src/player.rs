//! Seeking, in time and memory that do not grow with the recording. Reading proves nothing: see
//! [`crate::verify`].

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use deskgate_api::{Size, Timestamp};

use crate::encryption::{ContentKey, Envelope};
use crate::events::Events;
use crate::format::{Header, PREAMBLE_BYTES, kind};
use crate::index::Index;
use crate::keyring::Keyring;
use crate::placements::{Address, Placements};
use crate::records::Records;
use crate::tile_cache::TileCache;
use crate::tiles::tile_count;
use crate::{Error, Frame};

/// A frame that was played, from which a later one is cheap.
#[derive(Default)]
struct Played {
    next_number: u64,
    next_offset: u64,
    tiles: Vec<Address>,
    frame: Frame,
}

/// A recording as far as it had been written when it was opened.
pub struct Player {
    records: Records,
    index: Index,
    tile_cache: TileCache,
    session: String,
    envelope: Option<Envelope>,
    start: Timestamp,
    played: Played,
}

impl Player {
    /// Unlocks it with [`Keyring::for_recording`].
    pub fn open(path: &Path) -> Result<Self, Error> {
        let player = Self::new(File::open(path)?)?;
        if player.envelope.is_some() { player.unlock(&Keyring::for_recording(path)?) } else { Ok(player) }
    }

    /// Does nothing to a recording that is not encrypted.
    pub fn unlock(mut self, keyring: &Keyring) -> Result<Self, Error> {
        if let Some(envelope) = &self.envelope {
            let locked = || {
                Error::Encrypted(deskgate_api::visible(&format!("{:.400}", envelope.recipients.join(", "))))
            };
            self.records.key = Some(keyring.key_for(envelope).ok_or_else(locked)?);
        }
        Ok(self)
    }

    /// `None` unless it is encrypted, and has been unlocked.
    pub fn content_key(&self) -> Option<&ContentKey> {
        self.records.key.as_ref()
    }

    /// The source document and then each of its pages as a PNG, or nothing.
    pub fn document(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        let (mut parts, mut next) = (Vec::new(), PREAMBLE_BYTES);
        while let Some(record) = self.records.find(next, |kind| kind == kind::DOCUMENT)? {
            parts.push(self.records.payload(record)?);
            next = record.end();
        }
        Ok(parts)
    }

    /// An encrypted one has still to be unlocked.
    pub fn new(source: impl Read + Seek + Send + 'static) -> Result<Self, Error> {
        let mut records = Records::new(Box::new(source))?;
        let first = records.at(PREAMBLE_BYTES)?.filter(|first| first.head.kind == kind::HEADER);
        let first = first.ok_or_else(|| Error::damaged("the header is missing"))?;
        let Header { session, encryption: envelope } =
            serde_json::from_slice(&records.payload(first)?).map_err(Error::damaged)?;
        let (index, start) = (Index::load(&mut records)?, first.head.time()?);
        Ok(Self {
            records,
            index,
            tile_cache: TileCache::new()?,
            session,
            envelope,
            start,
            played: Played::default(),
        })
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn start(&self) -> Timestamp {
        self.start
    }

    pub fn end(&self) -> Timestamp {
        Timestamp::from_microsecond(self.index.end_us).unwrap_or(self.start).max(self.start)
    }

    pub fn frame_count(&self) -> u64 {
        self.index.frames
    }

    /// The smallest size that holds every frame.
    pub fn largest_size(&self) -> Size {
        self.index.key_frames.iter().fold(Size::default(), |largest, key| Size {
            width: largest.width.max(key.size.width),
            height: largest.height.max(key.size.height),
        })
    }

    pub fn events(&mut self) -> Result<Events<'_>, Error> {
        Events::new(&mut self.records)
    }

    /// When each frame appeared, in the order of their numbers. This reads the whole file.
    pub fn frame_times(&mut self) -> Result<Vec<Timestamp>, Error> {
        let (mut times, mut next, mut time) = (Vec::new(), PREAMBLE_BYTES, self.start);
        while let Some(record) = self.records.find(next, kind::is_frame)? {
            (next, time) = (record.end(), record.head.time().unwrap_or(time).clamp(time, self.end()));
            times.push(time);
        }
        Ok(times)
    }

    /// The number of the frame that was showing at `time`.
    pub fn frame_number_at(&mut self, time: Timestamp) -> Result<Option<u64>, Error> {
        let (keys, time_us) = (&self.index.key_frames, time.as_microsecond());
        let Some(key) = keys[..keys.partition_point(|key| key.time_us <= time_us)].last() else {
            return Ok(None);
        };
        let (mut count, mut next) = (key.number, key.offset);
        while let Some(record) = self.records.find(next, kind::is_frame)?
            && record.head.time_us <= time_us
        {
            (count, next) = (count + 1, record.end());
        }
        Ok(count.checked_sub(1))
    }

    pub fn frame(&mut self, number: u64) -> Result<&Frame, Error> {
        let keys = &self.index.key_frames;
        let key = keys[..keys.partition_point(|key| key.number <= number)].last();
        let key = *key.filter(|_| number < self.index.frames).ok_or(Error::NoSuchFrame(number))?;
        // Taken, so that an error leaves nothing half painted.
        let Played { mut next_number, mut next_offset, tiles: mut painted, mut frame } =
            std::mem::take(&mut self.played);
        let (mut size, mut tiles) = (frame.size(), painted.clone());
        if !(key.number + 1..=number + 1).contains(&next_number) {
            (next_number, next_offset, size) = (key.number, key.offset, Size::default());
        }
        while next_number <= number {
            let record = self.records.find(next_offset, kind::is_frame)?.ok_or(Error::NoSuchFrame(number))?;
            let placed = Placements::parse(record.head.kind, record.offset, &self.records.payload(record)?)?;
            if placed.size != size && !placed.is_whole() {
                return Err(Error::damaged("the first frame of a size leaves out tiles"));
            }
            size = placed.size;
            tiles.resize(tile_count(size) as usize, Address::default());
            placed.tiles.into_iter().for_each(|(position, address)| tiles[position] = address);
            (next_number, next_offset) = (next_number + 1, record.end());
        }
        if frame.size() != size {
            (frame, painted) = (Frame::black(size).unwrap_or_default(), Vec::new());
        }
        let mut changed: Vec<_> = tiles
            .iter()
            .copied()
            .enumerate()
            .filter(|(position, tile)| painted.get(*position) != Some(tile))
            .collect();
        // Latest first: unpacking a stream's last record unpacks the earlier ones on the way.
        changed.sort_by_key(|(_, address)| std::cmp::Reverse(*address));
        for tile in changed {
            self.tile_cache.paint(&mut self.records, &self.index, &mut frame, tile)?;
        }
        self.played = Played { next_number, next_offset, tiles, frame };
        Ok(&self.played.frame)
    }
}
