//! Standby sessions: they have run their profile's set-up steps, and wait for a task. No route reaches one.

use std::sync::{Arc, Mutex, MutexGuard};

use deskgate_api::Session;
use deskgate_gate::profile::Profile;
use deskgate_session::Ending;
use deskgate_vm::Image;
use tokio::time::Instant;

use crate::session::Handle;

#[derive(Clone)]
pub struct Standby {
    pub info: Session,
    pub handle: Handle,
    /// Without its account.
    pub profile: Arc<Profile>,
    pub image_digest: String,
    pub began: Instant,
}

impl Standby {
    pub fn is_logged_in(&self) -> bool {
        self.handle.status().borrow().is_standing_by
    }

    /// Why it must not get a task any more, if the profile and its image are now these.
    pub fn why_outdated(&self, profile: &Profile, image: &Image) -> Option<&'static str> {
        let lasts = profile.logged_in().map(|logged_in| logged_in.lasts()).unwrap_or_default();
        match () {
            _ if !std::ptr::eq(&*self.profile, profile) => Some("the profiles were read again"),
            _ if self.image_digest != image.digest => Some("its image has changed"),
            _ if self.began.elapsed() >= lasts && self.is_logged_in() => {
                Some("it is replaced before the ERP would log it out")
            }
            _ => None,
        }
    }

    /// Returns once it has ended. A login that is broken off would count as a failed one, so that is waited for.
    pub async fn retire(self, why: &str) {
        let _ = self.handle.status().wait_for(|status| status.is_standing_by).await;
        self.handle.begin_end(Ending::deliberate(format!("it got no task: {why}")));
        self.handle.until_ended().await;
    }
}

#[derive(Default)]
pub struct Standbys {
    /// Oldest first.
    waiting: Mutex<Vec<Standby>>,
    /// Held by each start that is ending standby sessions for their room, so that the pool does not take it back.
    pub making_room: tokio::sync::RwLock<()>,
    /// No login begins before this.
    calm_until: Mutex<Option<Instant>>,
}

impl Standbys {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Standby>> {
        self.waiting.lock().expect("no holder panics")
    }

    /// Those that are logged in, of one profile or of all.
    pub fn count(&self, name: Option<&str>) -> usize {
        let is_counted =
            |own: &&Standby| own.is_logged_in() && name.is_none_or(|name| own.info.profile == name);
        self.lock().iter().filter(is_counted).count()
    }

    pub fn take(&self, is_wanted: impl Fn(&Standby) -> bool) -> Option<Standby> {
        let mut waiting = self.lock();
        waiting.iter().position(is_wanted).map(|index| waiting.remove(index))
    }

    pub fn stay_calm_until(&self, time: Instant) {
        let mut until = self.calm_until.lock().expect("no holder panics");
        *until = (*until).max(Some(time));
    }

    pub fn is_calm(&self) -> bool {
        self.calm_until.lock().expect("no holder panics").is_some_and(|until| Instant::now() < until)
    }
}
