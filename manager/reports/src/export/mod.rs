//! A recording in forms that need no deskgate to read.

mod lettering;
mod report;
mod still;
mod tables;
mod video;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use deskgate_api::{ExportFormat, Timestamp};
pub use lettering::write_text;
pub use still::Moment;
pub(crate) use tables::cell;

use crate::{Error, Player, Recording, Verification};

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Recording(#[from] Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The recording does not have what was asked for.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Ffmpeg(String),
}

pub struct Export<'a> {
    pub recording: &'a Path,
    /// Reports and videos state it.
    pub verification: &'a Verification,
    pub format: ExportFormat,
    /// For a PNG.
    pub moment: Moment,
}

impl Export<'_> {
    pub fn write(&self, output: &mut impl Write) -> Result<(), ExportError> {
        let (mut player, mut output) = (Player::open(self.recording)?, BufWriter::new(output));
        match self.format {
            ExportFormat::Jsonl => tables::json_lines(&mut player, &mut output)?,
            ExportFormat::Csv => tables::csv(&mut player, &mut output)?,
            ExportFormat::Png => output.write_all(&still::png(&mut player, self.moment)?)?,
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
    let format = File::open(path).map(|mut file| crate::format::read_preamble(&mut file));
    if let Ok(Ok(_) | Err(Error::NewerVersion(_))) = format {
        return Err(std::io::Error::other("a recording is there, and would be lost").into());
    }
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name("."))?;
    write(file.as_file_mut())?;
    Ok(file.persist(path).map(drop).map_err(|error| error.error)?)
}

/// As `m:ss`, or `h:mm:ss` from an hour on.
pub fn clock(seconds: f64) -> String {
    match seconds.max(0.0) as u64 {
        whole @ 3600.. => format!("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
        whole => format!("{}:{:02}", whole / 60, whole % 60),
    }
}

fn elapsed(start: Timestamp, time: Timestamp) -> String {
    clock(start.duration_until(time).as_secs_f64())
}
