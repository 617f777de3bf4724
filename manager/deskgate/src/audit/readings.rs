//! Entering in the ledger that a command has read a recording.

use std::path::Path;

use anyhow::Result;
use deskgate_api::LedgerFact;
use deskgate_server::home::{Home, local_user};

/// Only this installation's own recordings can be entered: nobody can log what happens to a copy.
pub fn enter_reading(path: &Path, how: String) -> Result<()> {
    let (Ok(home), Ok(path)) = (Home::locate(), path.canonicalize()) else { return Ok(()) };
    if home.path().join("recordings").canonicalize().is_ok_and(|folder| path.parent() == Some(&folder)) {
        let session = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        home.ledger()?.append(LedgerFact::RecordingRead { session, by: local_user(), how })?;
    }
    Ok(())
}
