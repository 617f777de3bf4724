//! The loop that keeps each profile's standby sessions logged in, and replaces them in time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deskgate_gate::profile::Profile;
use tokio::time::{Instant, sleep};

use crate::admission;
use crate::launch::StartError;
use crate::manager::Manager;
use crate::standby::Standby;

const TICK: Duration = Duration::from_millis(250);
/// Whoever has recalled a session gets this long to take its account.
const AFTER_RECALL: Duration = Duration::from_secs(5);
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// How many of a profile's standby sessions have failed in a row, and when the next may begin.
type Troubles = HashMap<String, (u32, Instant)>;

fn note_trouble(troubles: &mut Troubles, name: &str, why: &str) {
    tracing::warn!(profile = name, "a clone of the pool has failed: {}", deskgate_api::visible(why));
    let failures = troubles.get(name).map_or(0, |(failures, _)| *failures);
    let wait = (FIRST_WAIT * (1 << failures.min(10))).min(LONGEST_WAIT);
    troubles.insert(name.to_owned(), (failures + 1, Instant::now() + wait));
}

async fn why_unwanted(manager: &Manager, standby: &Standby) -> Result<Option<String>> {
    let (name, id) = (&standby.info.profile, &standby.info.id);
    let Some(profile) = manager.catalog.profiles().remove(name) else {
        return Ok(Some("its profile has gone".into()));
    };
    let is_recalled = manager.store.is_recalled(id).await?;
    let why = standby.why_outdated(&profile, &manager.catalog.image_for(&profile)?);
    let why = why
        .or(manager.why_unavailable().await?)
        .or(is_recalled.then_some("another session needs its account"));
    Ok(why.map(str::to_owned))
}

async fn retire_unwanted(manager: &Arc<Manager>, troubles: &mut Troubles) -> Result<()> {
    let all = manager.standbys.lock().clone();
    for standby in all {
        let take = || manager.standbys.take(|own| own.info.id == standby.info.id);
        if standby.handle.status().has_changed().is_err() {
            take();
            note_trouble(troubles, &standby.info.profile, &standby.handle.until_ended().await);
        } else if standby.is_logged_in() {
            troubles.retain(|name, (_, next)| *name != standby.info.profile || standby.began < *next);
            if let Some(why) = why_unwanted(manager, &standby).await?
                && let Some(standby) = take()
            {
                let is_recalled = manager.store.is_recalled(&standby.info.id).await;
                standby.retire(&why).await;
                if is_recalled.unwrap_or(true) {
                    manager.standbys.stay_calm_until(Instant::now() + AFTER_RECALL);
                }
            }
        }
    }
    Ok(())
}

/// A profile's clones log in one after another, so that a wrong password is tried only once at a time.
async fn refill(manager: &Arc<Manager>, name: &str, profile: &Arc<Profile>) -> Result<(), StartError> {
    let own = manager.standbys.lock().iter().filter(|own| own.info.profile == name).count();
    let wanted = profile.warm().map_or(0, |warm| warm.clones.0 as usize);
    let is_due = own < wanted && own == manager.standbys.count(Some(name)) && !manager.standbys.is_calm();
    if is_due && manager.why_unavailable().await?.is_none() {
        admission::check_profile(&manager.store, name, profile).await?;
        manager.start_standby(name, profile.clone()).await?;
    }
    Ok(())
}

/// Returns when the manager stops, which ends the standby sessions like any other.
pub async fn run(manager: Arc<Manager>) {
    let upkeep = async {
        let mut troubles = Troubles::new();
        loop {
            if let Err(error) = retire_unwanted(&manager, &mut troubles).await {
                tracing::warn!("cannot look after the pool just now: {error:#}");
            }
            for (name, profile) in manager.catalog.profiles() {
                if profile.logged_in().is_none()
                    || troubles.get(&name).is_some_and(|(_, next)| Instant::now() < *next)
                {
                    continue;
                }
                match refill(&manager, &name, &profile).await {
                    Ok(()) => {}
                    // Sessions with a task come first, and will give back what they have.
                    Err(StartError::NotAdmitted(_) | StartError::NoRoom(_)) => {
                        troubles.entry(name).or_insert((0, Instant::now())).1 = Instant::now() + FIRST_WAIT
                    }
                    Err(error) => note_trouble(&mut troubles, &name, &format!("{error:#}")),
                }
            }
            sleep(TICK).await;
        }
    };
    manager.stopping.run_until_cancelled(upkeep).await;
}
