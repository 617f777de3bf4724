//! Unpacks a body by its Content-Encoding.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, GzDecoder, MultiGzDecoder, ZlibDecoder};

const MAX_ENCODINGS: usize = 3;
/// HTTP limits a zstd window to 8 MiB.
const ZSTD_WINDOW_LOG: u32 = 23;

pub struct Unpacked {
    pub bytes: Vec<u8>,
    /// Whether every server unpacks it to just these bytes.
    pub has_one_reading: bool,
}

fn read_all(decoder: impl Read, limit: usize) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(|error| error.to_string())?;
    if plain.len() > limit { Err(format!("it unpacks to more than {} MiB", limit >> 20)) } else { Ok(plain) }
}

fn unpack_once(encoding: &str, packed: &[u8], limit: usize) -> Result<Unpacked, String> {
    let mut rest = packed;
    let (bytes, has_one_reading) = match encoding {
        "gzip" | "x-gzip" => {
            let mut bytes = read_all(GzDecoder::new(&mut rest), limit)?;
            // Some servers stop after the first member.
            if !rest.is_empty() {
                bytes.extend(read_all(MultiGzDecoder::new(rest), limit - bytes.len())?);
            }
            (bytes, rest.is_empty())
        }
        // The standard wraps it in zlib, and Microsoft's programs do not.
        "deflate" => {
            match (read_all(ZlibDecoder::new(&mut rest), limit), read_all(DeflateDecoder::new(packed), limit))
            {
                (Ok(bytes), bare) => (bytes, bare.is_err() && rest.is_empty()),
                (Err(_), bare) => (bare?, false),
            }
        }
        "br" => (read_all(brotli_decompressor::Decompressor::new(packed, 4096), limit)?, false),
        "zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(packed).map_err(|error| error.to_string())?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(|error| error.to_string())?;
            (read_all(decoder, limit)?, false)
        }
        _ => return Err("it is not known".into()),
    };
    Ok(Unpacked { bytes, has_one_reading })
}

/// `None` if the header names no encoding. `limit` is on the unpacked bytes.
pub fn unpack(content_encoding: &str, packed: &[u8], limit: usize) -> Result<Option<Unpacked>, String> {
    let names = content_encoding.to_lowercase();
    let names: Vec<_> =
        names.split(',').map(str::trim).filter(|name| !["", "identity"].contains(name)).collect();
    if names.len() > MAX_ENCODINGS {
        return Err(format!("more than {MAX_ENCODINGS} content encodings"));
    }
    let mut unpacked: Option<Unpacked> = None;
    for name in names.iter().rev().filter(|_| !packed.is_empty()) {
        let input = unpacked.as_ref().map_or(packed, |outer| &outer.bytes);
        let inner = unpack_once(name, input, limit)
            .map_err(|why| format!("the content encoding {name:.50}: {why}"))?;
        unpacked = Some(Unpacked { has_one_reading: inner.has_one_reading && names.len() == 1, ..inner });
    }
    Ok(unpacked)
}
