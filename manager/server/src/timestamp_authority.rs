//! Asking an RFC 3161 authority for timestamps.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::LedgerFact;
use deskgate_client::tls;
use deskgate_recordings::timestamps::{self, Authorities, Imprint, MAX_STAMP_BYTES, USUAL_MAX_DELAY_HOURS};
use reqwest::Url;

use crate::archive::Archive;
use crate::config::Config;

const ANSWER_LIMIT: Duration = Duration::from_secs(20);
const USUALLY_EVERY: Duration = Duration::from_secs(3600);

pub struct TimestampAuthority {
    url: Url,
    trusted: Authorities,
    http: reqwest::Client,
    /// How often the ledger's head is stamped, if it has moved.
    pub every: Duration,
}

impl TimestampAuthority {
    pub fn new(config: &Config) -> Result<Option<Self>> {
        let Some(settings) = &config.timestamps else { return Ok(None) };
        let trusted = Authorities::read(&[config.folder.join(&settings.certificate)], USUAL_MAX_DELAY_HOURS);
        Ok(Some(Self {
            url: settings.url.0.clone(),
            trusted: trusted.map_err(anyhow::Error::msg)?.context("[timestamps] needs a certificate")?,
            http: tls::http_client(&*tls::configuration().map_err(anyhow::Error::msg)?)?,
            every: settings.every.as_ref().map_or(USUALLY_EVERY, |every| every.0.duration),
        }))
    }

    /// An answer that an auditor could not check counts as none.
    pub async fn stamp(&self, imprint: &Imprint) -> Result<Vec<u8>> {
        let request =
            self.http.post(self.url.clone()).timeout(ANSWER_LIMIT).body(timestamps::request(imprint));
        let answer = request.header("content-type", "application/timestamp-query").send().await;
        let (mut answer, mut stamp) = (answer?.error_for_status()?, Vec::new());
        while let Some(chunk) = answer.chunk().await? {
            stamp.extend(chunk);
            ensure!(
                stamp.len() <= MAX_STAMP_BYTES,
                "the authority's answer is longer than {MAX_STAMP_BYTES} bytes"
            );
        }
        self.trusted.check(&stamp, imprint).context("the authority's timestamp is no good")?;
        Ok(stamp)
    }

    /// Does nothing unless the recording is here, is closed and has no stamp.
    pub async fn stamp_recording(&self, archive: &Archive, session: &str) -> Result<()> {
        let (path, file) = (archive.path(session), timestamps::file_of(&archive.path(session)));
        let Ok(recording) = std::fs::File::open(&path) else { return Ok(()) };
        if file.exists() || archive.marker(session).exists() {
            return Ok(());
        }
        let stamp = self.stamp(&archive.with(|_| Ok(timestamps::imprint_of(recording)?)).await?).await?;
        let save = move |archive: &Archive| {
            let mut partial = tempfile::NamedTempFile::new_in(archive.folder())?;
            std::io::Write::write_all(&mut partial, &stamp).and_then(|()| partial.as_file().sync_all())?;
            // The first stamp proves the most. The recording may have been deleted meanwhile.
            if path.exists() && !file.exists() {
                partial.persist(file)?;
            }
            Ok(())
        };
        archive.with(save).await
    }

    pub async fn stamp_ledger(&self, archive: &Archive) -> Result<()> {
        let Some(head) = archive.with(|archive| Ok(archive.ledger.unstamped_head()?)).await? else {
            return Ok(());
        };
        let stamp =
            BASE64_STANDARD.encode(self.stamp(&timestamps::imprint_of(head.blake3.as_bytes())?).await?);
        archive.enter(LedgerFact::Timestamped { head, stamp }).await.map(drop)
    }
}
