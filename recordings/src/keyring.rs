//! The secret keys that open recordings: `age` identities, and the keys of single recordings.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::age_keys::{Identity, Recipient};
use crate::encryption::{ContentKey, Envelope};
use crate::keys::{KeyError, write_line};

const CURRENT_FILE: &str = "recording.key";
/// Beside recordings: a key file for all of them.
const FOLDER_FILE: &str = "recordings.key";
/// Besides the installation's own key.
pub const MAX_RECIPIENTS: usize = 20;
const MAX_FILE_MIB: u64 = 16;

#[derive(Default)]
pub struct Keyring {
    identities: Vec<Identity>,
    by_id: HashMap<String, ContentKey>,
}

/// A new `age` identity as a key file holds it, and its public half.
pub fn new_identity() -> (String, Recipient) {
    let identity = Identity::generate();
    (identity.to_line(), identity.to_public())
}

/// Beside the recordings of a bundle: their keys, encrypted to one of its readers. Numbers start at 1.
pub(crate) fn bundle_file(reader: usize) -> String {
    format!("keys-{reader}.age")
}

fn read(path: &Path) -> Result<Vec<u8>, KeyError> {
    let (mut bytes, failed) = (Vec::new(), |error| KeyError::File(path.to_owned(), error));
    File::open(path)
        .and_then(|file| file.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(failed)?;
    match bytes.len() as u64 > MAX_FILE_MIB << 20 {
        true => Err(failed(io::Error::other(format!("it is limited to {MAX_FILE_MIB} MiB")))),
        false => Ok(bytes),
    }
}

impl Keyring {
    /// Where a person may have put the key to this recording: `DESKGATE_IDENTITY`, `FILE.key`,
    /// `recordings.key` beside it, or this installation.
    pub fn for_recording(path: &Path) -> Result<Self, KeyError> {
        let mut keyring = match crate::installation_home().map(|home| home.join("keys")) {
            // The installation may be another user's.
            Some(folder) if fs::read_dir(&folder).is_ok() => Self::of_folder(&folder)?,
            _ => Self::default(),
        };
        let named = std::env::var_os("DESKGATE_IDENTITY").unwrap_or_default();
        let named = std::env::split_paths(&named).filter(|file| !file.as_os_str().is_empty());
        let beside = [path.with_added_extension("key"), path.with_file_name(FOLDER_FILE)];
        for file in named.chain(beside.into_iter().filter(|file| file.exists())) {
            keyring.add(&read(&file)?, &file.display().to_string())?;
        }
        for file in
            (1..).map(|reader| path.with_file_name(bundle_file(reader))).take_while(|file| file.exists())
        {
            if let Some(keys) = keyring.decrypt(&read(&file)?) {
                keyring.add(&keys, &file.display().to_string())?;
            }
        }
        Ok(keyring)
    }

    /// An installation's keys: the current one, the retired ones and those of its other hosts.
    pub fn of_folder(folder: &Path) -> Result<Self, KeyError> {
        let (mut keyring, files) = (Self::default(), fs::read_dir(folder));
        for file in files.map_err(|error| KeyError::File(folder.to_owned(), error))?.flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if name.starts_with("recording") && name.ends_with(".key") {
                keyring.add(&read(&file.path())?, &file.path().display().to_string())?;
            }
        }
        Ok(keyring)
    }

    /// Takes in a key file, with a key on each line. An error quotes nothing of it.
    pub fn add(&mut self, file: &[u8], origin: &str) -> Result<(), KeyError> {
        for (number, line) in
            (1..).zip(encoding_rs::UTF_8.decode(file).0.lines().flat_map(|line| line.split('\r')))
        {
            let line = line.trim().to_ascii_uppercase();
            if let Some(key) = ContentKey::from_line(&line) {
                self.by_id.insert(key.id(), key);
            } else if let Some(identity) = Identity::from_line(&line) {
                self.identities.push(identity);
            } else if !line.is_empty() && !line.starts_with('#') {
                return Err(KeyError::NotASecretKey(origin.to_owned(), number));
            }
        }
        Ok(())
    }

    /// The short name of each identity's public half, and the identity as a key file holds it.
    pub fn identities(&self) -> std::collections::BTreeMap<String, String> {
        self.identities
            .iter()
            .map(|identity| (identity.to_public().short_name(), identity.to_line()))
            .collect()
    }

    fn decrypt(&self, file: &[u8]) -> Option<Vec<u8>> {
        self.identities.iter().find_map(|identity| identity.decrypt(file))
    }

    pub(crate) fn key_for(&self, envelope: &Envelope) -> Option<ContentKey> {
        let unwrap = |file: &String| {
            let line = String::from_utf8(self.decrypt(&BASE64_STANDARD.decode(file).ok()?)?).ok()?;
            ContentKey::from_line(line.trim()).filter(|key| key.id() == envelope.key_id)
        };
        self.by_id
            .get(&envelope.key_id)
            .cloned()
            .or_else(|| envelope.keys.iter().take(MAX_RECIPIENTS + 1).find_map(unwrap))
    }

    /// Gives each identity a file of its own in `folder`, unless it has one.
    pub(crate) fn keep_in(&self, folder: &Path) -> Result<(), KeyError> {
        let mut files =
            self.identities().into_iter().map(|(public, secret)| (own_file(folder, &public), secret));
        files.try_for_each(
            |(path, secret)| if path.exists() { Ok(()) } else { write_line(&path, &secret, false) },
        )
    }
}

pub fn own_file(folder: &Path, short_name: &str) -> PathBuf {
    folder.join(format!("recording-{short_name}.key"))
}

/// What new recordings are encrypted to. It is made if there is none, or if it `is_replaced`.
pub(crate) fn current_recipient(folder: &Path, is_replaced: bool) -> Result<Recipient, KeyError> {
    let (path, mut current) = (folder.join(CURRENT_FILE), Keyring::default());
    if path.exists() {
        current.add(&read(&path)?, &path.display().to_string())?;
        // The copy outlasts a rotation, for what was encrypted before it.
        current.keep_in(folder)?;
    }
    match current.identities.first() {
        Some(identity) if !is_replaced => Ok(identity.to_public()),
        _ => write_line(&path, &new_identity().0, true).and_then(|()| current_recipient(folder, false)),
    }
}
