//! Paused clones that wait for a session. None has had a network or a secret, and none comes back.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use deskgate_api::Action;
use deskgate_desktop::{Helper, InputDriver, Screen};
use deskgate_gate::profile::Profile;
use deskgate_gate::screen::ScreenGate;
use deskgate_vm::{Machine, Template};
use tokio::sync::Notify;

use crate::capacity::Room;
use crate::images;
use crate::manager::Manager;

/// The session that has just taken a clone needs the processors more.
const REFILL_DELAY: Duration = Duration::from_secs(1);
/// This finds new images, and room that has come free.
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub struct WarmClone {
    pub machine: Machine,
    pub helper: Helper,
    pub screen: Screen,
    pub input: InputDriver,
}

pub struct Waiting {
    /// Its domain's name, and so its session's id.
    pub id: String,
    pub room: Room,
    pub clone: WarmClone,
    profile: Arc<Profile>,
    name: String,
    template_digest: String,
}

#[derive(Default)]
pub struct Pool {
    waiting: Mutex<VecDeque<Waiting>>,
    pub changed: Notify,
}

impl Pool {
    fn lock(&self) -> std::sync::MutexGuard<'_, VecDeque<Waiting>> {
        self.waiting.lock().expect("no holder panics")
    }

    pub fn size(&self) -> usize {
        self.lock().len()
    }

    pub fn count(&self, name: &str) -> u32 {
        self.lock().iter().filter(|waiting| waiting.name == name).count() as u32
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

    /// A session goes before a clone that only waits. False if there is none.
    pub fn make_room(&self) -> bool {
        self.lock().pop_back().is_some()
    }
}

impl Manager {
    pub async fn keep_warm(self: Arc<Self>) {
        while !self.stopping.is_cancelled() {
            let profiles = self.profiles();
            self.pool
                .lock()
                .retain(|waiting| profiles.get(&waiting.name).is_some_and(|profile| profile.warm.is_some()));
            for (name, profile) in profiles.iter().filter(|(_, profile)| profile.warm.is_some()) {
                if let Err(error) = self.refill(name, profile).await {
                    tracing::warn!("cannot warm a clone for {name}: {error:#}");
                }
            }
            let changed = async {
                let _ = tokio::time::timeout(CHECK_EVERY, self.pool.changed.notified()).await;
                tokio::time::sleep(REFILL_DELAY).await;
            };
            self.stopping.run_until_cancelled(changed).await;
        }
        self.pool.lock().clear();
    }

    async fn refill(&self, name: &str, profile: &Arc<Profile>) -> Result<()> {
        let template = images::template(&self.hypervisor, self.image_for(profile)?);
        let Some(template) = self.stopping.run_until_cancelled(template).await.transpose()? else {
            return Ok(());
        };
        anyhow::ensure!(!template.is_cold(), "its image has no helper, which would set the clock");
        self.pool.drop_outdated(name, profile, &template);
        while profile.warm.iter().any(|warm| self.pool.count(name) < warm.clones.0)
            && !self.stopping.is_cancelled()
        {
            let Ok(room) = self.capacity.take(template.image.manifest.memory_mib, self.session_folders())
            else {
                break;
            };
            let id = crate::home::new_id()?;
            let clone =
                warm_up(self.hypervisor.clone_template(&template, &id).await?, &template, profile).await?;
            let (name, profile, template_digest) =
                (name.to_owned(), profile.clone(), template.digest.clone());
            self.pool.lock().push_back(Waiting { id, room, clone, profile, name, template_digest });
        }
        Ok(())
    }
}

/// Asks once whatever a session's first step will ask.
async fn warm_up(machine: Machine, template: &Template, profile: &Profile) -> Result<WarmClone> {
    let (helper, screen, mut input) = crate::session::wake_clone(&machine, template, profile).await?;
    let _ = (helper.written(0).await, helper.locks().await, helper.settle().await, helper.focus().await);
    let mut gate = ScreenGate::new(None).with_hardware(template.image.hardware());
    for chord in profile.warm.iter().flat_map(|warm| &warm.keys.0) {
        for step in gate.plan(&Action::key(&chord.to_string()), screen.size()).map_err(anyhow::Error::msg)? {
            input.deliver(gate.permit_setup(step).context("the set-up is over")?).await?;
        }
        input.confirm().await?;
        helper.rest(Duration::from_secs(5)).await?;
    }
    screen.still(Duration::from_millis(300), Duration::from_secs(3)).await;
    machine.pause().await?;
    screen.take_backlog();
    Ok(WarmClone { machine, helper, screen, input })
}
