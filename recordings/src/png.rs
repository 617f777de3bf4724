//! PNG in bands that are packed apart, so that a screen that has partly changed is only partly packed again.

use std::sync::Arc;

use flate2::{Compress, Compression, FlushCompress};
use zlib_rs::adler32::{adler32, adler32_combine};

use crate::Frame;

const BAND_ROWS: usize = 32;
const LEVEL: u32 = 2;
const ZLIB_START: [u8; 2] = [0x78, 0x01];
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
const FILTER_NONE: u8 = 0;
const FILTER_UP: u8 = 2;

struct Band {
    packed: Vec<u8>,
    checksum: u32,
    plain_bytes: u64,
}

/// Its bytes depend on the frame alone, not on the frames before it.
#[derive(Default)]
pub struct PngEncoder {
    last: Arc<Frame>,
    bands: Vec<Band>,
}

impl PngEncoder {
    pub fn encode(&mut self, frame: Arc<Frame>) -> Vec<u8> {
        let png = encode(&frame, &self.last, &mut self.bands);
        self.last = frame;
        png
    }
}

impl Frame {
    pub fn to_png(&self) -> Vec<u8> {
        encode(self, &Self::default(), &mut Vec::new())
    }
}

fn encode(frame: &Frame, last: &Frame, bands: &mut Vec<Band>) -> Vec<u8> {
    let (size, stride) = (frame.size(), (frame.size().width as usize * 3).max(1));
    let mut earlier = std::mem::take(bands)
        .into_iter()
        .zip(last.rgb().chunks(stride * BAND_ROWS))
        .filter(|_| last.size() == size);
    let (mut packer, mut plain) = (None, Vec::new());
    for rows in frame.rgb().chunks(stride * BAND_ROWS) {
        bands.push(match earlier.next() {
            Some((band, same)) if same == rows => band,
            _ => pack(
                rows,
                stride,
                packer.get_or_insert_with(|| Compress::new(Compression::new(LEVEL), false)),
                &mut plain,
            ),
        });
    }
    let checksum =
        bands.iter().fold(1, |all, band| adler32_combine(all, band.checksum, band.plain_bytes)).to_be_bytes();
    let data = [&ZLIB_START[..]]
        .into_iter()
        .chain(bands.iter().map(|band| &band.packed[..]))
        .chain([&LAST_BLOCK[..], &checksum]);
    let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
    add_chunk(&mut png, b"IHDR", &[&size.width.to_be_bytes(), &size.height.to_be_bytes(), &[8, 2, 0, 0, 0]]);
    add_chunk(&mut png, b"IDAT", &data.collect::<Vec<_>>());
    add_chunk(&mut png, b"IEND", &[]);
    png
}

/// Text packs best as it is, and a row that repeats the one above as zeros.
fn pack(rows: &[u8], stride: usize, packer: &mut Compress, plain: &mut Vec<u8>) -> Band {
    let mut above = &[][..];
    plain.clear();
    for row in rows.chunks(stride) {
        if std::mem::replace(&mut above, row) == row {
            plain.push(FILTER_UP);
            plain.resize(plain.len() + stride, 0);
        } else {
            plain.push(FILTER_NONE);
            plain.extend_from_slice(row);
        }
    }
    let mut packed = Vec::with_capacity(plain.len() + plain.len() / 4 + 64);
    packer.reset();
    packer.compress_vec(plain, &mut packed, FlushCompress::Sync).expect("there is room for all of it");
    Band { packed: packed.as_slice().to_vec(), checksum: adler32(1, plain), plain_bytes: plain.len() as u64 }
}

fn add_chunk(png: &mut Vec<u8>, kind: &[u8; 4], parts: &[&[u8]]) {
    png.extend((parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_be_bytes());
    let start = png.len();
    png.extend(kind);
    parts.iter().for_each(|part| png.extend_from_slice(part));
    png.extend(zlib_rs::crc32::crc32(0, &png[start..]).to_be_bytes());
}
