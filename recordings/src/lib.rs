//! The deskgate recording: one append-only file of lossless frame changes and events, chained
//! with BLAKE3 and signed with Ed25519. `docs/recording-format.md` gives the bytes.

mod age_keys;
pub mod bundle;
mod durable;
mod encryption;
mod events;
mod format;
mod frame;
mod home;
mod index;
pub mod keyring;
mod keys;
pub mod ledger;
mod numbers;
mod pieces;
mod pixels;
mod placements;
mod player;
mod png;
mod pointer;
mod reader;
mod records;
mod render;
pub mod signed_text;
mod tile_cache;
mod tiles;
pub mod timestamps;
mod verify;
mod writer;

pub use age_keys::Recipient;
pub use encryption::ContentKey;
pub use events::Events;
pub use format::is_recording;
pub use frame::Frame;
pub use home::installation_home;
pub use keys::{KeyError, PublicKey, SigningKey, installation_keys, trusted_keys};
pub use player::Player;
pub use png::PngEncoder;
pub use pointer::PointerTrack;
pub use reader::Recording;
pub use render::{draw_pointer, render};
pub use tiles::{apply_update, encode_update};
pub use verify::{Checkpoint, Fault, Place, Verification, Verified, verify};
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
    #[error(
        "it is encrypted, and no key here opens it; name the key file in DESKGATE_IDENTITY (it is for {0})"
    )]
    Encrypted(String),
    #[error(transparent)]
    Key(#[from] KeyError),
}

impl Error {
    fn damaged(what: impl ToString) -> Self {
        Self::Damaged(what.to_string())
    }
}
