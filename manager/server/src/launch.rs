//! Starting a session: from a standby session if one waits, or else on a clone of its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::{JobRecord, JobRun, NewSession, OnStop, Session, StartedSession};
use deskgate_gate::profile::Profile;
use deskgate_session::{Assignment, Ending, JobTerms};
use deskgate_store::Identity;
use deskgate_vm::{Image, Template};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::admission::{self, AdmissionError};
use crate::archive::Archive;
use crate::capacity::{NoRoom, Room};
use crate::catalog::UnknownProfile;
use crate::home::new_id;
use crate::images;
use crate::manager::Manager;
use crate::pool::WarmClone;
use crate::procedures::{ProcedureError, Run, Runner};
use crate::session::{self, Handle, Order, Reference};
use crate::standby::Standby;
use crate::tokens::DEFAULT_TEAM;

const CLOSING_RETRY: Duration = Duration::from_secs(1);
/// The session that has just been handed out needs the processors more than the next login does.
const AFTER_HAND_OUT: Duration = Duration::from_secs(2);
const POOL: &str = "the pool";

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
#[derive(Clone)]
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

/// What a caller has asked for.
#[derive(Clone)]
struct Request {
    caller: Identity,
    new: NewSession,
    profile: Arc<Profile>,
    image: Image,
    reference: Reference,
    job: Option<JobOrder>,
}

impl Request {
    /// The session and its job, as they are to be stored.
    fn rows(&self, id: &str) -> (Session, Option<JobRecord>) {
        let (by, screen) = (self.caller.principal.clone(), self.image.manifest.screen);
        let (job, mut record) = self.job.as_ref().map(|job| (job.run.clone(), job.record.clone())).unzip();
        record.iter_mut().for_each(|record| record.job.sessions.push(id.to_owned()));
        (Session { job, ..Session::starting(id.to_owned(), by, self.new.clone(), screen) }, record)
    }
}

/// A new session's id and its room on this host, with a paused clone if one waits.
struct Place {
    id: String,
    room: Room,
    warm: Option<(Template, WarmClone)>,
}

impl Manager {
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
        let started = self.until_ready(launched, run).await?;
        self.pool.expect_another_start(&started.session.profile);
        Ok(started)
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
        let request =
            Request { image: self.image_for(&profile).await?, caller, new, profile, reference, job };

        let Request { new, profile, image, .. } = &request;
        let fits = |own: &Standby| {
            own.info.profile == new.profile
                && own.handle.view().is_ok()
                && own.why_outdated(profile, image).is_none()
        };
        while let Some(standby) = self.standbys.take(fits) {
            if let Some(launched) = self.hand_out(standby, request.clone()).await? {
                return Ok(launched);
            }
        }
        let (place, (ready, is_ready)) =
            (self.find_place(&new.profile, profile, image).await?, oneshot::channel());
        let id = place.id.clone();
        self.run_session(place, request, Some(ready)).await?;
        Ok(Launched { id, is_ready })
    }

    /// It takes only room and accounts that are free.
    pub(crate) async fn start_standby(
        self: &Arc<Self>,
        name: &str,
        profile: Arc<Profile>,
    ) -> Result<(), StartError> {
        let image = self.image_for(&profile).await?;
        let room = {
            let _nobody_makes_room =
                self.standbys.making_room.try_write().or(Err(StartError::NoRoom(NoRoom::Sessions)))?;
            self.capacity.take(image.manifest.memory_mib, self.session_folders())
        };
        let place = Place { id: new_id()?, room: room.map_err(StartError::NoRoom)?, warm: None };
        let caller = Identity {
            role: deskgate_api::Role::Operator,
            principal: POOL.into(),
            team: profile.team.0.first().map_or(DEFAULT_TEAM.into(), |team| team.to_lowercase()),
            profiles: Vec::new(),
            session: None,
        };
        let new = NewSession { profile: name.to_owned(), ..NewSession::default() };
        let request = Request { caller, new, profile, image, reference: Reference::default(), job: None };
        self.run_session(place, request, None).await
    }

    async fn image_for(&self, profile: &Profile) -> Result<Image, StartError> {
        let built = self.catalog.build_on_demand(&profile.image).await;
        built.map_err(|error| StartError::GuestFailed(format!("{error:#}")))?;
        Ok(self.catalog.image_for(profile)?)
    }

    /// Clones that wait for other profiles give way.
    async fn find_place(&self, name: &str, profile: &Profile, image: &Image) -> Result<Place, StartError> {
        let (mut id, mut warm) = (new_id()?, None);
        if self.pool.clones_of(name) > 0 {
            let template = images::template(&self.hypervisor, image.clone()).await;
            let template = template.map_err(|error| StartError::GuestFailed(format!("{error:#}")))?;
            if let Some(waiting) = self.pool.take(name, profile, &template) {
                (id, warm) = (waiting.id, Some((template, waiting.clone)));
                if let Some(room) = waiting.room {
                    return Ok(Place { id, room, warm });
                }
            }
        }
        let _no_refill = self.standbys.making_room.read().await;
        loop {
            match self.capacity.take(image.manifest.memory_mib, self.session_folders()) {
                Ok(room) => return Ok(Place { id, room, warm }),
                Err(_) if self.pool.make_room() => {}
                Err(NoRoom::Disk) => return Err(StartError::NoRoom(NoRoom::Disk)),
                Err(why) => {
                    let standby = self.standbys.take(|_| true).ok_or(StartError::NoRoom(why))?;
                    // In a task of its own, since a caller who hangs up would leave it waiting for ever.
                    let retired = tokio::spawn(standby.retire("another session needs its room"));
                    retired.await.context("the session's task failed")?;
                }
            }
        }
    }

    fn make_live(&self, id: &str, handle: &Handle, starter: Identity) {
        let runner = Runner::new(self.services.clone(), handle.clone(), id.to_owned(), starter);
        self.live().insert(id.to_owned(), (handle.clone(), runner));
    }

    /// Returns once the session is in the store. Without a `caller`, it is a standby session.
    async fn run_session(
        self: &Arc<Self>,
        Place { id, room, warm }: Place,
        request: Request,
        caller: Option<session::Caller>,
    ) -> Result<(), StartError> {
        let key = self.archive.with(Archive::signing_key).await?.into();
        let (manager, (refuse, refusal)) = (self.clone(), oneshot::channel());
        // The task registers the session, so that a caller who hangs up cannot leave it registered but not run.
        self.session_tasks.spawn(async move {
            let (mut info, record) = request.rows(&id);
            let Request { caller: starter, profile: plain, image, reference, job, .. } = request;
            let (team, image_digest) = (starter.team.clone(), image.digest.clone());
            info.standby = caller.is_none();
            let profile = match admission::register(&manager, &mut info, &team, &plain, record.as_ref()).await
            {
                Ok(leased) => leased.map_or(plain.clone(), Arc::new),
                Err(error) => return drop(refuse.send(error)),
            };
            let job = job.map(|job| job.terms);
            let order = Order {
                info: info.clone(),
                team: team.clone(),
                profile,
                reference,
                job,
                warm,
                image,
                key,
                room,
            };
            let (handle, task) = session::new(manager.services.clone(), &order);
            if info.standby {
                let (info, handle, profile) = (info.clone(), handle.clone(), plain.clone());
                manager.standbys.lock().push(Standby {
                    info,
                    handle,
                    profile,
                    image_digest,
                    began: Instant::now(),
                });
            } else {
                manager.make_live(&id, &handle, starter);
            }
            drop(refuse);
            if let Some(caller) = caller {
                let manager = manager.clone();
                tokio::spawn(
                    async move { session::answer(&manager.store, &handle, &info, &team, caller).await },
                );
            }
            let unclosed = task.run(order).await.err();
            manager.live().remove(&id);
            // A full disk has room again once the VM's overlay has gone. Failing that, the next start does this.
            if let Some((session, reason)) = unclosed.as_deref() {
                while manager.close_abandoned(session.clone(), reason).await.is_err()
                    && !manager.aborting.is_cancelled()
                {
                    tokio::time::sleep(CLOSING_RETRY).await;
                }
            }
            tokio::task::spawn_blocking(move || manager.catalog.remove_unused_builds(&plain));
        });
        refusal.await.map_or(Ok(()), |error| Err(StartError::NotAdmitted(error)))
    }

    /// `None` if the session has ended meanwhile. One that is still logging in takes its task all the same.
    async fn hand_out(
        self: &Arc<Self>,
        standby: Standby,
        request: Request,
    ) -> Result<Option<Launched>, StartError> {
        self.standbys.stay_calm_until(Instant::now() + AFTER_HAND_OUT);
        let (id, handle, manager) = (standby.info.id.clone(), standby.handle.clone(), self.clone());
        let ((tell, is_assigned), (ready, is_ready)) = (oneshot::channel(), oneshot::channel());
        let claim = async move {
            let (info, record) = request.rows(&standby.info.id);
            let info = Session { account: standby.info.account.clone(), ..info };
            let Request { caller, profile, reference: Reference { expected, document, pages }, job, .. } =
                request;
            let (team, handle) = (caller.team.clone(), standby.handle.clone());
            match admission::assign(&manager.store, &info, &team, &profile, record.as_ref()).await {
                Ok(true) => _ = tell.send(Ok(())),
                Ok(false) => {
                    handle.begin_end(Ending::because("the database has lost track of it"));
                    return None;
                }
                Err(error) => {
                    manager.standbys.lock().insert(0, standby);
                    let _ = tell.send(Err(error));
                    return None;
                }
            }
            handle.begin_task(&info);
            manager.make_live(&info.id, &handle, caller);
            let job = job.map(|job| job.terms);
            let assignment =
                Assignment { session: info.clone(), team: team.clone(), expected, document, job };
            tokio::spawn(async move {
                let kept = async { pages.keep(&manager.store, &handle.view()?.recorder, &info.id).await };
                if let Err(error) = kept.await {
                    handle.begin_end(Ending::because(error));
                }
                session::answer(&manager.store, &handle, &info, &team, ready).await
            });
            Some(assignment.into())
        };
        handle.assign(claim).await;
        Ok(is_assigned.await.ok().transpose()?.map(|()| Launched { id, is_ready }))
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
}
