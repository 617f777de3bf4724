//! The folders under `DESKGATE_HOME` that only the manager may enter.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use deskgate_gateway::Authority;
use deskgate_recordings::SigningKey;

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn locate() -> Result<Self> {
        deskgate_recordings::installation_home()
            .map(Self)
            .context("there is no home folder; set DESKGATE_HOME")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn private_folder(&self, name: &str) -> Result<PathBuf> {
        deskgate_vm::create_open_folder(&self.0)?;
        create_private_folder(self.0.join(name))
    }

    pub fn signing_key(&self) -> Result<SigningKey> {
        Ok(SigningKey::load_or_create(&self.private_folder("keys")?)?)
    }

    pub fn authority(&self) -> Result<Authority> {
        let folder = self.private_folder("keys")?;
        let path = folder.join("gateway-authority.key");
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(Authority::new_key_pem()?.as_bytes())?;
            file.as_file().sync_all()?;
            // If another manager was first, its key is as good.
            let _ = file.persist_noclobber(&path);
        }
        let read = || Authority::from_key_pem(&fs::read_to_string(&path)?);
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    /// A second manager would take the first one's sessions for the remains of a crash.
    pub fn claim_database(&self, url: &str) -> Result<File> {
        let file = File::create(
            self.private_folder("state")?
                .join(format!("{:.16}.lock", blake3::hash(url.as_bytes()).to_hex().as_str())),
        )?;
        file.try_lock().ok().context("another manager on this host is using that database")?;
        Ok(file)
    }
}

pub fn create_private_folder(path: PathBuf) -> Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)
        .with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
    Ok(bytes)
}

pub fn new_id() -> Result<String> {
    Ok(hex::encode(random_bytes::<8>()?))
}
