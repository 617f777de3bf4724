//! A period's evidence in one ZIP file: the report, the recordings, the ledgers and the public keys.

mod check;
mod contents;
mod source;
mod writing;

pub use check::{Checked, check};
pub use contents::Contents;
pub use source::is_bundle;
pub use writing::BundleWriter;

/// What a bundle says that it holds. Reading proves nothing: see [`check`].
pub fn contents_of(path: &std::path::Path) -> std::io::Result<Contents> {
    Ok(source::Source::new(path)?.contents()?.0)
}
