//! Paused clones that wait for a session. None has had a network or a secret, and none comes back.
//!
//! A profile's warm clones have been woken once. A spare has never run: it only saves the next start the creation of a domain.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use deskgate_api::Action;
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::ScreenGate;
use deskgate_vm::{Machine, Template};
use tokio::sync::Notify;

use crate::capacity::{Capacity, Room};
use crate::catalog::Catalog;
use crate::images;
use crate::services::Services;

/// The session that has just taken a clone needs the processors more.
const REFILL_DELAY: Duration = Duration::from_secs(1);
/// Nothing tells the pool of new images or of room that has come free, so it looks this often.
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// For this long after a session's start, its profile has a spare.
const SPARE_LASTS: Duration = Duration::from_secs(300);
const MAX_SPARES: usize = 4;

pub struct WarmClone {
    pub machine: Machine,
    pub helper: Helper,
    pub screen: Screen,
    pub input: InputDriver,
    pub has_run: bool,
}

pub struct Waiting {
    /// The name of the clone's libvirt domain, which becomes its session's id.
    pub id: String,
    /// A spare has used none of its memory, and takes no room.
    pub room: Option<Room>,
    pub clone: WarmClone,
    profile: Arc<Profile>,
    name: String,
    template_digest: String,
}

#[derive(Default)]
pub struct Pool {
    waiting: Mutex<VecDeque<Waiting>>,
    /// The profiles that started a session last, and when.
    recent: Mutex<VecDeque<(String, Instant)>>,
    pub changed: Notify,
}

impl Pool {
    fn lock(&self) -> std::sync::MutexGuard<'_, VecDeque<Waiting>> {
        self.waiting.lock().expect("no holder panics")
    }

    /// The warm clones of one profile, or of all.
    pub fn count(&self, name: Option<&str>) -> usize {
        let is_counted =
            |waiting: &&Waiting| waiting.room.is_some() && name.is_none_or(|name| waiting.name == name);
        self.lock().iter().filter(is_counted).count()
    }

    /// With its spare.
    pub fn clones_of(&self, name: &str) -> usize {
        self.lock().iter().filter(|waiting| waiting.name == name).count()
    }

    pub fn expect_another_start(&self, name: &str) {
        let mut recent = self.recent.lock().expect("no holder panics");
        recent.retain(|(other, _)| other != name);
        recent.push_front((name.to_owned(), Instant::now()));
        recent.truncate(MAX_SPARES);
        self.changed.notify_one();
    }

    fn wanted(&self, name: &str, profile: &Profile) -> usize {
        let recent = self.recent.lock().expect("no holder panics");
        match profile.warm() {
            Some(warm) if warm.logged_in.is_some() => 0,
            Some(warm) => warm.clones.0 as usize,
            None => recent.iter().filter(|(own, time)| own == name && time.elapsed() < SPARE_LASTS).count(),
        }
    }

    fn drop_outdated(&self, name: &str, profile: &Profile, template: &Template) {
        self.lock().retain(|waiting| {
            let is_current =
                waiting.template_digest == template.digest && waiting.profile.source == profile.source;
            waiting.name != name || (is_current && !waiting.clone.screen.is_closed())
        });
    }

    pub fn take(&self, name: &str, profile: &Profile, template: &Template) -> Option<Waiting> {
        self.drop_outdated(name, profile, template);
        self.changed.notify_one();
        let mut waiting = self.lock();
        let index = waiting.iter().position(|waiting| waiting.name == name)?;
        waiting.remove(index)
    }

    /// Destroys one warm clone, to make room for a session. Gives false if none waits.
    pub fn make_room(&self) -> bool {
        let mut waiting = self.lock();
        waiting
            .iter()
            .rposition(|waiting| waiting.room.is_some())
            .and_then(|index| waiting.remove(index))
            .is_some()
    }

    pub async fn keep_warm(&self, services: &Services, catalog: &Catalog, capacity: &Capacity) {
        while !services.stopping.is_cancelled() {
            let mut profiles = catalog.profiles();
            profiles.retain(|name, profile| self.wanted(name, profile) > 0);
            self.lock().retain(|waiting| profiles.contains_key(&waiting.name));
            for (name, profile) in &profiles {
                if let Err(error) = self.refill(services, catalog, capacity, name, profile).await {
                    // A spare is not worth a warning: the next start meets the same fault, and reports it.
                    self.recent.lock().expect("no holder panics").retain(|(other, _)| other != name);
                    if profile.warm.is_some() {
                        tracing::warn!("cannot warm a clone for {name}: {error:#}");
                    }
                }
            }
            let changed = async {
                let _ = tokio::time::timeout(CHECK_EVERY, self.changed.notified()).await;
                tokio::time::sleep(REFILL_DELAY).await;
            };
            services.stopping.run_until_cancelled(changed).await;
        }
        self.lock().clear();
    }

    async fn refill(
        &self,
        services: &Services,
        catalog: &Catalog,
        capacity: &Capacity,
        name: &str,
        profile: &Arc<Profile>,
    ) -> Result<()> {
        let image = catalog.image_for(profile)?;
        anyhow::ensure!(
            image.has_helper() && image.maintenance.is_none(),
            "its image has no helper, which would set the clock"
        );
        let template = images::template(&services.hypervisor, image);
        let Some(template) = services.stopping.run_until_cancelled(template).await.transpose()? else {
            return Ok(());
        };
        self.drop_outdated(name, profile, &template);
        while self.clones_of(name) < self.wanted(name, profile) && !services.stopping.is_cancelled() {
            let room = profile
                .warm()
                .map(|_| capacity.take(template.image.manifest.memory_mib, services.session_folders()));
            let Ok(room) = room.transpose() else { break };
            let id = crate::home::new_id()?;
            let machine = services.hypervisor.clone_template(&template, &id).await?;
            let clone = match room {
                Some(_) => warm_up(machine, &template, profile).await?,
                None => connect(machine, &template).await?,
            };
            let (name, profile, template_digest) =
                (name.to_owned(), profile.clone(), template.digest.clone());
            self.lock().push_back(Waiting { id, room, clone, profile, name, template_digest });
        }
        Ok(())
    }
}

async fn connect(machine: Machine, template: &Template) -> Result<WarmClone> {
    let helper = images::boot::connect_helper(&machine, &template.image).await?;
    let (screen, input) = images::boot::connect_screen(&machine, &template.image, &helper).await?;
    Ok(WarmClone { machine, helper, screen, input, has_run: false })
}

/// Asks the helper once whatever a session's first step will ask, so that the step finds it ready.
async fn warm_up(machine: Machine, template: &Template, profile: &Profile) -> Result<WarmClone> {
    let (helper, screen, mut input) = crate::images::wake_clone(&machine, template, profile).await?;
    let _ = (helper.written(0).await, helper.locks().await, helper.settle().await, helper.focus().await);
    let mut gate = ScreenGate::new(None).with_hardware(template.image.hardware());
    for chord in profile.warm().iter().flat_map(|warm| &warm.keys.0) {
        for step in gate.plan(&Action::key(&chord.to_string()), screen.size()).map_err(anyhow::Error::msg)? {
            input.deliver(gate.permit_setup(step).context("the set-up is over")?).await?;
        }
        input.confirm().await?;
        helper.rest(Duration::from_secs(5)).await?;
    }
    screen.still(Duration::from_millis(300), Duration::from_secs(3)).await;
    machine.pause().await?;
    screen.take_backlog();
    Ok(WarmClone { machine, helper, screen, input, has_run: true })
}
