//! A recording in forms that need no deskgate to read.

mod clock;
mod error;
mod lettering;
mod report;
mod still;
mod tables;
mod video;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub use clock::clock;
use deskgate_api::ExportFormat;
use deskgate_recordings::{Player, Recording, Verification, is_recording};
pub use error::ExportError;
pub use lettering::write_text;
pub use still::Moment;
pub use tables::cell;

pub struct Export<'a> {
    pub recording: &'a Path,
    /// Reports and videos state this result.
    pub verification: &'a Verification,
    pub format: ExportFormat,
    /// The moment that a PNG shows.
    pub moment: Moment,
}

impl Export<'_> {
    pub fn write(&self, output: &mut impl Write) -> Result<(), ExportError> {
        let (mut player, mut output) = (Player::open(self.recording)?, BufWriter::new(output));
        match self.format {
            ExportFormat::Jsonl => tables::json_lines(&mut player, &mut output)?,
            ExportFormat::Csv => tables::csv(&mut player, &mut output)?,
            ExportFormat::Png => output.write_all(&still::png(&mut player, self.moment)?)?,
            ExportFormat::Document => match player.document()?.first() {
                Some(file) => output.write_all(file)?,
                None => return Err(ExportError::Absent("the recording holds no source document".into())),
            },
            ExportFormat::Html => {
                report::write(&mut Recording::load(player)?, self.verification, &mut output)?
            }
            ExportFormat::Mp4 => {
                // An MP4 that plays before it has loaded cannot be written in one pass.
                let folder = tempfile::tempdir()?;
                let path = folder.path().join("video.mp4");
                video::write(&mut Recording::load(player)?, self.verification, &path)?;
                std::io::copy(&mut File::open(path)?, &mut output)?;
            }
        }
        Ok(output.flush()?)
    }

    pub fn save(&self, path: &Path) -> Result<(), ExportError> {
        save_with(path, |file| self.write(file))
    }
}

/// The file appears whole or not at all, and never in place of a recording.
pub fn save_with(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), ExportError>,
) -> Result<(), ExportError> {
    if path.exists() && !path.is_file() {
        return write(&mut File::options().write(true).open(path)?);
    }
    if File::open(path).is_ok_and(is_recording) {
        return Err(std::io::Error::other("a recording is there, and would be lost").into());
    }
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name("."))?;
    write(file.as_file_mut())?;
    Ok(file.persist(path).map(drop).map_err(|error| error.error)?)
}
