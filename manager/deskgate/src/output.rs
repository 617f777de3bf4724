//! Writing to standard output and to files.

use std::io::Write;

use anyhow::Result;

/// A reader that stops early, such as `head`, is no error.
pub fn write_out(bytes: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
