//! Closing a recording whose writer was cut off.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::Path;

use deskgate_api::EventKind;

use super::Writer;
use crate::format::{self, Next, Record, kind};
use crate::index::Index;
use crate::records::Records;
use crate::{Error, Player, SigningKey};

enum Reopened {
    /// Not even its header is whole.
    Empty,
    Open(Box<Writer>),
    Closed,
}

impl Writer {
    /// Closes a recording that nobody writes any more as interrupted, unless it is closed. A record
    /// that was cut off moves to a `.cut` file: it was never synced, so nothing was done on it.
    pub fn recover(path: &Path, session: &str, reason: &str, key: &SigningKey) -> Result<(), Error> {
        let mut writer = match Self::reopen(path) {
            Ok(Reopened::Closed) => return Ok(()),
            Ok(Reopened::Open(writer)) => *writer,
            Ok(Reopened::Empty) => {
                std::fs::remove_file(path).and_then(|()| Self::create(path, session, &[]))?
            }
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                Self::create(path, session, &[])?
            }
            Err(error) => return Err(error),
        };
        // Without its key it can still be closed, though not told why.
        if writer.version < format::ENCRYPTED_VERSION || writer.key.is_some() {
            writer.event(EventKind::SessionEnded { reason: reason.to_owned() })?;
        }
        Ok(writer.close(kind::RECOVERY, key)?)
    }

    fn reopen(path: &Path) -> Result<Reopened, Error> {
        let file = File::options().read(true).append(true).open(path)?;
        if file.metadata()?.len() < format::PREAMBLE_BYTES {
            return Ok(Reopened::Empty);
        }
        let mut input = BufReader::new(File::open(path)?);
        let mut writer = Self::new(file, format::read_preamble(&mut input)?);

        loop {
            match Record::read(&mut input)? {
                Next::Record(record, hash) if record.chained(&writer.chain) != hash => {
                    return Err(Error::damaged(format!(
                        "altered at byte {}, so it is not signed",
                        writer.length
                    )));
                }
                Next::Record(record, _) if kind::is_closing(record.kind) => return Ok(Reopened::Closed),
                Next::Record(record, hash) => {
                    (writer.chain, writer.time) = (hash, record.time()?);
                    writer.events += u64::from(kind::is_event(record.kind));
                    writer.length += record.stored_bytes();
                }
                Next::Cut(_) | Next::End => break,
            }
        }
        // A damaged length also looks like a cut, and would take whole records with it.
        if writer.file.metadata()?.len() > writer.length {
            input.seek(SeekFrom::Start(writer.length))?;
            io::copy(
                &mut input,
                &mut File::options().append(true).create(true).open(path.with_extension("cut"))?,
            )?;
            writer.file.set_len(writer.length)?;
        }
        if writer.length == format::PREAMBLE_BYTES {
            return Ok(Reopened::Empty);
        }
        writer.index = Index::scan(&mut Records::new(Box::new(File::open(path)?))?)?;
        writer.key = Player::open(path).ok().and_then(|player| player.content_key().cloned());
        Ok(Reopened::Open(writer.into()))
    }
}
