//! The deskgate recording: one append-only file of lossless frame changes and events, chained
//! with BLAKE3 and signed with Ed25519. `docs/recording-format.md` gives the bytes.

mod format;
mod frame;
mod home;
mod keys;
mod reader;
mod tiles;
mod verify;
mod writer;

pub use frame::Frame;
pub use home::installation_home;
pub use keys::{KeyError, PublicKey, SigningKey, installation_keys};
pub use reader::Recording;
pub use tiles::{apply_update, encode_update};
pub use verify::{Fault, Verified, verify};
pub use writer::Writer;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a deskgate recording")]
    NotARecording,
    #[error("recording format {0} is newer than this release reads")]
    NewerVersion(u32),
    #[error("damaged: {0}")]
    Damaged(String),
    #[error("there is no frame {0}")]
    NoSuchFrame(u64),
}

impl Error {
    fn damaged(what: impl ToString) -> Self {
        Self::Damaged(what.to_string())
    }
}
