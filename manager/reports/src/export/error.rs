//! Why an export fails.

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Recording(#[from] deskgate_recordings::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The recording does not have what was asked for.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Ffmpeg(String),
}
