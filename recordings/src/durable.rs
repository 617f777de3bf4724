//! Making a new file survive a power cut.

/// Syncing a file does not make its name durable.
pub fn sync_folder_of(path: &std::path::Path) -> std::io::Result<()> {
    if cfg!(unix) {
        std::fs::File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all()
    } else {
        Ok(())
    }
}
