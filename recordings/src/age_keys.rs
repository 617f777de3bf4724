//! The two kinds of `age` keys. Ours are post-quantum, since recordings are kept for many years.
#![expect(
    deprecated,
    reason = "the age of Debian 13 and Ubuntu 24.04 makes only classic keys, and auditors bring those"
)]

use std::str::FromStr;
use std::{fmt, io};

use age::secrecy::ExposeSecret;
use age::{pq, x25519};

/// A public key.
#[derive(Clone)]
pub enum Recipient {
    PostQuantum(Box<pq::Recipient>),
    Classic(x25519::Recipient),
}

/// A secret key.
pub(crate) enum Identity {
    PostQuantum(Box<pq::Identity>),
    Classic(x25519::Identity),
}

impl Recipient {
    /// Its start, which tells it from others. A whole post-quantum key has about 2,000 characters.
    pub fn short_name(&self) -> String {
        format!("{:.24}", self.to_string())
    }

    /// Each recipient gets a file of its own, because `age` does not mix the two kinds in one.
    pub(crate) fn encrypt(&self, plain: &[u8]) -> io::Result<Vec<u8>> {
        let file = match self {
            Self::PostQuantum(key) => age::encrypt(&**key, plain),
            Self::Classic(key) => age::encrypt(key, plain),
        };
        file.map_err(io::Error::other)
    }
}

impl FromStr for Recipient {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(|key| Self::PostQuantum(Box::new(key))).or_else(|_| text.parse().map(Self::Classic))
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PostQuantum(key) => key.fmt(f),
            Self::Classic(key) => key.fmt(f),
        }
    }
}

impl Identity {
    pub fn generate() -> Self {
        Self::PostQuantum(Box::new(pq::Identity::generate()))
    }

    pub fn from_line(line: &str) -> Option<Self> {
        line.parse()
            .map(|key| Self::PostQuantum(Box::new(key)))
            .or_else(|_| line.parse().map(Self::Classic))
            .ok()
    }

    /// As a key file holds it.
    pub fn to_line(&self) -> String {
        match self {
            Self::PostQuantum(key) => key.to_string().expose_secret().to_owned(),
            Self::Classic(key) => key.to_string().expose_secret().to_owned(),
        }
    }

    pub fn to_public(&self) -> Recipient {
        match self {
            Self::PostQuantum(key) => Recipient::PostQuantum(Box::new(key.to_public())),
            Self::Classic(key) => Recipient::Classic(key.to_public()),
        }
    }

    pub fn decrypt(&self, file: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::PostQuantum(key) => age::decrypt(&**key, file).ok(),
            Self::Classic(key) => age::decrypt(key, file).ok(),
        }
    }
}
