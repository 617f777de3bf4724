//! What the console remembers. Tokens go only into the system's keyring.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

const KEYRING_SERVICE: &str = "deskgate-console";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SERVERS: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    pub url: String,
    /// The trusted key, in any form that `--key` takes.
    pub key: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The latest first.
    pub servers: Vec<Server>,
    /// `None` follows the system's theme.
    pub dark: Option<bool>,
    #[serde(skip)]
    path: Option<PathBuf>,
    #[serde(skip)]
    pub uses_keyring: bool,
}

impl Settings {
    pub fn usual_path() -> Option<PathBuf> {
        let folder = std::env::var_os(if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" })
            .filter(|folder| !folder.is_empty());
        Some(
            folder
                .map(PathBuf::from)
                .or_else(|| Some(std::env::home_dir()?.join(".config")))?
                .join("deskgate/console.json"),
        )
    }

    /// A file that cannot be read is left as it is, and nothing is remembered meanwhile.
    pub fn load(path: Option<PathBuf>) -> (Self, Option<String>) {
        let Some(file) = path.as_ref().filter(|path| path.exists()) else {
            return (Self { path, ..Self::default() }, None);
        };
        let read = || -> Result<Self> {
            anyhow::ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, "it is larger than 1 MiB");
            let bytes = std::fs::read(file)?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            anyhow::ensure!(!is_malformed, "it is neither UTF-8 nor UTF-16");
            Ok(serde_json::from_str(&text)?)
        };
        match read() {
            Ok(settings) => (Self { path, ..settings }, None),
            Err(error) => (
                Self::default(),
                Some(format!("{} cannot be read, so nothing is remembered: {error}", file.display())),
            ),
        }
    }

    pub fn remember(&mut self, server: Server) {
        self.servers.retain(|known| known.url != server.url);
        self.servers.insert(0, server);
        self.servers.truncate(MAX_SERVERS);
        self.save();
    }

    pub fn save(&self) {
        let write = |path: &PathBuf| -> Result<()> {
            let folder = path.with_file_name("");
            std::fs::create_dir_all(&folder)?;
            let file = tempfile::NamedTempFile::new_in(folder)?;
            serde_json::to_writer_pretty(&file, self)?;
            Ok(file.persist(path).map(drop)?)
        };
        if let Some(Err(error)) = self.path.as_ref().map(write) {
            eprintln!("deskgate-console: cannot save the settings: {error:#}");
        }
    }
}

/// These can wait for a person to unlock the keyring, so call them off the drawing thread.
impl Server {
    fn entry(&self) -> Result<keyring::Entry> {
        Ok(keyring::Entry::new(KEYRING_SERVICE, &self.url)?)
    }

    pub fn token(&self) -> Option<String> {
        self.entry().ok()?.get_password().ok()
    }

    /// `None` removes it.
    pub fn keep_token(&self, token: Option<&str>) -> Result<()> {
        let entry = self.entry()?;
        Ok(token.map_or_else(|| entry.delete_credential(), |token| entry.set_password(token))?)
    }
}

pub fn has_keyring() -> bool {
    keyring::Entry::store_status().is_ok()
}
