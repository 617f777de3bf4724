//! One line of a ledger.

use std::io::{self, BufRead, Read};

pub const LABEL: &[u8] = b"deskgate ledger entry";
/// In an excerpt, it begins a line that stands for others.
pub const WITHHELD: &str = "withheld";
pub const MAX_LINE_BYTES: u64 = 64 << 10;

/// Gives an entry's JSON, the id of the key, and the signature.
pub fn split(line: &[u8]) -> Option<[&[u8]; 3]> {
    line.split(|byte| *byte == b'\t').collect::<Vec<_>>().try_into().ok()
}

/// Drops the line ending, which a copy may have changed. Gives `None` at the end, or at an unfinished line.
pub fn read_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    input.take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)?;
    if line.len() as u64 > MAX_LINE_BYTES {
        return Err(io::Error::other(format!("a line is longer than {MAX_LINE_BYTES} bytes")));
    }
    Ok(line
        .strip_suffix(b"\n")
        .map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii().to_vec()))
}
