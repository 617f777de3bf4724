//! What sessions, HTTP requests and background work all use.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use deskgate_gateway::Authority;
use deskgate_recordings::Recipient;
use deskgate_store::Store;
use deskgate_vm::Hypervisor;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::archive::Archive;
use crate::bucket::Bucket;
use crate::home::Home;
use crate::metrics::Metrics;
use crate::replica::Replica;
use crate::timestamp_authority::TimestampAuthority;

pub struct Services {
    pub home: Home,
    /// This host's name in the database.
    pub host: String,
    pub store: Store,
    pub hypervisor: Arc<Hypervisor>,
    pub archive: Archive,
    pub authority: Authority,
    pub replica: Option<Replica>,
    pub timestamps: Option<TimestampAuthority>,
    pub metrics: Metrics,
    /// Marked whenever any host has changed a session, an approval or an alert in the database.
    pub changes: watch::Sender<()>,
    /// Notified of this host's changes alone, which the other hosts must hear of.
    pub local_change: Notify,
    /// Once this is cancelled, sessions end as soon as they are between calls.
    pub stopping: CancellationToken,
    /// Once this is cancelled, sessions end at once.
    pub aborting: CancellationToken,
}

impl Services {
    pub fn open(
        home: Home,
        host: String,
        store: Store,
        hypervisor: Arc<Hypervisor>,
        (bucket, recipients, timestamps): (Option<Bucket>, Vec<Recipient>, Option<TimestampAuthority>),
    ) -> Result<Self> {
        let mut archive = Archive::open(&home)?;
        archive.recipients = recipients;
        let replica = bucket.map(|bucket| Replica {
            bucket,
            home: home.clone(),
            host: host.clone(),
            archive: archive.clone(),
            store: store.clone(),
            run_folder: hypervisor.run_folder().to_owned(),
            ledger_bytes: 0.into(),
        });
        Ok(Self {
            authority: home.authority()?,
            home,
            host,
            store,
            hypervisor,
            archive,
            replica,
            timestamps,
            metrics: Metrics::default(),
            changes: watch::Sender::new(()),
            local_change: Notify::new(),
            stopping: CancellationToken::new(),
            aborting: CancellationToken::new(),
        })
    }

    /// Wakes whoever waits for a session, an approval or an alert to change, on every host.
    pub fn changed(&self) {
        self.changes.send_replace(());
        self.local_change.notify_one();
    }

    /// The folders that a session writes to.
    pub fn session_folders(&self) -> [&Path; 2] {
        [self.archive.folder(), self.hypervisor.run_folder()]
    }

    /// Uploads a closed recording, if there is a bucket. A failure is logged, and made up for later.
    pub async fn share_recording(&self, session: &str) {
        if let Some(replica) = &self.replica {
            replica.upload_promptly(session).await;
        }
    }

    /// By their hosts' names, with this host's first. The others' are the copies that they last sent,
    /// fetched into `folder`.
    pub async fn ledgers(&self, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
        let mut ledgers = vec![(self.host.clone(), self.home.ledger_path())];
        let Some(replica) = &self.replica else { return Ok(ledgers) };
        for host in self.store.hosts().await?.into_iter().filter(|host| host.name != self.host) {
            let copy = folder.join(ledgers.len().to_string());
            replica.fetch_ledger(&host.name, &copy).await?;
            ledgers.extend(copy.exists().then_some((host.name, copy)));
        }
        Ok(ledgers)
    }

    /// The same as [`Self::recording_path`], with its timestamp beside it if it has one.
    pub async fn stamped_recording_path(&self, session: &str) -> Result<PathBuf> {
        match (self.archive.path(session), &self.replica) {
            (own, Some(replica)) if !own.exists() => replica.fetch_with_stamp(session).await,
            (own, _) => Ok(own),
        }
    }

    /// This host's own file, or else a copy from the bucket.
    pub async fn recording_path(&self, session: &str) -> Result<PathBuf> {
        match (self.archive.path(session), &self.replica) {
            (own, Some(replica)) if !own.exists() => replica.fetch(session).await,
            (own, _) => Ok(own),
        }
    }
}
