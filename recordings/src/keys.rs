//! The installation's signing key, and the public keys that a verifier trusts.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use ed25519_dalek::Signer;

const MAX_KEY_FILE_BYTES: u64 = 4096;
const SECRET_FILE: &str = "signing.key";
const PUBLIC_FILE: &str = "signing.pub";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot use the key file {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("{0} is not an Ed25519 key: expected 64 hexadecimal digits")]
    Malformed(String),
    #[error("{} holds no .pub file", .0.display())]
    NoKeys(PathBuf),
    #[error("line {1} of {0} is not a secret key: expected AGE-SECRET-KEY-… or DESKGATE-RECORDING-KEY-…")]
    NotASecretKey(String, u64),
}

pub struct SigningKey(ed25519_dalek::SigningKey);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(ed25519_dalek::VerifyingKey);

impl SigningKey {
    pub fn from_bytes(secret: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(secret))
    }

    /// Reads `signing.key` in `folder`, making it first if need be, and keeps `signing.pub` beside it.
    pub fn load_or_create(folder: &Path) -> Result<Self, KeyError> {
        let path = folder.join(SECRET_FILE);
        if !path.exists() {
            write_line(&path, &random_secret(&path)?, false)?;
        }
        let key = Self::from_bytes(&read_key_file(&path)?);
        let public = folder.join(PUBLIC_FILE);
        match PublicKey::from_file(&public) {
            Ok(known) if known == key.public() => return Ok(key),
            Ok(earlier) => earlier.keep_as_retired(folder)?,
            Err(_) => {}
        }
        write_line(&public, &key.public().to_string(), true).map(|()| key)
    }

    /// Destroys the secret key for a new one. Its public half stays, for what it has signed.
    pub(crate) fn replace(folder: &Path) -> Result<Self, KeyError> {
        let path = folder.join(SECRET_FILE);
        Self::load_or_create(folder)?.public().keep_as_retired(folder)?;
        write_line(&path, &random_secret(&path)?, true)?;
        Self::load_or_create(folder)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl PublicKey {
    /// Takes the key itself in hexadecimal, or the path of a file that holds it.
    pub fn from_argument(argument: &str) -> Result<Self, KeyError> {
        match decode(argument.as_bytes()) {
            Some(bytes) => Self::from_bytes(&bytes, argument),
            None => Self::from_file(Path::new(argument)),
        }
    }

    pub(crate) fn from_digits(digits: &str) -> Option<Self> {
        Self::from_bytes(&decode(digits.as_bytes())?, digits).ok()
    }

    fn keep_as_retired(self, folder: &Path) -> Result<(), KeyError> {
        write_line(&folder.join(format!("retired-{:.16}.pub", self.to_string())), &self.to_string(), false)
    }

    fn from_file(path: &Path) -> Result<Self, KeyError> {
        Self::from_bytes(&read_key_file(path)?, &path.display().to_string())
    }

    fn from_bytes(bytes: &[u8; 32], origin: &str) -> Result<Self, KeyError> {
        ed25519_dalek::VerifyingKey::from_bytes(bytes)
            .map(Self)
            .map_err(|_| KeyError::Malformed(origin.to_owned()))
    }

    /// A recording names its key by this hash, so the key itself cannot be taken from the file.
    pub(crate) fn id(&self) -> [u8; 32] {
        blake3::hash(self.0.as_bytes()).into()
    }

    pub(crate) fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        ed25519_dalek::Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0.as_bytes()))
    }
}

/// Every `*.pub` file in `keys` under `home`; none if there is no such folder.
pub fn installation_keys(home: &Path) -> Result<Vec<PublicKey>, KeyError> {
    keys_in(home.join("keys"))
}

/// Each argument is a key, a file with one, or a folder of `*.pub` files. Without any, they are this installation's.
pub fn trusted_keys(arguments: &[String]) -> Result<Vec<PublicKey>, KeyError> {
    if arguments.is_empty() {
        return crate::installation_home().map_or(Ok(Vec::new()), |home| installation_keys(&home));
    }
    let keys_of = |argument: &String| match Path::new(argument).is_dir() {
        true => Some(keys_in(argument.into())?)
            .filter(|keys| !keys.is_empty())
            .ok_or_else(|| KeyError::NoKeys(argument.into())),
        false => Ok(vec![PublicKey::from_argument(argument)?]),
    };
    Ok(arguments.iter().map(keys_of).collect::<Result<Vec<_>, _>>()?.concat())
}

fn keys_in(folder: PathBuf) -> Result<Vec<PublicKey>, KeyError> {
    let entries = match fs::read_dir(&folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(KeyError::File(folder, error)),
    };
    let paths = entries.flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("pub")))
        .map(|path| PublicKey::from_file(&path))
        .collect()
}

/// Takes digits as people save them: with a byte-order mark, as UTF-16, wrapped or in capitals.
fn decode(bytes: &[u8]) -> Option<[u8; 32]> {
    let ignored = |c: char| c.is_whitespace() || matches!(c, '\0' | char::REPLACEMENT_CHARACTER);
    hex::decode(encoding_rs::UTF_8.decode(bytes).0.replace(ignored, "")).ok()?.try_into().ok()
}

fn read_key_file(path: &Path) -> Result<[u8; 32], KeyError> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| io::copy(&mut io::Read::take(file, MAX_KEY_FILE_BYTES), &mut bytes))
        .map_err(|error| KeyError::File(path.to_owned(), error))?;
    decode(&bytes).ok_or_else(|| KeyError::Malformed(path.display().to_string()))
}

fn random_secret(path: &Path) -> Result<String, KeyError> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| KeyError::File(path.to_owned(), io::Error::other(error)))?;
    Ok(hex::encode(secret))
}

/// The file appears whole. Unless it is to be replaced, the first writer wins, so managers that
/// start together agree on one key.
pub(crate) fn write_line(path: &Path, line: &str, replace: bool) -> Result<(), KeyError> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
        writeln!(file, "{line}")?;
        file.as_file().sync_all()?;
        if replace { file.persist(path) } else { file.persist_noclobber(path) }?;
        crate::durable::sync_folder_of(path)
    };
    match write() {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(KeyError::File(path.to_owned(), error))
        }
        _ => Ok(()),
    }
}
