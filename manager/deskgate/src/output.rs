//! Writing to standard output and to files.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

/// A reader that stops early, such as `head`, is no error.
pub fn write_out(bytes: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// The path `-` means standard output.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    if path.as_os_str() == "-" {
        return write_out(bytes);
    }
    std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

/// Only its owner can read the file, which appears whole.
pub fn save_secret(path: &Path, text: &str) -> Result<()> {
    let saved = deskgate_reports::export::save_with(path, |file| Ok(file.write_all(text.as_bytes())?));
    saved.with_context(|| format!("cannot write {}", path.display()))
}
