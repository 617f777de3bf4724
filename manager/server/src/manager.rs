//! What all sessions and all HTTP requests share.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::{NewSession, Session, StartedSession};
use deskgate_gate::profile::Profile;
use deskgate_gateway::Authority;
use deskgate_store::{Identity, Store};
use deskgate_vm::{Hypervisor, Image, Maintenance};
use tokio::sync::{Notify, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::archive::Archive;
use crate::capacity::{Capacity, HostLimits, Room};
use crate::cluster::{Bucket, Cluster};
use crate::home::{Home, host_name, new_id};
use crate::http::Problem;
use crate::metrics::Metrics;
use crate::pool::{Pool, WarmClone};
use crate::profiles::{Profiles, today};
use crate::session::{self, Order, Reference};
use crate::sign_in::Provider;

const CRASH: &str = "the manager stopped without warning";
/// How long a call that has begun, such as an approved step, gets to finish when the manager stops.
const GRACE: Duration = Duration::from_secs(15);
const CLOSING_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub enum ImageUse {
    #[default]
    AsBuilt,
    /// A stock image is brought up to date by the first session that needs it.
    StockOnDemand,
    Maintenance(Box<Maintenance>),
}

#[derive(Default)]
pub struct Settings {
    pub limits: HostLimits,
    pub image_use: ImageUse,
    pub cluster: Option<Arc<Cluster>>,
    pub bucket: Option<Bucket>,
    pub provider: Option<Provider>,
}

pub struct Manager {
    pub home: Home,
    pub store: Store,
    pub hypervisor: Arc<Hypervisor>,
    pub archive: Archive,
    pub host: String,
    pub authority: Authority,
    pub cluster: Option<Arc<Cluster>>,
    pub bucket: Option<Bucket>,
    pub provider: Option<Provider>,
    pub metrics: Metrics,
    pub capacity: Capacity,
    pub pool: Pool,
    /// Touched whenever a session, an approval or an alert has changed in the store, by any host.
    pub changes: watch::Sender<()>,
    pub own_change: Notify,
    /// Sessions end once they are between calls.
    pub stopping: CancellationToken,
    /// Sessions end now.
    pub aborting: CancellationToken,
    image_use: ImageUse,
    /// The stock images that are up to date.
    built: Mutex<HashSet<String>>,
    profiles: Mutex<Profiles>,
    live: Mutex<HashMap<String, session::Handle>>,
    tasks: TaskTracker,
    /// These end once the manager is stopping.
    background: TaskTracker,
}

impl Manager {
    /// First closes the books on any session that an earlier manager of this host left open,
    /// whatever the host was named then.
    pub async fn start(
        home: Home,
        hypervisor: Arc<Hypervisor>,
        store: Store,
        profiles: Profiles,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let Settings { limits, image_use, cluster, bucket, provider } = settings;
        let manager = Arc::new(Self {
            store,
            hypervisor,
            archive: Archive::open(&home)?,
            authority: home.authority()?,
            host: cluster.as_ref().map_or_else(host_name, |cluster| Ok(cluster.name.clone()))?,
            home,
            cluster,
            bucket,
            provider,
            metrics: Metrics::default(),
            capacity: Capacity::new(limits)?,
            pool: Pool::default(),
            changes: watch::Sender::new(()),
            own_change: Notify::new(),
            stopping: CancellationToken::new(),
            aborting: CancellationToken::new(),
            image_use,
            built: Mutex::default(),
            profiles: Mutex::default(),
            live: Mutex::default(),
            tasks: TaskTracker::new(),
            background: TaskTracker::new(),
        });
        manager.archive.recover_abandoned(CRASH)?;
        manager.archive.enter_images(&Image::list(manager.home.path()))?;
        manager.store.adopt_sessions(&manager.host, |id| manager.archive.path(id).exists()).await?;
        for session in manager.store.unended_sessions(&manager.host).await? {
            manager.close_books(session, CRASH).await?;
        }
        manager.clear_remains().await;
        manager.adopt(profiles).await?;
        manager.background.spawn(manager.clone().keep_warm());
        Ok(manager)
    }

    /// All of them or none. Running sessions keep the profile that they started with.
    pub async fn adopt(&self, profiles: Profiles) -> Result<()> {
        if let Err(error) = self.pull_images(&profiles).await {
            tracing::error!("{error:#}");
        }
        for (name, profile) in &profiles {
            if !matches!(self.image_use, ImageUse::StockOnDemand) {
                self.image_for(profile).with_context(|| format!("the profile {name} cannot be used"))?;
                self.collect_images(profile);
            }
            if let Some(warning) = profile.egress().and_then(|egress| egress.review_warning(today())) {
                tracing::warn!("profile {name}: {warning}");
            }
        }
        if let Some(profile) = profiles.values().next() {
            self.archive.enter_profiles(&profile.folder, &profiles)?;
        }
        *self.profiles.lock().expect("no holder panics") = profiles;
        self.pool.changed.notify_one();
        Ok(())
    }

    pub fn changed(&self) {
        self.changes.send_replace(());
        self.own_change.notify_one();
    }

    /// Why this host takes no new session.
    pub async fn obstacle(&self) -> Result<Option<&'static str>> {
        match &self.cluster {
            _ if self.tasks.is_closed() => Ok(Some("this manager is stopping")),
            Some(cluster) => cluster.obstacle(&self.store).await,
            None => Ok(None),
        }
    }

    /// How many sessions it has, and how many approvals of theirs wait.
    pub fn load(&self) -> (usize, usize) {
        let live = self.live.lock().expect("no holder panics");
        (live.len(), live.values().map(session::Handle::open_approvals).sum())
    }

    pub fn abort_sessions(&self, reason: &str) {
        self.live.lock().expect("no holder panics").values().for_each(|session| session.abort(reason));
    }

    /// For a session whose task did not do it.
    async fn close_books(&self, session: Session, reason: &str) -> Result<()> {
        let (id, why) = (session.id.clone(), reason.to_owned());
        self.archive.with(move |archive| archive.recover(&id, &why)).await?;
        self.store.abandon_session(session, reason).await?;
        self.changed();
        Ok(())
    }

    fn collect_images(&self, profile: &Profile) {
        if let Err(error) = Image::collect_unused(self.home.path(), &profile.image) {
            tracing::warn!("cannot remove the old builds of {}: {error:#}", profile.image);
        }
    }

    pub fn session_folders(&self) -> [&Path; 2] {
        [self.archive.folder(), self.hypervisor.run_folder()]
    }

    /// The newest build, on the machine that the profile asks for.
    pub fn image_for(&self, profile: &Profile) -> Result<Image> {
        let mut image = Image::current(self.home.path(), &profile.image)?;
        if let ImageUse::Maintenance(edit) = &self.image_use {
            (image.manifest, image.maintenance) = (edit.manifest.clone(), Some((**edit).clone()));
        }
        let (manifest, limits) = (&mut image.manifest, &profile.limits);
        manifest.memory_mib = limits.memory_mib.map_or(manifest.memory_mib, |limit| limit.0);
        manifest.vcpus = limits.vcpus.map_or(manifest.vcpus, |limit| limit.0);
        Ok(image)
    }

    async fn build_on_demand(&self, image: &str) -> Result<()> {
        if matches!(self.image_use, ImageUse::StockOnDemand)
            && !self.built.lock().expect("no holder panics").contains(image)
        {
            let build = crate::images::build(&self.home, &self.hypervisor, image, None);
            self.stopping.run_until_cancelled(build).await.context("this manager is stopping")??;
            self.built.lock().expect("no holder panics").insert(image.to_owned());
        }
        Ok(())
    }

    pub fn profiles(&self) -> Profiles {
        self.profiles.lock().expect("no holder panics").clone()
    }

    pub fn profiles_of(&self, caller: &Identity) -> Profiles {
        let mut profiles = self.profiles();
        profiles.retain(|name, profile| {
            caller.may_use(name) && profile.team.admits(|team| team.to_lowercase() == caller.team)
        });
        profiles
    }

    pub fn profile(&self, caller: &Identity, name: &str) -> Result<Arc<Profile>, Problem> {
        self.profiles_of(caller)
            .remove(name)
            .ok_or_else(|| Problem::not_found(format!("this token has no profile {name:?}")))
    }

    pub fn live_session(&self, id: &str) -> Option<session::Handle> {
        self.live.lock().expect("no holder panics").get(id).cloned()
    }

    /// With the session's id, and a clone if one waits.
    async fn find_room(
        &self,
        name: &str,
        profile: &Profile,
        image: &Image,
    ) -> Result<(String, Room, Option<WarmClone>), Problem> {
        if self.pool.count(name) > 0
            && let Some(warm) = self.pool.take(
                name,
                profile,
                &crate::images::template(&self.hypervisor, image.clone()).await?,
            )
        {
            return Ok((warm.id, warm.room, Some(warm.clone)));
        }
        loop {
            match self.capacity.take(image.manifest.memory_mib, self.session_folders()) {
                Err(_) if self.pool.make_room() => {}
                room => return Ok((new_id()?, room?, None)),
            }
        }
    }

    /// If the caller stops waiting, the session ends by itself.
    pub async fn start_session(
        self: &Arc<Self>,
        caller: Identity,
        mut new: NewSession,
    ) -> Result<StartedSession, Problem> {
        let profile = self.profile(&caller, &new.profile)?;
        self.admit(&caller, &new, &profile).await?;
        if let Some(obstacle) = self.obstacle().await? {
            return Err(Problem::unavailable(obstacle));
        }
        let reference = Reference::prepare(std::mem::take(&mut new.expected), new.document.take()).await;
        let reference = reference.map_err(|error| Problem::invalid(format!("`document`: {error:#}")))?;
        self.build_on_demand(&profile.image)
            .await
            .map_err(|error| Problem::bad_gateway(format!("{error:#}")))?;
        let image = self.image_for(&profile)?;
        let (id, room, warm) = self.find_room(&new.profile, &profile, &image).await?;
        let mut info = Session::starting(id, caller.principal, new, image.manifest.screen);
        let key = self.archive.with(Archive::signing_key).await?;

        let (manager, (ready, is_ready)) = (self.clone(), oneshot::channel());
        self.tasks.spawn(async move {
            let profile = match manager.enter(&mut info, &caller.team, &profile).await {
                Ok(leased) => leased.map_or(profile, Arc::new),
                Err(problem) => return drop(ready.send(Err(problem))),
            };
            let order = Order {
                info: info.clone(),
                team: caller.team,
                profile: profile.clone(),
                reference,
                warm,
                image,
                key,
                room,
            };
            let (handle, task) = session::new(manager.clone(), order);
            manager.live.lock().expect("no holder panics").insert(info.id.clone(), handle);
            let unclosed = task.run(ready).await.err();
            manager.live.lock().expect("no holder panics").remove(&info.id);
            // A full disk has room again once the VM's overlay has gone. Failing that, the next start does this.
            if let Some(reason) = unclosed {
                while manager.close_books(info.clone(), &reason).await.is_err()
                    && !manager.aborting.is_cancelled()
                {
                    tokio::time::sleep(CLOSING_RETRY).await;
                }
            }
            tokio::task::spawn_blocking(move || manager.collect_images(&profile));
        });
        is_ready.await.context("the session's task failed")?
    }

    /// Takes no more sessions, and returns once those that it has have ended by themselves.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Ends every session and seals its recording.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        let _ = tokio::time::timeout(GRACE, self.drain()).await;
        self.aborting.cancel();
        self.drain().await;
        self.background.close();
        self.background.wait().await;
    }
}
