//! The manager of one host: it knows which sessions are live, and ends them when it stops.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use deskgate_api::Session;
use deskgate_recordings::Recipient;
use deskgate_store::Store;
use deskgate_vm::{Hypervisor, Image};
use tokio_util::task::TaskTracker;

use crate::bucket::Bucket;
use crate::capacity::{Capacity, HostLimits};
use crate::catalog::Catalog;
pub use crate::catalog::ImageUse;
use crate::cluster::Cluster;
use crate::home::{Home, host_name};
use crate::host_access::keep_settling_commits;
use crate::pool::Pool;
use crate::procedures::Runner;
use crate::profiles::Profiles;
use crate::services::Services;
use crate::sign_in::Provider;
use crate::standby::Standbys;
use crate::timestamp_authority::TimestampAuthority;
use crate::{indexing, retention, session, stamping};

const CRASH: &str = "the manager stopped without warning";
/// How long a call that has begun, such as an approved step, gets to finish when the manager stops.
const GRACE: Duration = Duration::from_secs(15);
const SYNC_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Settings {
    pub limits: HostLimits,
    pub image_use: ImageUse,
    pub cluster: Option<Cluster>,
    pub bucket: Option<Bucket>,
    pub provider: Option<Provider>,
    /// Who can open recordings, besides this installation.
    pub recipients: Vec<Recipient>,
    pub timestamps: Option<TimestampAuthority>,
}

pub struct Manager {
    pub services: Arc<Services>,
    pub catalog: Catalog,
    pub cluster: Option<Cluster>,
    pub provider: Option<Provider>,
    pub(crate) pool: Pool,
    pub(crate) standbys: Standbys,
    pub(crate) capacity: Capacity,
    live: Mutex<HashMap<String, (session::Handle, Runner)>>,
    pub(crate) session_tasks: TaskTracker,
    pool_task: TaskTracker,
}

impl std::ops::Deref for Manager {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}

impl Manager {
    /// First closes any session that an earlier manager of this host left open, whatever the host was named
    /// then.
    pub async fn start(
        home: Home,
        hypervisor: Arc<Hypervisor>,
        store: Store,
        profiles: Profiles,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let Settings { limits, image_use, cluster, bucket, provider, recipients, timestamps } = settings;
        let host = cluster.as_ref().map_or_else(host_name, |cluster| Ok(cluster.name.clone()))?;
        let services =
            Arc::new(Services::open(home, host, store, hypervisor, (bucket, recipients, timestamps))?);
        let manager = Arc::new(Self {
            catalog: Catalog::new(services.clone(), image_use),
            services,
            cluster,
            provider,
            pool: Pool::default(),
            standbys: Standbys::default(),
            capacity: Capacity::new(limits)?,
            live: Mutex::default(),
            session_tasks: TaskTracker::new(),
            pool_task: TaskTracker::new(),
        });
        manager.archive.recover_abandoned(CRASH)?;
        manager.archive.enter_images(&Image::list(manager.home.path()))?;
        manager.store.adopt_sessions(&manager.host, |id| manager.archive.path(id).exists()).await?;
        for session in manager.store.unended_sessions(&manager.host).await? {
            manager.close_abandoned(session, CRASH).await?;
        }
        retention::purge(&manager.services).await;
        manager.set_profiles(profiles).await?;

        let own = manager.clone();
        manager
            .pool_task
            .spawn(async move { own.pool.keep_warm(&own.services, &own.catalog, &own.capacity).await });
        let own = manager.clone();
        tokio::spawn(async move { keep_settling_commits(&own.services, &own.catalog).await });
        tokio::spawn(manager.clone().run_cluster());
        tokio::spawn(manager.clone().keep_bucket_in_sync());
        tokio::spawn(stamping::keep_stamping(manager.services.clone()));
        tokio::spawn(indexing::catch_up(manager.services.clone()));
        Ok(manager)
    }

    async fn run_cluster(self: Arc<Self>) {
        if let Some(cluster) = &self.cluster {
            let abort_sessions = |reason: &str| {
                self.live().values().for_each(|(session, _)| session.abort(reason));
                self.standbys.lock().iter().for_each(|standby| standby.handle.abort(reason));
            };
            cluster.run(&self.services, abort_sessions).await;
        }
    }

    async fn keep_bucket_in_sync(self: Arc<Self>) {
        let Some(replica) = &self.replica else { return };
        loop {
            let sent = replica.send().await;
            if let Err(error) = sent.and(replica.pull_images(&self.catalog.profiles()).await) {
                self.metrics.count("store", "failed");
                tracing::error!("cannot bring the store up to date: {error:#}");
            }
            tokio::time::sleep(SYNC_EVERY).await;
        }
    }

    pub async fn set_profiles(&self, profiles: Profiles) -> Result<()> {
        self.catalog.replace(profiles).await.map(|()| self.pool.changed.notify_one())
    }

    /// Why this host takes no new session, if it takes none.
    pub async fn why_unavailable(&self) -> Result<Option<&'static str>> {
        match &self.cluster {
            _ if self.session_tasks.is_closed() => Ok(Some("this manager is stopping")),
            Some(cluster) => cluster.why_unavailable(&self.store).await,
            None => Ok(None),
        }
    }

    pub(crate) fn live(&self) -> MutexGuard<'_, HashMap<String, (session::Handle, Runner)>> {
        self.live.lock().expect("no holder panics")
    }

    pub fn live_session(&self, id: &str) -> Option<session::Handle> {
        self.live().get(id).map(|(session, _)| session.clone())
    }

    pub(crate) fn runner(&self, id: &str) -> Option<Runner> {
        self.live().get(id).map(|(_, runner)| runner.clone())
    }

    /// The number of live sessions, and the number of their open approvals.
    pub fn load(&self) -> (usize, usize) {
        let live = self.live();
        (live.len(), live.values().map(|(session, _)| session.open_approvals()).sum())
    }

    /// Closes the recording and the database row of a session whose own task did not.
    pub(crate) async fn close_abandoned(&self, session: Session, reason: &str) -> Result<()> {
        let (id, why) = (session.id.clone(), reason.to_owned());
        self.archive.with(move |archive| archive.recover(&id, &why)).await?;
        self.store.abandon_session(session, reason).await?;
        self.changed();
        Ok(())
    }

    /// The clones that wait on this host, paused or logged in, of one profile or of all.
    pub fn warm_clones(&self, name: Option<&str>) -> usize {
        self.pool.count(name) + self.standbys.count(name)
    }

    /// Takes no more sessions, and returns once the live ones have ended by themselves.
    pub async fn drain(&self) {
        self.session_tasks.close();
        self.session_tasks.wait().await;
    }

    /// Ends every session and seals its recording.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        let _ = tokio::time::timeout(GRACE, self.drain()).await;
        self.aborting.cancel();
        self.drain().await;
        self.pool_task.close();
        self.pool_task.wait().await;
        stamping::stamp_before_stopping(&self.services).await;
        if let Some(replica) = &self.replica {
            replica.send_before_stopping().await;
        }
    }
}
