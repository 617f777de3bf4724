//! One zstd stream across several records. Each piece is flushed, so it can be read at once, and
//! still gains from what the pieces before it held.

use std::io::{self, Write};

use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer};
use zstd::stream::write::Encoder;

use crate::{Error, numbers};

const LEVEL: i32 = 9;
const WINDOW_LOG: u32 = 19;
/// A stream ends once it holds this much, which bounds the work of a seek.
pub const STREAM_BYTES: usize = 1 << WINDOW_LOG;
pub const MAX_STREAM_BYTES: usize = 4 * STREAM_BYTES;
pub const MAX_STREAM_PIECES: usize = 256;

struct Stream {
    encoder: Encoder<'static, Vec<u8>>,
    last_offset: u64,
    pieces: usize,
    bytes: usize,
}

#[derive(Default)]
pub struct Packer(Option<Stream>);

impl Packer {
    /// The payload for a record at `offset`.
    pub fn pack(&mut self, offset: u64, plain: &[u8]) -> io::Result<Vec<u8>> {
        self.0.take_if(|stream| stream.pieces == MAX_STREAM_PIECES || stream.bytes >= STREAM_BYTES);
        let stream = match &mut self.0 {
            Some(stream) => stream,
            none => {
                let mut encoder = Encoder::new(Vec::new(), LEVEL)?;
                // Sizes its tables too, which every session keeps in memory.
                encoder.set_parameter(zstd::stream::raw::CParameter::HashLog(WINDOW_LOG - 2))?;
                encoder.window_log(WINDOW_LOG)?;
                none.insert(Stream { encoder, last_offset: offset, pieces: 0, bytes: 0 })
            }
        };
        let mut payload = Vec::new();
        numbers::put(&mut payload, offset - stream.last_offset);
        numbers::put(&mut payload, plain.len() as u64);
        stream.encoder.write_all(plain).and_then(|()| stream.encoder.flush())?;
        payload.append(stream.encoder.get_mut());
        (stream.last_offset, stream.pieces, stream.bytes) =
            (offset, stream.pieces + 1, stream.bytes + plain.len());
        Ok(payload)
    }
}

pub struct Piece<'a> {
    /// How far back the stream's previous record starts; 0 for its first.
    pub distance: u64,
    pub plain_bytes: usize,
    compressed: &'a [u8],
}

impl<'a> Piece<'a> {
    pub fn parse(mut payload: &'a [u8]) -> Result<Self, Error> {
        let distance = numbers::take(&mut payload)?;
        let plain_bytes = numbers::take_up_to(&mut payload, MAX_STREAM_BYTES, "a piece's length")?;
        Ok(Self { distance, plain_bytes, compressed: payload })
    }
}

pub struct Unpacker(Decoder<'static>);

impl Unpacker {
    pub fn new() -> Result<Self, Error> {
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG))?;
        Ok(Self(decoder))
    }

    /// Takes a stream's pieces in order.
    pub fn unpack(&mut self, piece: &Piece) -> Result<Vec<u8>, Error> {
        if piece.distance == 0 {
            self.0.reinit()?;
        }
        // One byte of room to spare shows a piece that holds more than it says.
        let mut plain = vec![0; piece.plain_bytes + 1];
        let (mut input, mut output) =
            (InBuffer::around(piece.compressed), OutBuffer::around(plain.as_mut_slice()));
        while input.pos() < piece.compressed.len() && output.pos() <= piece.plain_bytes {
            self.0.run(&mut input, &mut output).map_err(Error::damaged)?;
        }
        if output.pos() != piece.plain_bytes {
            return Err(Error::damaged("a piece is not as long as it says"));
        }
        plain.pop();
        Ok(plain)
    }
}
