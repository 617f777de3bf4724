//! The key frames, from which any frame is a few records away. A closed recording ends with their
//! list; any other is scanned for it.

use deskgate_api::Size;

use crate::format::{FRAMING_BYTES, PREAMBLE_BYTES, SIGNED_BYTES, kind};
use crate::placements::Placements;
use crate::records::Records;
use crate::tiles::Update;
use crate::{Error, Frame};

const ENTRY_BYTES: usize = 28;

#[derive(Clone, Copy)]
pub struct KeyFrame {
    pub number: u64,
    pub time_us: i64,
    pub offset: u64,
    pub size: Size,
}

#[derive(Default)]
pub struct Index {
    pub frames: u64,
    pub key_frames: Vec<KeyFrame>,
    pub end_us: i64,
    /// Version 1 only: for each frame that brings tiles, the number of its first one, and its offset.
    pub first_tiles: Vec<(u64, u64)>,
}

impl Index {
    pub fn add_frame(&mut self, offset: u64, time_us: i64, placements: &Placements, is_key: bool) {
        if is_key {
            self.key_frames.push(KeyFrame { number: self.frames, time_us, offset, size: placements.size });
        }
        self.frames += 1;
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for KeyFrame { number, time_us, offset, size } in &self.key_frames {
            bytes.extend([number.to_le_bytes(), time_us.to_le_bytes(), offset.to_le_bytes()].concat());
            bytes.extend([size.width, size.height].map(|side| (side as u16).to_le_bytes()).concat());
        }
        bytes.extend(self.frames.to_le_bytes());
        bytes.extend((self.key_frames.len() as u32).to_le_bytes());
        bytes
    }

    pub fn load(records: &mut Records) -> Result<Self, Error> {
        Self::stored(records)?.map_or_else(|| Self::scan(records), Ok)
    }

    fn stored(records: &mut Records) -> Result<Option<Self>, Error> {
        let seal = records.at(records.length.saturating_sub(FRAMING_BYTES + SIGNED_BYTES as u64))?;
        let Some(seal) = seal.filter(|seal| seal.head.is_closing() && seal.offset > FRAMING_BYTES) else {
            return Ok(None);
        };
        let mut count = [0; 4];
        records.read_at(seal.offset - blake3::OUT_LEN as u64 - 4, &mut count)?;
        let length = u64::from(u32::from_le_bytes(count)) * ENTRY_BYTES as u64 + 12;
        let record = records.at(seal.offset.saturating_sub(FRAMING_BYTES + length))?;
        let Some(record) = record.filter(|record| {
            records.version >= 2 && record.head.kind == kind::INDEX && record.head.length as u64 == length
        }) else {
            return Ok(None);
        };
        let payload = records.payload(record)?;
        let (entries, totals) = payload.as_chunks::<ENTRY_BYTES>();
        let word = |bytes: &[u8], index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let side = |entry: &[u8], index: usize| u16::from_le_bytes(entry.as_chunks().0[index]).into();
        let key_frames: Vec<_> = entries
            .iter()
            .map(|entry| KeyFrame {
                number: word(entry, 0),
                time_us: word(entry, 1) as i64,
                offset: word(entry, 2),
                size: Size { width: side(entry, 12), height: side(entry, 13) },
            })
            .collect();
        let frames = word(totals, 0);
        let is_plausible =
            |key: &KeyFrame| key.number < frames && key.size.width.max(key.size.height) <= Frame::MAX_SIDE;
        Ok((frames < records.length && key_frames.iter().all(is_plausible)).then(|| Self {
            frames,
            key_frames,
            end_us: seal.head.time_us,
            first_tiles: Vec::new(),
        }))
    }

    /// A damaged frame is still counted, so that the later ones keep their numbers.
    pub fn scan(records: &mut Records) -> Result<Self, Error> {
        let (mut index, mut next, mut tiles) = (Self::default(), PREAMBLE_BYTES, 0);
        while let Some(record) = records.at(next)? {
            (next, index.end_us) = (record.end(), index.end_us.max(record.head.time_us));
            if ![kind::KEY_FRAME, kind::FRAME_V1].contains(&record.head.kind) {
                index.frames += u64::from(record.head.kind == kind::FRAME);
                continue;
            }
            let payload = records.payload(record)?;
            match Placements::parse(record.head.kind, record.offset, &payload) {
                Ok(placed) => index.add_frame(record.offset, index.end_us, &placed, placed.is_whole()),
                Err(_) => index.frames += 1,
            }
            if record.head.kind == kind::FRAME_V1
                && let Ok(new) = Update::parse(&payload).and_then(|update| update.new_tile_lengths(tiles))
                && !new.is_empty()
            {
                index.first_tiles.push((tiles as u64, record.offset));
                tiles += new.len();
            }
        }
        Ok(index)
    }
}
