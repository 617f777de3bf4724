//! The manager of one host: it starts sessions, knows which are live, and ends them when it stops.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::{JobRecord, JobRun, NewSession, OnStop, Session, StartedSession};
use deskgate_gate::profile::Profile;
use deskgate_session::JobTerms;
use deskgate_store::{Identity, Store};
use deskgate_vm::{Hypervisor, Image};
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use crate::admission::{self, AdmissionError};
use crate::archive::Archive;
use crate::bucket::Bucket;
use crate::capacity::{Capacity, HostLimits, NoRoom, Room};
pub use crate::catalog::ImageUse;
use crate::catalog::{Catalog, UnknownProfile};
use crate::cluster::Cluster;
use crate::home::{Home, host_name, new_id};
use crate::host_access::keep_settling_commits;
use crate::pool::{Pool, WarmClone};
use crate::procedures::{ProcedureError, Run, Runner};
use crate::profiles::Profiles;
use crate::services::Services;
use crate::session::{self, Order, Reference};
use crate::sign_in::Provider;
use crate::{images, retention};

const CRASH: &str = "the manager stopped without warning";
/// How long a call that has begun, such as an approved step, gets to finish when the manager stops.
const GRACE: Duration = Duration::from_secs(15);
const CLOSING_RETRY: Duration = Duration::from_secs(1);
const SYNC_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Settings {
    pub limits: HostLimits,
    pub image_use: ImageUse,
    pub cluster: Option<Cluster>,
    pub bucket: Option<Bucket>,
    pub provider: Option<Provider>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    UnknownProfile(#[from] UnknownProfile),
    #[error(transparent)]
    NotAdmitted(#[from] AdmissionError),
    #[error("{0}")]
    HostUnavailable(&'static str),
    #[error("this host has no room for the session: {0}")]
    NoRoom(NoRoom),
    #[error("`document`: {0:#}")]
    BadDocument(anyhow::Error),
    #[error(transparent)]
    Procedure(#[from] ProcedureError),
    /// The image could not be built, or the guest did not come up.
    #[error("{0}")]
    GuestFailed(String),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

/// What makes a session a run of a job.
pub(crate) struct JobOrder {
    /// As it is to be stored with the session, but for that session's id.
    pub record: JobRecord,
    pub run: JobRun,
    pub terms: JobTerms,
}

/// A session that is in the store, and on its way to being ready.
pub(crate) struct Launched {
    pub id: String,
    /// Dropping it ends the session.
    is_ready: oneshot::Receiver<Result<StartedSession>>,
}

pub struct Manager {
    pub services: Arc<Services>,
    pub catalog: Catalog,
    pub cluster: Option<Cluster>,
    pub provider: Option<Provider>,
    pub pool: Pool,
    capacity: Capacity,
    live: Mutex<HashMap<String, (session::Handle, Runner)>>,
    session_tasks: TaskTracker,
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
        let Settings { limits, image_use, cluster, bucket, provider } = settings;
        let host = cluster.as_ref().map_or_else(host_name, |cluster| Ok(cluster.name.clone()))?;
        let services = Arc::new(Services::open(home, host, store, hypervisor, bucket)?);
        let manager = Arc::new(Self {
            catalog: Catalog::new(services.clone(), image_use),
            services,
            cluster,
            provider,
            pool: Pool::default(),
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
        Ok(manager)
    }

    async fn run_cluster(self: Arc<Self>) {
        if let Some(cluster) = &self.cluster {
            let abort_sessions =
                |reason: &str| self.live().values().for_each(|(session, _)| session.abort(reason));
            cluster.run(&self.services, abort_sessions).await;
        }
    }

    async fn keep_bucket_in_sync(self: Arc<Self>) {
        let Some(replica) = &self.replica else { return };
        let mut ledger_bytes = 0;
        loop {
            if let Err(error) = replica.sync(&self.catalog.profiles(), &mut ledger_bytes).await {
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

    fn live(&self) -> MutexGuard<'_, HashMap<String, (session::Handle, Runner)>> {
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
    async fn close_abandoned(&self, session: Session, reason: &str) -> Result<()> {
        let (id, why) = (session.id.clone(), reason.to_owned());
        self.archive.with(move |archive| archive.recover(&id, &why)).await?;
        self.store.abandon_session(session, reason).await?;
        self.changed();
        Ok(())
    }

    /// Gives the new session's id, its room on this host, and a warm clone if one waits.
    async fn find_room(
        &self,
        name: &str,
        profile: &Profile,
        image: &Image,
    ) -> Result<(String, Room, Option<WarmClone>), StartError> {
        if self.pool.count(name) > 0
            && let Some(warm) =
                self.pool.take(name, profile, &images::template(&self.hypervisor, image.clone()).await?)
        {
            return Ok((warm.id, warm.room, Some(warm.clone)));
        }
        loop {
            match self.capacity.take(image.manifest.memory_mib, self.session_folders()) {
                Err(_) if self.pool.make_room() => {}
                room => return Ok((new_id()?, room.map_err(StartError::NoRoom)?, None)),
            }
        }
    }

    /// If the caller stops waiting, the session ends by itself.
    pub async fn start_session(
        self: &Arc<Self>,
        caller: Identity,
        new: NewSession,
    ) -> Result<StartedSession, StartError> {
        let profile = self.catalog.profile(&caller, &new.profile)?;
        let on_stop = new.on_stop.unwrap_or(OnStop::Person);
        let run =
            new.procedure.as_ref().map(|name| Run::new(&profile, name, &new.values, on_stop)).transpose()?;
        let launched = self.launch(caller, new, profile, None).await?;
        self.until_ready(launched, run).await
    }

    pub(crate) async fn launch(
        self: &Arc<Self>,
        caller: Identity,
        mut new: NewSession,
        profile: Arc<Profile>,
        job: Option<JobOrder>,
    ) -> Result<Launched, StartError> {
        let may_park = job.as_ref().is_some_and(|job| job.terms.may_park);
        admission::check(&self.store, &caller, &new, &profile, may_park).await?;
        if let Some(reason) = self.why_unavailable().await? {
            return Err(StartError::HostUnavailable(reason));
        }
        let reference = Reference::prepare(std::mem::take(&mut new.expected), new.document.take()).await;
        let reference = reference.map_err(StartError::BadDocument)?;
        let built = self.catalog.build_on_demand(&profile.image).await;
        built.map_err(|error| StartError::GuestFailed(format!("{error:#}")))?;
        let image = self.catalog.image_for(&profile)?;
        let (id, room, warm) = self.find_room(&new.profile, &profile, &image).await?;
        let mut info = Session::starting(id.clone(), caller.principal.clone(), new, image.manifest.screen);
        let (record, job) = job
            .map(|JobOrder { mut record, run, terms }| {
                record.job.sessions.push(id.clone());
                info.job = Some(run);
                (record, terms)
            })
            .unzip();
        let (key, team) = (self.archive.with(Archive::signing_key).await?.into(), caller.team.clone());

        let (manager, (refuse, refusal), (ready, is_ready)) =
            (self.clone(), oneshot::channel(), oneshot::channel());
        // The task registers the session, so that a caller who hangs up cannot leave it registered but not run.
        self.session_tasks.spawn(async move {
            let profile = match admission::register(
                &manager.store,
                &manager.host,
                &mut info,
                &team,
                &profile,
                record.as_ref(),
            )
            .await
            {
                Ok(leased) => leased.map_or(profile, Arc::new),
                Err(error) => return drop(refuse.send(error)),
            };
            drop(refuse);
            let order = Order {
                info: info.clone(),
                team,
                profile: profile.clone(),
                reference,
                job,
                warm,
                image,
                key,
                room,
            };
            let (handle, task) = session::new(manager.services.clone(), &order);
            let runner = Runner::new(manager.services.clone(), handle.clone(), info.id.clone(), caller);
            manager.live().insert(info.id.clone(), (handle, runner));
            let unclosed = task.run(order, ready).await.err();
            manager.live().remove(&info.id);
            // A full disk has room again once the VM's overlay has gone. Failing that, the next start does
            // this.
            if let Some((session, reason)) = unclosed.as_deref() {
                while manager.close_abandoned(session.clone(), reason).await.is_err()
                    && !manager.aborting.is_cancelled()
                {
                    tokio::time::sleep(CLOSING_RETRY).await;
                }
            }
            tokio::task::spawn_blocking(move || manager.catalog.remove_unused_builds(&profile));
        });
        if let Ok(error) = refusal.await {
            return Err(StartError::NotAdmitted(error));
        }
        Ok(Launched { id, is_ready })
    }

    /// Then starts its procedure, if it has one.
    pub(crate) async fn until_ready(
        &self,
        launched: Launched,
        run: Option<Run>,
    ) -> Result<StartedSession, StartError> {
        let started = launched.is_ready.await.context("the session's task failed")?;
        let mut started = started.map_err(|error| StartError::GuestFailed(error.to_string()))?;
        if let Some((run, runner)) = run.zip(self.runner(&started.session.id)) {
            started.session.procedure = Some(runner.start(run, started.session.started_by.clone()).await?);
        }
        Ok(started)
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
    }
}
