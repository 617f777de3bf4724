//! The S3-compatible store, which holds images, finished recordings and a copy of each ledger.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_vm::Image;
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

use crate::config::Config;

/// S3's limit for one object.
const MAX_PARTS: u64 = 10_000;
const MIN_PART_BYTES: u64 = 10 << 20;

#[derive(Clone)]
pub struct Bucket(Arc<dyn ObjectStore>);

impl Bucket {
    pub async fn open(config: &Config) -> Result<Option<Self>> {
        let Some(settings) = &config.store else { return Ok(None) };
        let secret =
            config.secret(&settings.secret_access_key).await.context("cannot use `secret_access_key`")?;
        // An image's transfer can take longer than any fixed limit.
        let client = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(Duration::from_secs(120));
        let mut store = AmazonS3Builder::new()
            .with_client_options(client)
            .with_bucket_name(&settings.bucket.0)
            .with_region(settings.region.as_ref().map_or("us-east-1", |region| &region.0))
            .with_access_key_id(&settings.access_key_id.0)
            .with_secret_access_key(secret)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() });
        if let Some(endpoint) = &settings.endpoint {
            store = store.with_endpoint(endpoint.0.as_str().trim_end_matches('/'));
        }
        Ok(Some(Self(Arc::new(store.build()?))))
    }

    pub async fn put(&self, key: &str, file: &Path) -> Result<()> {
        let part_bytes = part_bytes(tokio::fs::metadata(file).await?.len());
        let mut writer =
            BufWriter::with_capacity(self.0.clone(), key.into(), part_bytes).with_max_concurrency(2);
        let mut file = tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::open(file).await?);
        tokio::io::copy_buf(&mut file, &mut writer).await?;
        writer.shutdown().await.with_context(|| format!("cannot store {key}"))
    }

    /// The file appears whole, or not at all if the store lacks it.
    pub async fn get(&self, key: &str, path: &Path) -> Result<()> {
        let mut chunks = match self.0.get(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(()),
            found => found?.into_stream(),
        };
        let (file, partial) = tempfile::NamedTempFile::new_in(path.with_file_name(""))?.into_parts();
        let mut file = tokio::fs::File::from(file);
        while let Some(chunk) = chunks.try_next().await? {
            file.write_all(&chunk).await?;
        }
        // QEMU's user reads an image. A recording lies in a private folder.
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).await?;
        file.sync_all().await?;
        Ok(partial.persist(path)?)
    }

    pub async fn has(&self, key: &str) -> Result<bool> {
        match self.0.head(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        match self.0.delete(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    /// The image's record is stored last, so that no host takes half an image.
    pub async fn push_image(&self, image: &Image) -> Result<()> {
        anyhow::ensure!(image.is_intact().await?, "the image has changed since it was sealed");
        for file in image.files() {
            self.put(&key_of(&image.name, &image.digest, &file), &file).await?;
        }
        Ok(self
            .0
            .put(&format!("images/{}/image.json", image.name).into(), image.record()?.into())
            .await
            .map(drop)?)
    }

    /// Gives `None` unless the store has a newer version than this host.
    pub async fn pull_image(&self, home: &Path, name: &str) -> Result<Option<Image>> {
        let record = match self.0.get(&format!("images/{name}/image.json").into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?.bytes().await?,
        };
        let fetch = |digest: String, file: PathBuf| async move {
            self.get(&key_of(name, &digest, &file), &file).await
        };
        Image::receive(home, name, &record, fetch)
            .await
            .with_context(|| format!("cannot fetch the image {name}"))
    }
}

fn key_of(image: &str, digest: &str, file: &Path) -> String {
    format!("images/{image}/{digest}/{}", file.file_name().unwrap_or_default().display())
}

fn part_bytes(file_bytes: u64) -> usize {
    file_bytes.div_ceil(MAX_PARTS).next_multiple_of(1 << 20).max(MIN_PART_BYTES) as usize
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_image_fits_in_the_parts_that_s3_takes() {
        for bytes in [0, 1, 98 << 30, (2 << 40) + (1 << 30)] {
            let part = super::part_bytes(bytes) as u64;
            assert!(bytes.div_ceil(part) <= 10_000 && (5 << 20..=5 << 30).contains(&part), "{bytes}");
        }
    }
}
