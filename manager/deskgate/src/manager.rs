//! What all sessions and all HTTP requests share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use deskgate_api::{NewSession, Session, SessionState, StartedSession, Timestamp};
use deskgate_gateway::Authority;
use deskgate_recordings::SigningKey;
use deskgate_store::{Identity, Store};
use deskgate_vm::{Hypervisor, Image, Template};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::home::{Home, new_id};
use crate::http::Problem;
use crate::profiles::Profiles;
use crate::{images, session};

pub const DEFAULT_MAX_SESSIONS: usize = 32;

pub struct Manager {
    pub store: Store,
    pub hypervisor: Arc<Hypervisor>,
    pub signing_key: Arc<SigningKey>,
    pub authority: Authority,
    /// Touched whenever a session or an approval has changed in the store.
    pub changes: watch::Sender<()>,
    pub stopping: CancellationToken,
    home: Home,
    host: String,
    recordings: PathBuf,
    profiles: Profiles,
    templates: tokio::sync::Mutex<HashMap<String, Arc<Template>>>,
    live: Mutex<HashMap<String, session::Handle>>,
    places: Arc<Semaphore>,
    tasks: TaskTracker,
}

impl Manager {
    /// First closes the books on any session that an earlier manager of this host left open.
    pub async fn start(
        home: Home,
        hypervisor: Arc<Hypervisor>,
        store: Store,
        profiles: Profiles,
        max_sessions: usize,
    ) -> Result<Arc<Self>> {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        for session in store.unended_sessions(&host).await? {
            store.abandon_session(session, "the manager stopped without warning").await?;
        }
        for (name, profile) in &profiles {
            Image::current(home.path(), &profile.image)
                .with_context(|| format!("the profile {name} cannot be used"))?;
        }
        Ok(Arc::new(Self {
            store,
            hypervisor,
            signing_key: Arc::new(home.signing_key()?),
            authority: home.authority()?,
            changes: watch::Sender::new(()),
            stopping: CancellationToken::new(),
            recordings: home.private_folder("recordings")?,
            home,
            host,
            profiles,
            templates: Default::default(),
            live: Mutex::default(),
            places: Arc::new(Semaphore::new(max_sessions.min(Semaphore::MAX_PERMITS))),
            tasks: TaskTracker::new(),
        }))
    }

    pub fn recording_path(&self, session: &str) -> PathBuf {
        self.recordings.join(format!("{session}.dgrec"))
    }

    /// Of the image's newest build.
    pub async fn template(&self, image: &str) -> Result<Arc<Template>> {
        let image = Image::current(self.home.path(), image)?;
        let mut templates = self.templates.lock().await;
        if let Some(template) =
            templates.get(&image.name).filter(|template| template.image.built == image.built)
        {
            return Ok(template.clone());
        }
        let template = Arc::new(images::template(&self.hypervisor, image).await?);
        templates.insert(template.image.name.clone(), template.clone());
        Ok(template)
    }

    pub fn live_session(&self, id: &str) -> Option<session::Handle> {
        self.live.lock().expect("no holder panics").get(id).cloned()
    }

    /// If the caller stops waiting, the session ends by itself.
    pub async fn start_session(
        self: &Arc<Self>,
        caller: Identity,
        new: NewSession,
    ) -> Result<StartedSession, Problem> {
        let profile = self.profiles.get(&new.profile).filter(|_| caller.may_use(&new.profile)).cloned();
        let profile = profile
            .ok_or_else(|| Problem::not_found(format!("this token has no profile {:?}", new.profile)))?;
        let place = self.places.clone().try_acquire_owned().ok().filter(|_| !self.stopping.is_cancelled());
        let place = place.ok_or_else(|| Problem::unavailable("this manager takes no more sessions now"))?;
        let info = Session {
            id: new_id()?,
            state: SessionState::Starting,
            profile: new.profile,
            task: new.task,
            key: new.key,
            started_by: caller.principal,
            screen: new
                .screenshots
                .scale(Image::current(self.home.path(), &profile.image)?.manifest.screen)
                .shown,
            screenshots: new.screenshots,
            created: Timestamp::now(),
            ended: None,
            end_reason: None,
        };

        let (manager, (ready, is_ready)) = (self.clone(), oneshot::channel());
        self.tasks.spawn(async move {
            let id = info.id.clone();
            let (handle, task) = session::new(manager.clone(), info.clone(), caller.team.clone(), profile);
            manager.live.lock().expect("no holder panics").insert(id.clone(), handle);
            match manager.store.create_session(&info, &caller.team, &manager.host).await {
                Ok(()) => task.run(ready).await,
                Err(error) => _ = ready.send(Err(error.into())),
            }
            manager.live.lock().expect("no holder panics").remove(&id);
            drop(place);
        });
        is_ready.await.context("the session's task failed")?
    }

    /// Ends every session and seals its recording.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
