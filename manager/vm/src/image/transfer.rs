//! An image's files, for copying it between hosts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{DISK, Image, RECORD, Record, Versions, parts};
use crate::seal;

impl Image {
    pub fn files(&self) -> Vec<PathBuf> {
        parts(&self.manifest).iter().map(|part| self.folder.join(part)).filter(|path| path.exists()).collect()
    }

    pub fn record(&self) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.folder.join(RECORD))?)
    }

    /// Takes the image that `record` describes, unless this host's is as new. `fetch` gets its digest,
    /// and the path for each part that it may have.
    pub async fn receive<F: Future<Output = Result<()>>>(
        home: &Path,
        name: &str,
        record: &[u8],
        fetch: impl Fn(String, PathBuf) -> F,
    ) -> Result<Option<Self>> {
        let Record { manifest, digest, built, .. } =
            serde_json::from_slice(record).context("its record is damaged")?;
        if Self::current(home, name).is_ok_and(|own| own.built >= built) {
            return Ok(None);
        }
        let versions = Versions::lock(home, name).await?;
        let folder = versions.new_version()?;
        for part in parts(&manifest) {
            fetch(digest.clone(), folder.path().join(part)).await?;
        }
        ensure!(
            seal::digest(folder.path(), parts(&manifest)).await? == digest,
            "its files do not have its digest"
        );
        super::import::format_of(&folder.path().join(DISK)).await?;
        std::fs::write(folder.path().join(RECORD), record)?;
        versions.make_current(&folder.keep()).map(Some)
    }
}
