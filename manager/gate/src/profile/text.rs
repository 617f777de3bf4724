//! Reads the bytes of a file that a person wrote as text.

use std::fmt;

use encoding_rs::{Encoding, UTF_8};

pub const MAX_PROFILE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

pub(super) fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}

/// Takes UTF-8, or UTF-16 with a byte-order mark as Windows editors save it.
pub fn decode_text(bytes: &[u8]) -> Result<String, Mistake> {
    if bytes.len() > MAX_PROFILE_BYTES {
        return Err(Mistake { line: 1, message: "a profile is limited to 1 MiB".into() });
    }
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        let line = line_at(bytes, Encoding::utf8_valid_up_to(bytes));
        return Err(Mistake { line, message: "this is not UTF-8 text; save the file as UTF-8".into() });
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
